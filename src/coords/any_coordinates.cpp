#include <lacuna/coords/coordinate_set.hpp>
#include <lacuna/coords/detail/any_coordinates.hpp>

#include "coords/folded_rows.hpp"
#include "core/allocate.hpp"
#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "core/instantiate.hpp"
#include "core/reductions.hpp"

namespace lacuna::detail {
namespace {

void check_shape(std::int64_t rows, std::int64_t columns, int axes) {
  if (columns != 1 + axes) {
    fail("coordinates", "got ", columns, " columns, expected ",
         axes == 3 ? "4: (batch, a0, a1, a2)" : "5 on a 4D domain: (batch, a0, a1, a2, a3)",
         columns == 5 ? "; a 4D set needs a domain with four axes, such as Domain::unbounded_4d()"
                      : "");
  }
  if (rows > CoordinateSet<>::max_rows) {
    fail("coordinates", "got ", rows, " rows, expected at most ", CoordinateSet<>::max_rows);
  }
}

}  // namespace

template <class Device>
CoordinateView<Device> adopt_coordinates(const Exec<Device>& exec,
                                         const Matrix<const std::int32_t, Device>& rows,
                                         const Domain& domain, std::int32_t batch_size) {
  const auto source = any_matrix<Device>(rows);
  check_shape(source.rows, source.columns, domain.axes());
  if (domain.axes() == 4) return fold_rows<Device>(exec, rows, domain, batch_size);
  if (is_aligned(source.data, alignof(Coordinate))) return rows;
  return copy_row_major(exec, source);
}

template <class Device>
Matrix<const std::int32_t, Device> narrow_coordinates(
    const Exec<Device>& exec, const AnyMatrix<std::int64_t, Device>& rows, int axes,
    const std::optional<DeviceCount<Device>>& active_rows) {
  check_shape(rows.rows, rows.columns, axes);
  const AnyMatrix<std::int64_t, Device> wide = rows;
  const auto narrow =
      allocate_matrix<std::int32_t, Device>(exec, "coordinates", wide.rows, wide.columns);
  const std::int32_t* const active = active_rows ? active_rows->data() : nullptr;
  const std::int64_t count = wide.rows * wide.columns;

  const std::int64_t first_bad = first_failure(
      exec, "lacuna::coordinates::narrow", count, KOKKOS_LAMBDA(std::int64_t i) {
        const std::int64_t row = wide.columns == 4 ? i / 4 : i / 5;
        const std::int64_t column = i - row * wide.columns;
        const std::int64_t value = wide.data[row * wide.row_stride + column * wide.column_stride];
        narrow.data()[i] = static_cast<std::int32_t>(value);
        return fits_int32(value) || (active != nullptr && row >= *active);
      });
  if (first_bad < count) {
    const std::int64_t row = first_bad / wide.columns;
    const std::int64_t column = first_bad % wide.columns;
    fail("coordinates", "row ", row, " has ",
         read_back(exec, wide.data + row * wide.row_stride + column * wide.column_stride),
         " in column ", column, ", which overflows int32");
  }
  return narrow;
}

#define INSTANTIATE(Device)                 \
  LACUNA_COMPILE(adopt_coordinates<Device>) \
  LACUNA_COMPILE(narrow_coordinates<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail

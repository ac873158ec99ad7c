#include <lacuna/coords/coordinate_set.hpp>
#include <lacuna/coords/detail/any_coordinates.hpp>

#include "core/allocate.hpp"
#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "core/instantiate.hpp"
#include "core/reductions.hpp"

namespace lacuna::detail {
namespace {

void check_shape(std::int64_t rows, std::int64_t columns) {
  if (columns != 4) {
    fail("coordinates", "got ", columns, " columns, expected 4: (batch, a0, a1, a2)");
  }
  if (rows > CoordinateSet<>::max_rows) {
    fail("coordinates", "got ", rows, " rows, expected at most ", CoordinateSet<>::max_rows);
  }
}

}  // namespace

template <class Device>
CoordinateView<Device> adopt_coordinates(const Exec<Device>& exec,
                                         const Matrix<const std::int32_t, Device>& rows) {
  const auto source = any_matrix<Device>(rows);
  check_shape(source.rows, source.columns);
  if (is_aligned(source.data, alignof(Coordinate))) return rows;
  return copy_row_major(exec, source);
}

template <class Device>
CoordinateView<Device> narrow_coordinates(const Exec<Device>& exec,
                                          const AnyMatrix<std::int64_t, Device>& rows,
                                          const std::optional<DeviceCount<Device>>& active_rows) {
  check_shape(rows.rows, rows.columns);
  const auto narrow = allocate_matrix<std::int32_t, Device>(exec, "coordinates", rows.rows, 4);
  const AnyMatrix<std::int64_t, Device> wide = rows;
  const std::int32_t* const active = active_rows ? active_rows->data() : nullptr;

  const std::int64_t first_bad = first_failure(
      exec, "lacuna::coordinates::narrow", wide.rows * 4, KOKKOS_LAMBDA(std::int64_t i) {
        const std::int64_t value = wide.data[i / 4 * wide.row_stride + i % 4 * wide.column_stride];
        narrow.data()[i] = static_cast<std::int32_t>(value);
        return fits_int32(value) || (active != nullptr && i / 4 >= *active);
      });
  if (first_bad < wide.rows * 4) {
    const std::int64_t row = first_bad / 4;
    const std::int64_t column = first_bad % 4;
    fail("coordinates", "row ", row, " has ",
         read_back(exec, wide.data + row * wide.row_stride + column * wide.column_stride),
         " in column ", column, ", which overflows int32");
  }
  return narrow;
}

#define INSTANTIATE(Device)                                            \
  template CoordinateView<Device> adopt_coordinates<Device>(           \
      const Exec<Device>&, const Matrix<const std::int32_t, Device>&); \
  template CoordinateView<Device> narrow_coordinates<Device>(          \
      const Exec<Device>&, const AnyMatrix<std::int64_t, Device>&,     \
      const std::optional<DeviceCount<Device>>&);
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail

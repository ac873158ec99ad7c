#include <lacuna/matrix/batch_build.hpp>
#include <lacuna/matrix/detail/block_diagonal.hpp>

#include "core/fail.hpp"
#include "core/instantiate.hpp"
#include "matrix/build_pattern.hpp"

namespace lacuna::detail {
namespace {

constexpr const char* name = "batched::from_crs";

/// The entries as [N, 3] triplets. `layout` has blocks of one scalar.
template <class Device>
Buffer<std::int32_t> list_triplets(const Exec<Device>& exec, const BatchLayout& layout,
                                   const IndexArray<const void>& offsets,
                                   const IndexArray<const void>& columns) {
  auto buffer = allocate_buffer<std::int32_t, Device>(exec, name, 3 * columns.size);
  std::int32_t* const triplets = buffer.data;
  for_each_row(
      exec, "lacuna::batched::from_crs", layout.matrices, layout.rows,
      KOKKOS_LAMBDA(std::int32_t matrix, std::int32_t row) {
        const std::int64_t first = matrix * layout.columns;
        const std::int64_t end = offsets[matrix * layout.rows + row + 1];
        for (std::int64_t entry = offsets[matrix * layout.rows + row]; entry < end; ++entry) {
          const std::int64_t column = columns[entry];
          const bool is_inside = column >= first && column < first + layout.columns;
          triplets[3 * entry] = matrix;
          triplets[3 * entry + 1] = row;
          triplets[3 * entry + 2] = is_inside ? static_cast<std::int32_t>(column - first) : -1;
        }
      });

  const auto fault = first_fault<Device>(
      exec, name, columns.size,
      KOKKOS_LAMBDA(std::int64_t entry) { return triplets[3 * entry + 2] < 0; });
  if (fault) {
    const auto place = download<Device>(exec, triplets + 3 * *fault, 2);
    fail(name, "matrix ", place[0], " has entry ", *fault, " in its row ", place[1],
         " outside its diagonal block, expected a column from ", place[0] * layout.columns, " to ",
         (place[0] + 1) * layout.columns - 1);
  }
  return buffer;
}

}  // namespace

template <class T, class Device>
void write_block_diagonal(const Exec<Device>& exec, const Matrices<T, Device>& a,
                          const IndexArray<void>& offsets, const IndexArray<void>& columns,
                          T* values) {
  const BatchData<T> from = data_of(a);
  const std::int32_t rows = a.shape().rows;
  const std::int64_t stored = columns.size;
  for_each_index(
      exec, "lacuna::batched::to_crs", offsets.size, KOKKOS_LAMBDA(std::int64_t stacked) {
        if (stacked + 1 == offsets.size) {
          offsets.set(stacked, stored);
          return;
        }
        const auto matrix = static_cast<std::int32_t>(stacked) / rows;
        const auto row = static_cast<std::int32_t>(stacked) % rows;
        const std::int32_t* const own = from.offsets_of(matrix) + row / from.block_height;
        const std::int64_t line = row % from.block_height * from.block_width;
        std::int64_t next = from.value_index(matrix, own[0]) + line * (own[1] - own[0]);
        offsets.set(stacked, next);
        for (std::int32_t entry = own[0]; entry < own[1]; ++entry) {
          const std::int32_t left =
              (matrix * from.columns + from.entry_columns[entry]) * from.block_width;
          for (std::int32_t j = 0; j < from.block_width; ++j, ++next) {
            columns.set(next, left + j);
            values[next] = from.block(matrix, entry)[line + j];
          }
        }
      });
}

template <class T, class Device>
Matrices<T, Device> read_block_diagonal(const Exec<Device>& exec, const batched::Shape& shape,
                                        std::int64_t rows, std::int64_t column_count,
                                        const IndexArray<const void>& offsets,
                                        const IndexArray<const void>& columns,
                                        const Strided<const T>& values) {
  if (shape.patterns == batched::Patterns::shared) {
    fail(name, "got a shape with a shared pattern, expected separate ones; with_pattern() moves ",
         "the result onto a shared one");
  }
  const BatchLayout scalars = empty_layout(name, {shape.matrices, shape.rows, shape.columns});
  check_stacked(name, "the CrsMatrix", rows, shape, shape.rows);
  if (column_count != shape.matrices * shape.columns) {
    fail(name, "the CrsMatrix has ", column_count, " columns, expected ",
         shape.matrices * shape.columns, " for ", describe(shape));
  }
  // KokkosKernels lets a matrix without rows go without offsets.
  if (rows > 0 || offsets.size > 0 || columns.size > 0) {
    check_offsets<Device>(exec, name, scalars, offsets, columns.size);
  }
  const auto triplets = list_triplets<Device>(exec, scalars, offsets, columns);
  return sum_triplets<T, Device>(exec, name, shape,
                                 {triplets.data, {columns.size, 3, 1}, {3, 1, 1}}, values,
                                 TripletUnit::scalar);
}

#define INSTANTIATE(T, Device)                    \
  LACUNA_COMPILE(write_block_diagonal<T, Device>) \
  LACUNA_COMPILE(read_block_diagonal<T, Device>)
LACUNA_EACH_REAL_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail

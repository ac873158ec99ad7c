// Allocating a pattern, and making one from a caller's CSR arrays.

#include "core/fail.hpp"
#include "core/instantiate.hpp"
#include "core/reductions.hpp"
#include "matrix/build_pattern.hpp"

#include <limits>

namespace lacuna {
namespace detail {
namespace {

using Indices = IndexArray<const void>;

template <class Device>
std::int64_t read_index(const Exec<Device>& exec, const Indices& array, std::int64_t i) {
  if (array.is_wide) {
    return download<Device>(exec, static_cast<const std::int64_t*>(array.data) + i, 1)[0];
  }
  return download<Device>(exec, static_cast<const std::int32_t*>(array.data) + i, 1)[0];
}

/// The first entry of a row whose column is out of range or out of order, or -1.
LACUNA_INLINE std::int64_t faulty_entry(const Indices& columns, std::int64_t begin,
                                        std::int64_t end, std::int32_t column_count) {
  for (std::int64_t entry = begin, last = -1; entry < end; last = columns[entry++]) {
    if (columns[entry] <= last || columns[entry] >= column_count) return entry;
  }
  return -1;
}

template <class Device>
void check_columns(const Exec<Device>& exec, const char* operation, const BatchLayout& layout,
                   const Indices& offsets, const Indices& columns) {
  const std::int32_t count = layout.columns;
  const auto row = first_fault<Device>(
      exec, operation, offsets.size - 1, KOKKOS_LAMBDA(std::int64_t i) {
        return faulty_entry(columns, offsets[i], offsets[i + 1], count) >= 0;
      });
  if (!row) return;

  const std::int64_t begin = read_index<Device>(exec, offsets, *row);
  const std::int64_t length = read_index<Device>(exec, offsets, *row + 1) - begin;
  const std::int64_t width = columns.is_wide ? 8 : 4;
  const auto bytes = download<Device>(exec, static_cast<const char*>(columns.data) + begin * width,
                                      length * width);
  const Indices listed{bytes.data(), length, columns.is_wide};
  const std::int64_t entry = faulty_entry(listed, 0, length, count);
  const std::string matrix = name_matrix(layout, *row / layout.rows);
  if (listed[entry] < 0 || listed[entry] >= count) {
    fail(operation, matrix, " has column ", listed[entry], " in row ", *row % layout.rows,
         ", expected 0 to ", count - 1);
  }
  fail(operation, matrix, " has column ", listed[entry], " after ", listed[entry - 1], " in row ",
       *row % layout.rows, ", expected ascending columns; from_triplets() sorts and sums");
}

template <class Device>
Pattern<Device> copy_csr(const Exec<Device>& exec, const char* operation,
                         const batched::Shape& shape, const Indices& offsets,
                         const Indices& columns) {
  const std::int32_t rows = shape.rows / shape.block.rows;
  return build_pattern<Device>(
      exec, operation, shape,
      KOKKOS_LAMBDA(std::int32_t matrix, std::int32_t row, RowWriter & writer) {
        const std::int64_t end = offsets[matrix * rows + row + 1];
        for (std::int64_t entry = offsets[matrix * rows + row]; entry < end; ++entry) {
          writer.add(static_cast<std::int32_t>(columns[entry]));
        }
      });
}

}  // namespace

template <class Device>
RowOffsets offsets_of_counts(const Exec<Device>& exec, const char* operation,
                             const Buffer<std::int32_t>& counts) {
  const std::int32_t* const lengths = counts.data;
  const auto length = KOKKOS_LAMBDA(std::int64_t row) { return lengths[row]; };
  const std::int64_t total = sum_over(exec, "lacuna::batched::count", counts.size, length);
  if (!fits_int32(total)) {
    fail(operation, "got ", total, " entries, expected at most ",
         std::numeric_limits<std::int32_t>::max());
  }
  const auto offsets = allocate_buffer<std::int32_t, Device>(exec, operation, counts.size + 1);
  exclusive_sum(exec, "lacuna::batched::offsets", counts.size, offsets.data, length);
  return {offsets, static_cast<std::int32_t>(total)};
}

template <class Device>
std::shared_ptr<PatternState<Device>> allocate_pattern(const Exec<Device>& exec,
                                                       const char* operation,
                                                       const batched::Shape& shape,
                                                       const Buffer<std::int32_t>& counts) {
  const RowOffsets rows = offsets_of_counts<Device>(exec, operation, counts);
  auto state = std::make_shared<PatternState<Device>>();
  BatchLayout& layout = state->layout = empty_layout(operation, shape);
  state->shape = shape;
  state->offsets = rows.offsets;
  state->columns = allocate_buffer<std::int32_t, Device>(exec, operation, rows.total);
  if (layout.is_small()) {
    state->small_rows = allocate_buffer<std::uint8_t, Device>(exec, operation, rows.total);
    state->small_columns = allocate_buffer<std::uint8_t, Device>(exec, operation, rows.total);
  }
  layout.entries = rows.total;
  layout.offsets = state->offsets.data;
  layout.entry_columns = state->columns.data;
  layout.small_rows = state->small_rows.data;
  layout.small_columns = state->small_columns.data;
  return state;
}

template <class Device>
void check_offsets(const Exec<Device>& exec, const char* operation, const BatchLayout& layout,
                   const IndexArray<const void>& offsets, std::int64_t entries) {
  const std::int64_t rows = layout.patterns() * layout.rows;
  if (offsets.size != rows + 1) {
    const std::int64_t whole_rows = larger<std::int64_t>(offsets.size - 1, 0);
    fail(operation, "got ", offsets.size, " offsets",
         whole_rows < rows ? ", too few for " + name_matrix(layout, whole_rows / layout.rows) : "",
         "; expected ", rows + 1);
  }
  if (rows == 0 && (entries != 0 || read_index<Device>(exec, offsets, 0) != 0)) {
    fail(operation, "got no rows, expected one offset of 0 and no entries");
  }
  const auto row = first_fault<Device>(
      exec, operation, rows, KOKKOS_LAMBDA(std::int64_t i) {
        const std::int64_t end = offsets[i + 1];
        return (i == 0 && offsets[0] != 0) || end < offsets[i] || end > entries ||
               (i + 1 == rows && end != entries);
      });
  if (!row) return;
  fail(operation, name_matrix(layout, *row / layout.rows), " has the offsets ",
       read_index<Device>(exec, offsets, *row), " and ",
       read_index<Device>(exec, offsets, *row + 1), " for row ", *row % layout.rows,
       ", expected offsets that rise from 0 to the ", entries, " entries of the batch");
}

}  // namespace detail

namespace batched {

template <class Device>
Pattern<Device>::Pattern(const std::shared_ptr<const detail::PatternState<Device>>& state)
    : shape_(state->shape), layout_(state->layout), state_(state) {}

template <class Device>
Pattern<Device> Pattern<Device>::from_csr(const Exec<Device>& exec, const Shape& shape,
                                          const detail::IndexArray<const void>& offsets,
                                          const detail::IndexArray<const void>& columns) {
  constexpr const char* name = "batched::Pattern";
  const detail::BatchLayout layout = detail::empty_layout(name, shape);
  detail::check_offsets<Device>(exec, name, layout, offsets, columns.size);
  detail::check_columns<Device>(exec, name, layout, offsets, columns);
  return detail::copy_csr<Device>(exec, name, shape, offsets, columns);
}

template <class Device>
Pattern<Device> Pattern<Device>::transposed(const Exec<Device>& exec) const {
  return detail::transposition_of(exec, *this).pattern;
}

}  // namespace batched

#define INSTANTIATE(Device)                         \
  template class batched::Pattern<Device>;          \
  LACUNA_COMPILE(detail::offsets_of_counts<Device>) \
  LACUNA_COMPILE(detail::allocate_pattern<Device>)  \
  LACUNA_COMPILE(detail::check_offsets<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna

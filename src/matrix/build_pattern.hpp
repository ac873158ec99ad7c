#pragma once

#include "matrix/shapes.hpp"
#include "matrix/traversal.hpp"

#include <cstdint>
#include <memory>

namespace lacuna::detail {

/// The columns that one mask holds.
constexpr std::int32_t mask_width = 64;

LACUNA_INLINE std::int32_t lowest_column(std::uint64_t mask) {
#if defined(__CUDA_ARCH__)
  return __ffsll(static_cast<long long>(mask)) - 1;
#else
  return __builtin_ctzll(mask);
#endif
}

/// Takes the columns of one row, ascending. It only counts them until it has arrays to write to.
struct RowWriter {
  std::int32_t* columns = nullptr;
  std::uint8_t* small_rows = nullptr;
  std::uint8_t* small_columns = nullptr;
  std::int32_t row = 0;
  std::int32_t next = 0;

  LACUNA_INLINE void add(std::int32_t column) {
    if (columns != nullptr) columns[next] = column;
    if (small_rows != nullptr) {
      small_rows[next] = static_cast<std::uint8_t>(row);
      small_columns[next] = static_cast<std::uint8_t>(column);
    }
    ++next;
  }

  /// Adds `first + i` for each bit i.
  LACUNA_INLINE void add_mask(std::int32_t first, std::uint64_t mask) {
    if (columns == nullptr) {
      next += count_bits(mask);
      return;
    }
    for (; mask != 0; mask &= mask - 1) add(first + lowest_column(mask));
  }
};

struct RowOffsets {
  Buffer<std::int32_t> offsets;
  std::int32_t total = 0;
};

/// Waits for `exec`, and throws InvalidArgument if the total does not fit in int32.
template <class Device>
RowOffsets offsets_of_counts(const Exec<Device>& exec, const char* operation,
                             const Buffer<std::int32_t>& counts);

/// A pattern with rows of these lengths, whose columns are yet to be written.
template <class Device>
std::shared_ptr<PatternState<Device>> allocate_pattern(const Exec<Device>& exec,
                                                       const char* operation,
                                                       const batched::Shape& shape,
                                                       const Buffer<std::int32_t>& counts);

/// Checks the offsets of `layout.patterns() * layout.rows` rows with `entries` entries in all.
template <class Device>
void check_offsets(const Exec<Device>& exec, const char* operation, const BatchLayout& layout,
                   const IndexArray<const void>& offsets, std::int64_t entries);

/// Writes the rows at `offsets`, or without those puts their lengths in `counts`.
template <class Space, class List>
void list_rows(const Space& exec, const BatchLayout& layout, const List& list,
               const RowWriter& arrays, const std::int32_t* offsets, std::int32_t* counts) {
  const std::int32_t rows = layout.rows;
  for_each_row(
      exec, "lacuna::batched::Pattern::list", layout.patterns(), rows,
      KOKKOS_LAMBDA(std::int32_t matrix, std::int32_t row) {
        RowWriter writer = arrays;
        writer.row = row;
        if (offsets != nullptr) writer.next = offsets[matrix * rows + row];
        list(matrix, row, writer);
        if (offsets == nullptr) counts[matrix * rows + row] = writer.next;
      });
}

/// Calls `list(matrix, row, RowWriter&)` for each block row, once to count and once to write. A
/// shared pattern is listed as matrix 0. Waits for `exec`.
template <class Device, class List>
Pattern<Device> build_pattern(const Exec<Device>& exec, const char* operation,
                              const batched::Shape& shape, const List& list) {
  const BatchLayout layout = empty_layout(operation, shape);
  const auto counts =
      allocate_buffer<std::int32_t, Device>(exec, operation, layout.patterns() * layout.rows);
  list_rows(exec, layout, list, {}, nullptr, counts.data);
  const auto state = allocate_pattern<Device>(exec, operation, shape, counts);
  list_rows(exec, layout, list,
            {state->columns.data, state->small_rows.data, state->small_columns.data},
            state->offsets.data, nullptr);
  wait_for(exec);
  return BatchAccess::pattern(state);
}

}  // namespace lacuna::detail

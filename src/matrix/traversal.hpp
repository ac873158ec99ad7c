#pragma once

#include "core/arithmetic.hpp"
#include "core/buffer.hpp"
#include "core/execution.hpp"
#include "matrix/pattern_state.hpp"

#include <cstdint>
#include <optional>

/// The ways in which kernels go through a batch.
namespace lacuna::detail {

/// Calls `body(matrix, row)`.
template <class Space, class Body>
void for_each_row(const Space& exec, const char* label, std::int32_t matrices, std::int32_t rows,
                  const Body& body) {
  for_each_index(
      exec, label, std::int64_t{matrices} * rows, KOKKOS_LAMBDA(std::int64_t index) {
        const auto stacked = static_cast<std::uint32_t>(index);
        const auto matrix = static_cast<std::int32_t>(stacked / static_cast<std::uint32_t>(rows));
        body(matrix, static_cast<std::int32_t>(stacked) - matrix * rows);
      });
}

/// One stored scalar: element (i, j) of the block `entry`, which lies at (row, column).
struct StoredScalar {
  std::int32_t matrix;
  std::int32_t entry;
  std::int32_t row;
  std::int32_t column;
  std::int32_t i;
  std::int32_t j;
  std::int64_t index;  ///< among the values of the batch
};

/// Each matrix has 2^shift workers. On a GPU they take turns, so that their accesses coalesce; on a
/// CPU each takes one stretch.
template <bool on_host, class Body>
struct EachScalar {
  BatchLayout layout;
  int shift;
  Body body;

  KOKKOS_FORCEINLINE_FUNCTION void visit(std::int32_t matrix, const std::int32_t* offsets,
                                         std::int32_t entry, std::int32_t i, std::int32_t j) const {
    const bool is_small = layout.is_small();
    const std::int32_t row = is_small ? layout.small_rows[entry]
                                      : first_at_least(offsets, 1, layout.rows, entry + 1) - 1;
    const std::int32_t column =
        is_small ? layout.small_columns[entry] : layout.entry_columns[entry];
    body(StoredScalar{matrix, entry, row, column, i, j,
                      layout.value_index(matrix, entry) + i * layout.block_width + j});
  }

  KOKKOS_FORCEINLINE_FUNCTION void operator()(std::int64_t index) const {
    const auto matrix = static_cast<std::int32_t>(index >> shift);
    const std::int64_t worker = index - (std::int64_t{matrix} << shift);
    const std::int32_t* const offsets = layout.offsets_of(matrix);
    const std::int32_t first = offsets[0];
    const std::int32_t size = layout.block_size();
    const std::int64_t count = std::int64_t{offsets[layout.rows] - first} * size;
    const std::int64_t stretch = (count >> shift) + 1;
    const std::int64_t end = on_host ? smaller(count, (worker + 1) * stretch) : count;
    const std::int64_t step = on_host ? 1 : std::int64_t{1} << shift;
    for (std::int64_t k = on_host ? worker * stretch : worker; k < end; k += step) {
      if (size == 1) {
        visit(matrix, offsets, first + static_cast<std::int32_t>(k), 0, 0);
      } else {
        const auto within = static_cast<std::int32_t>(k % size);
        visit(matrix, offsets, first + static_cast<std::int32_t>(k / size),
              within / layout.block_width, within % layout.block_width);
      }
    }
  }
};

/// Calls `body(StoredScalar)`.
template <class Space, class Body>
void for_each_scalar(const Space& exec, const char* label, const BatchLayout& layout,
                     const Body& body) {
  if (layout.stored_blocks() == 0) return;
  const std::int64_t most_per_worker = runs_on_host<Space> ? 4096 : 10;
  const std::int64_t mean = layout.stored_blocks() * layout.block_size() / layout.matrices;
  int shift = 0;
  while ((mean >> shift) > most_per_worker) ++shift;
  for_each_index(exec, label, std::int64_t{layout.matrices} << shift,
                 EachScalar<runs_on_host<Space>, Body>{layout, shift, body});
}

/// The lowest index below `count` for which `is_faulty(index)`. Waits for `exec`.
template <class Device, class Test>
std::optional<std::int64_t> first_fault(const Exec<Device>& exec, const char* operation,
                                        std::int64_t count, const Test& is_faulty) {
  const auto buffer = upload<Device>(exec, operation, std::vector<long long>{count});
  long long* const lowest = buffer.data;
  for_each_index(
      exec, "lacuna::batched::check", count, KOKKOS_LAMBDA(std::int64_t index) {
        if (is_faulty(index)) Kokkos::atomic_fetch_min(lowest, static_cast<long long>(index));
      });
  const std::int64_t found = download<Device>(exec, lowest, 1)[0];
  return found < count ? std::optional(found) : std::nullopt;
}

}  // namespace lacuna::detail

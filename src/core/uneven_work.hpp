#pragma once

#include "core/execution.hpp"

#include <atomic>

namespace lacuna::detail {

/// A loop on the CPU for items that differ in their work, so threads claim them as they come. It
/// calls `body(item, worker)`, where `worker` is below both `items` and host_threads().
template <class Body>
void for_each_uneven(const Exec<HostDevice>& exec, const char* label, std::int64_t items,
                     const Body& body) {
  std::atomic<std::int64_t> next{0};
  for_each_piece(exec, label, items, [&](Piece piece) {
    for (std::int64_t item = next++; item < items; item = next++) body(item, piece.index);
  });
}

}  // namespace lacuna::detail

#pragma once

#include "runtime/port_kernels.hpp"
#include "runtime/streams.hpp"

namespace lacuna::detail {

/// All that fixes the launches of a frame.
struct FrameSetup {
  std::vector<SetOptions> inputs;
  std::vector<std::optional<DenseForm>> outputs;
  /// The nodes whose sets have a capacity: the inputs, and those that derive a set.
  std::vector<int> sized_sets;
  /// By node. That of a list is its very size.
  std::vector<std::int32_t> capacities;
  bool merges_repeats = false;

  /// In pinned memory: the inputs' and then the outputs'.
  Port* ports = nullptr;
  /// In pinned memory: one for each sized set, one for each input as it came, and one for faults
  /// that no set reports.
  SetStatus* statuses = nullptr;
  /// In pinned memory, and null unless the features are halves: see Executor::check_overflows().
  /// Kernels only ever raise them, so a frame without an overflow never touches them.
  std::int32_t* overflows = nullptr;

  [[nodiscard]] std::size_t status_count() const { return sized_sets.size() + inputs.size() + 1; }
};

/// Launches one whole frame, with no wait. Rows past a capacity, repeats and bad coordinates do no
/// harm, and show in the statuses.
void enqueue_frame(const Executor& executor, const FrameSetup& setup, Streams& streams);

}  // namespace lacuna::detail

#pragma once

#include "deploy/lanes.hpp"
#include "deploy/port_kernels.hpp"

namespace lacuna::detail {

/// All that fixes the launches of a frame.
struct FrameSetup {
  std::vector<SetOptions> inputs;
  std::vector<std::optional<DenseForm>> outputs;
  std::vector<std::int32_t> capacities;  ///< for each set
  bool merges_repeats = false;
  /// In pinned memory: the inputs' and then the outputs'.
  Port* ports = nullptr;
  /// In pinned memory: one for each set, one for each input as it came, and one for mismatches.
  SetStatus* statuses = nullptr;
  /// In pinned memory, and null unless the features are halves: see Network::overflow_flags().
  /// Kernels only ever raise them, so a frame without an overflow never touches them.
  std::int32_t* overflows = nullptr;
};

/// Launches one whole frame, with no wait. Rows past a capacity, repeats and bad coordinates do no
/// harm, and show in the statuses.
void enqueue_frame(const Network& network, const FrameSetup& setup, Lanes& lanes);

}  // namespace lacuna::detail

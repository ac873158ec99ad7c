#pragma once

#include "coords/pairs.hpp"
#include "core/buffer.hpp"
#include "core/execution.hpp"
#include "core/origin.hpp"

#include <memory>

namespace lacuna::detail {

struct OwnedPairs {
  PairLists lists;
  Owner pairs;
  Owner starts;
  Origin origin;
};

/// Lists the pairs of some adjacent taps. It takes room for every pair that could exist, and so
/// need not wait.
template <class Device>
std::shared_ptr<const OwnedPairs> list_pairs(const Exec<Device>& exec, const Neighbors& neighbors,
                                             int first_tap, int taps);

}  // namespace lacuna::detail

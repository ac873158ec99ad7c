#pragma once

#include <lacuna/autodiff/record.hpp>

#include "distributed/sum_over_ranks.hpp"

namespace lacuna::detail {

/// Overwrites gradients of float or double, which nothing else shares, with their sums over the
/// ranks.
template <class Device>
void sum_in_buckets(const Exec<Device>& exec, const Communicator& ranks, const char* operation,
                    const std::vector<AnyVariable<Device>>& parts) {
  const auto sum_those_of = [&](auto real) {
    using Real = decltype(real);
    std::vector<Summands> arrays;
    for (const auto& part : parts) {
      if (const auto* const x = std::get_if<Variable<Real, Device>>(&part)) {
        arrays.push_back({x->features().data(), static_cast<std::int64_t>(x->features().size())});
      }
    }
    sum_over_ranks<Device>(exec, ranks, operation, number_of<Real>, arrays);
  };
  sum_those_of(float{});
  sum_those_of(double{});
}

}  // namespace lacuna::detail

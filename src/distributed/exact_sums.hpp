#pragma once

#include <lacuna/core/device.hpp>
#include <lacuna/distributed/communicator.hpp>

#include "distributed/postponed_work.hpp"

#include <cstdint>

namespace lacuna::detail {

/// Sums each column of the row-major `terms` of all ranks, each of which has at least one line. The
/// bits depend neither on the order of the lines nor on who has them. `totals` may be the first
/// line. On several ranks this waits for `exec`.
template <class Real, class Device>
void sum_exactly(const Exec<Device>& exec, const Communicator& ranks, const char* operation,
                 const Real* terms, std::int64_t lines, std::int64_t width, Real* totals);

/// The first half of that. `totals` are written by the ending, or at once if that is empty.
template <class Real, class Device>
PostponedWork::Ending start_exact_sum(const Exec<Device>& exec, const Communicator& ranks,
                                      const char* operation, const Real* terms, std::int64_t lines,
                                      std::int64_t width, Real* totals);

}  // namespace lacuna::detail

#pragma once

#include <lacuna/coords/coordinate_set.hpp>

#include "coords/checked_call.hpp"
#include "coords/row_count.hpp"
#include "core/buffer.hpp"
#include "core/fail.hpp"

/// What operations need of a set, without the weight of set_state.hpp. What these give
/// is safe to read on `exec`.
namespace lacuna::detail {

template <class Device>
RowCount row_count(const Exec<Device>& exec, const CoordinateSet<Device>& set);

/// Whether it is a set with a capacity in an engine or a recorded training step. Those read their
/// sets' faults at the end of a frame and keep the batch indices in range, so no operation waits
/// for such a set's checks.
template <class Device>
bool is_watched(const CoordinateSet<Device>& set);

/// Null, or a flag on the device that an operation raises for bad values on this set, in place of
/// waiting to throw. The owner of the flag then repeats the work on an ordinary set.
template <class Device>
std::int32_t* fault_flag(const CoordinateSet<Device>& set);

/// For work that a deferred fault could not follow, or in which batch indices become addresses.
/// Waits for `exec` if `set.rows(exec)` would, unless the set is watched.
template <class Device>
RowCount checked_rows(const Exec<Device>& exec, const CoordinateSet<Device>& set) {
  return is_watched(set) ? row_count(exec, set) : RowCount{set.rows(exec)};
}

/// The stored rows. In a 4D set their batch column holds the fourth axis too: see fold.hpp.
template <class Device>
const Coordinate* cells_of(const Exec<Device>& exec, const CoordinateSet<Device>& set);

/// The same rows with only the sample in the batch column, for work that goes by sample.
template <class Device>
const Coordinate* samples_of(const Exec<Device>& exec, const CoordinateSet<Device>& set);

/// What the constructor of CoordinateSet does with the rows that as_coordinates() gives.
template <class Device>
CoordinateSet<Device> checked_set(const Exec<Device>& exec, const CoordinateView<Device>& cells,
                                  const SetOptions& options);

/// Throws InvalidArgument for a 4D domain, naming the `way_out`.
inline void require_three_axes(const char* operation, const Domain& domain, const char* way_out) {
  if (domain.axes() != 3) fail(operation, "got a grid with 4 axes, expected 3; ", way_out);
}

/// The active rows of each sample, on all ranks together. Waits for `exec` if `set.rows(exec)`
/// would.
template <class Device>
Buffer<std::int64_t> sample_sizes(const Exec<Device>& exec, const CoordinateSet<Device>& set);

/// Before features move from `source` to `target`: waits for any deferred fault of `source` that
/// `target` would not report itself, and throws it.
template <class Device>
void hand_over_checks(const Exec<Device>& exec, const CoordinateSet<Device>& source,
                      const CoordinateSet<Device>& target);

/// The options of a set on the same grid that is not distributed.
template <class Device>
SetOptions on_this_rank(const CoordinateSet<Device>& set) {
  return {set.domain(), set.batch_size(),   set.stride(),          false, {}, set.refinement(),
          Memory::copy, set.stride_4d()[3], set.refinement_4d()[3]};
}

/// collective_call() for the ranks of a set. For a function that is made of operations;
/// each of those goes through apply() or checked_call().
template <class Device, class Body>
auto together(const CoordinateSet<Device>& set, const Body& body) {
  return collective_call(set.communicator(), body);
}

/// The same for two sets, of which perhaps only one is distributed.
template <class Device, class Body>
auto together(const CoordinateSet<Device>& a, const CoordinateSet<Device>& b, const Body& body) {
  return together(a.communicator().is_distributed() ? a : b, body);
}

template <class Device>
void check_same_ranks(const char* operation, const CoordinateSet<Device>& a,
                      const CoordinateSet<Device>& b) {
  if (a.communicator() != b.communicator()) {
    fail(operation, "got sets with different communicators, of ", a.communicator().size(), " and ",
         b.communicator().size(), " ranks; expected copies of one");
  }
}

}  // namespace lacuna::detail

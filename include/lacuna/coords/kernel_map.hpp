#pragma once

#include <lacuna/coords/coordinate_set.hpp>
#include <lacuna/coords/geometry.hpp>
#include <lacuna/core/device.hpp>

#include <cstdint>
#include <memory>
#include <optional>

namespace lacuna {

namespace detail {
template <class Device>
struct NeighborTable;
}  // namespace detail

/// The output set of a convolution, derived once per geometry and cached in `input`. Its rows are
/// in one order on every backend, which follows the input's. Its stride tag is the
/// input's times the stride, or divided by it when transposed.
///
/// Without a capacity this waits for `exec` once, to size a new set exactly; work on `exec` after
/// that still reads `input`. With one it does not wait (unless an input reaches more than 27
/// cells): the row count stays on the device, and outgrowing the capacity makes the next call that
/// waits, on this set or on one derived from it, throw CapacityExceeded. A submanifold geometry
/// returns `input`, and ignores the capacity. So does a plain kernel of size 1, if given none. Each
/// capacity makes a set of its own; to use one, pass it to convolve() as the target.
///
/// On a distributed set, a new cell goes to the lowest rank that reaches it. The capacity is each
/// rank's own. This then always waits, and so throws CapacityExceeded itself.
template <class Device>
CoordinateSet<Device> output_coords(const Exec<Device>& exec, const CoordinateSet<Device>& input,
                                    const Geometry& geometry,
                                    std::optional<std::int32_t> capacity = std::nullopt);

/// Every cell of `input`'s domain that a row of `target` reads, whether `input` has it or not. It
/// is cached in `target`. Waits for `exec`.
template <class Device>
CoordinateSet<Device> window_coords(const Exec<Device>& exec, const CoordinateSet<Device>& input,
                                    const Geometry& geometry, const CoordinateSet<Device>& target);

template <class Device = DefaultDevice>
struct Derivation {
  CoordinateSet<Device> source;
  Geometry geometry;
};

/// What output_coords() made `set` from, or nothing if it did not or that set is gone. A set does
/// not keep its source alive.
template <class Device>
std::optional<Derivation<Device>> derivation(const CoordinateSet<Device>& set);

/// What one rank exchanges for one kernel map. All are zero unless the sets are distributed.
struct HaloSize {
  std::int64_t received_rows = 0;  ///< its *ghosts*
  std::int64_t sent_rows = 0;
  std::int64_t rim_rows = 0;  ///< the output rows that read a ghost
  int peers = 0;              ///< the ranks that it receives from
};

/// For each output row and kernel tap, the input row that it reads. Convolution builds and caches
/// these by itself; make one to build it ahead of time, or to inspect it.
template <class Device = DefaultDevice>
class KernelMap {
 public:
  /// Onto output_coords(exec, input, geometry).
  KernelMap(const Exec<Device>& exec, const CoordinateSet<Device>& input, const Geometry& geometry);
  /// Onto a given set, which must have the same batch size, matching periodic axes, and the stride
  /// tag that output_coords() would give.
  KernelMap(const Exec<Device>& exec, const CoordinateSet<Device>& input, const Geometry& geometry,
            const CoordinateSet<Device>& target);

  [[nodiscard]] const CoordinateSet<Device>& input() const { return input_; }
  [[nodiscard]] const CoordinateSet<Device>& output() const { return output_; }
  [[nodiscard]] const Geometry& geometry() const { return geometry_; }

  /// The number of (input row, output row, tap) triples on all ranks. Waits for `exec`.
  [[nodiscard]] std::int64_t pairs(const Exec<Device>& exec) const;

  /// A new [output().capacity(), taps] matrix of input rows, or `not_found`. Waits for `exec` if
  /// rows() would on either set. Rows of other ranks are numbered from `input().rows()` on.
  [[nodiscard]] Matrix<std::int32_t, Device> neighbors(const Exec<Device>& exec) const;

  [[nodiscard]] const HaloSize& halo() const { return halo_; }

 private:
  CoordinateSet<Device> input_;
  CoordinateSet<Device> output_;
  Geometry geometry_;
  std::shared_ptr<const detail::NeighborTable<Device>> table_;
  HaloSize halo_;
};

}  // namespace lacuna

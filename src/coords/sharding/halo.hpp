#pragma once

#include <lacuna/coords/coordinate_set.hpp>
#include <lacuna/coords/geometry.hpp>

#include "coords/sharding/cell_masks.hpp"
#include "distributed/route.hpp"

namespace lacuna::detail {

/// The rows of other ranks that this one reads from a distributed set.
template <class Device>
struct Halo {
  /// The output rows that read a ghost, and all that they read, as two small sets on this rank.
  /// Convolving one onto the other gives those rows the bits that a single rank would.
  struct Rim {
    CoordinateSet<Device> outputs;
    CoordinateSet<Device> inputs;      ///< some own rows, and then the ghosts
    CoordinateSet<Device> ghosts;      ///< those alone
    Buffer<std::int32_t> output_rows;  ///< where `outputs` lie in the whole output
    Buffer<std::int32_t> input_rows;   ///< the same for the own rows of `inputs`
  };

  std::shared_ptr<const Route> route;
  std::vector<BrickCells> ghosts;
  /// Both are made on first use, and never without ghosts.
  std::optional<Rim> rim;
  std::optional<CoordinateSet<Device>> extended;
};

/// Whether an output row can read a row of another rank.
template <class Device>
bool needs_halo(const CoordinateSet<Device>& input, const Geometry& geometry,
                const CoordinateSet<Device>& output);

/// Collective. For those of `wanted` that `source` has on other ranks. Waits for `exec`.
template <class Device>
std::shared_ptr<Halo<Device>> plan_halo(const Exec<Device>& exec, const char* operation,
                                        const CoordinateSet<Device>& source,
                                        const CellMasks& wanted);

/// Collective. The halo of a kernel map, from the input's cache, and planned if need be.
template <class Device>
std::shared_ptr<Halo<Device>> cached_halo(const Exec<Device>& exec, const char* operation,
                                          const CoordinateSet<Device>& input,
                                          const Geometry& geometry,
                                          const CoordinateSet<Device>& output);

/// For a halo that cached_halo() gave for these arguments. Null if it has no ghosts.
template <class Device>
const typename Halo<Device>::Rim* rim_of(const Exec<Device>& exec, Halo<Device>& halo,
                                         const CoordinateSet<Device>& input,
                                         const Geometry& geometry,
                                         const CoordinateSet<Device>& output);

/// Where a map that lists its rows looks them up.
template <class Device>
struct Extended {
  CoordinateSet<Device> set;           ///< the own rows, and then any ghosts
  std::shared_ptr<const Route> route;  ///< null if no rank has ghosts to fetch
};

template <class Device>
Extended<Device> extend(const Exec<Device>& exec, const CoordinateSet<Device>& source,
                        Halo<Device>& halo);

/// Collective. The same for the halo of a kernel map, and `input` itself if that needs none.
template <class Device>
Extended<Device> extend_for(const Exec<Device>& exec, const char* operation,
                            const CoordinateSet<Device>& input, const Geometry& geometry,
                            const CoordinateSet<Device>& output);

}  // namespace lacuna::detail

#pragma once

#include <lacuna/coords/coordinate_set.hpp>
#include <lacuna/coords/geometry.hpp>

#include "core/origin.hpp"
#include "distributed/route.hpp"

#include <functional>

namespace lacuna::detail {

template <class Device>
struct NeighborTable;
template <class Device>
using SharedTable = std::shared_ptr<const NeighborTable<Device>>;

struct MarkedRows {
  Buffer<std::uint8_t> marks;  ///< for each row
  std::int32_t count = 0;
};

/// The rows of other ranks that this one reads from a distributed set.
template <class Device>
struct Halo {
  /// The output rows that read a ghost, and all that they read, as two small sets on this rank.
  /// Convolving one onto the other gives those rows the bits that a single rank would.
  struct Rim {
    CoordinateSet<Device> outputs;
    CoordinateSet<Device> inputs;      ///< some own rows, and then the ghosts
    Buffer<std::int32_t> output_rows;  ///< where `outputs` lie in the whole output
    Buffer<std::int32_t> input_rows;   ///< the same for the own rows of `inputs`
  };

  std::shared_ptr<const Route> route;
  /// Not distributed. It is absent if there are none, and so is all that follows.
  std::optional<CoordinateSet<Device>> ghosts;
  MarkedRows on_rim;       ///< of the outputs, until there is a `rim`
  MarkedRows read_by_rim;  ///< of the own inputs
  /// These are made on first use.
  std::optional<Rim> rim;
  std::optional<CoordinateSet<Device>> extended;
  SharedTable<Device> table_without_rim;
  SharedTable<Device> table_with_ghosts;
  Origin origin;
};

/// Whether an output row can read a row of another rank.
template <class Device>
bool needs_halo(const CoordinateSet<Device>& input, const Geometry& geometry,
                const CoordinateSet<Device>& output);

/// Collective. The halo of a kernel map, from the input's cache, and planned if need be. A plan
/// may call `meanwhile`, to give the device other work while its last messages travel.
template <class Device>
std::shared_ptr<Halo<Device>> cached_halo(const Exec<Device>& exec, const char* operation,
                                          const CoordinateSet<Device>& input,
                                          const Geometry& geometry,
                                          const CoordinateSet<Device>& output,
                                          const std::function<void()>& meanwhile = {});

/// Collective. The halo of some cells of the input's own grid, which may repeat. Those with a
/// negative batch index are left out. If they are this rank's cells of `finer`, divided by
/// `factor`, that saves a step of all ranks. Waits for `exec`.
template <class Device>
std::shared_ptr<Halo<Device>> plan_halo_around(const Exec<Device>& exec, const char* operation,
                                               const CoordinateSet<Device>& input,
                                               const Geometry& geometry,
                                               const Buffer<Coordinate>& cells,
                                               const CoordinateSet<Device>& finer, Index3 factor);

/// For a halo that cached_halo() gave between these sets. Null if it has no ghosts. Does not wait.
template <class Device>
const typename Halo<Device>::Rim* rim_of(const Exec<Device>& exec, Halo<Device>& halo,
                                         const CoordinateSet<Device>& input,
                                         const CoordinateSet<Device>& output);

/// A set on this rank alone, of the own rows of `source` and then any ghosts.
template <class Device>
CoordinateSet<Device> extend(const Exec<Device>& exec, const CoordinateSet<Device>& source,
                             Halo<Device>& halo);

/// Finds the row of a cell among a rank's own, and then among its ghosts.
struct RowFinder {
  HashIndex own;
  HashIndex ghosts = {};
  std::int32_t first_ghost = 0;

  [[nodiscard]] LACUNA_INLINE std::int32_t find(const Coordinate& cell) const {
    const std::int32_t row = own.find(cell);
    if (row != not_found || ghosts.slots == nullptr) return row;
    const std::int32_t ghost = ghosts.find(cell);
    return ghost == not_found ? not_found : first_ghost + ghost;
  }
};

/// Valid while the set and the halo live. The halo may be null.
template <class Device>
RowFinder row_finder(const Exec<Device>& exec, const CoordinateSet<Device>& source,
                     const Halo<Device>* halo);

}  // namespace lacuna::detail

#pragma once

#include "coords/links.hpp"

namespace lacuna::detail {

/// Places at which to read a grid, in units of cells `factor` times finer than its own.
struct Probes {
  /// The cell of each place. A negative batch index stands for no place.
  const Coordinate* cells = nullptr;
  /// [place][axis]: where it lies in its cell, from 0 to 1. Null for the centre.
  const double* fractions = nullptr;
  Index3 factor = 1;
};

template <class Device>
struct Halo;

/// The rows of other ranks at the probes' cells, and next to them if those are read too. Null if
/// `grid` is not distributed.
template <class Device>
std::shared_ptr<Halo<Device>> around_probes(const Exec<Device>& exec, const char* name,
                                            const CoordinateSet<Device>& grid, Probes probes,
                                            const CoordinateSet<Device>& output, bool is_nearest);

/// `output` has one row for each probe.
template <class Device>
RowMap<Device> interpolation_map(const Exec<Device>& exec, const CoordinateSet<Device>& grid,
                                 const Probes& probes, const CoordinateSet<Device>& output,
                                 Interpolation interpolation);

}  // namespace lacuna::detail

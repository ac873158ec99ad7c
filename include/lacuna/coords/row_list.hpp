#pragma once

#include <lacuna/coords/coordinate_set.hpp>

#include <cstdint>

/// Sets for rows that have no place on a grid. While one lives, asking for the same size gives the
/// same set, so tensors on it line up.
namespace lacuna {

/// The rows (0, i, 0, 0): for points, parameters and single numbers.
template <class Device = DefaultDevice>
CoordinateSet<Device> row_list(const Exec<Device>& exec, std::int64_t rows);

/// A distributed list, of which this rank has `rows`: for points. The plain list is for values that
/// are the same on all ranks, and is what this gives for a default Communicator.
template <class Device = DefaultDevice>
CoordinateSet<Device> row_list(const Exec<Device>& exec, std::int64_t rows,
                               const Communicator& ranks);

/// The rows (b, 0, 0, 0), one for each sample of a batch: for the result of global pooling.
template <class Device = DefaultDevice>
CoordinateSet<Device> sample_list(const Exec<Device>& exec, std::int32_t batch_size);

}  // namespace lacuna

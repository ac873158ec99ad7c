#pragma once

#include <lacuna/distributed/communicator.hpp>
#include <lacuna/nn/state.hpp>

#include <array>
#include <map>
#include <string>

namespace lacuna {

/// Cell (a0, a1, a2) is drawn from `origin + position * voxel_size * stride tag` on, with a0 as x.
struct VtkOptions {
  std::array<double, 3> voxel_size = {1, 1, 1};  ///< at stride 1
  std::array<double, 3> origin = {0, 0, 0};
  /// A point at each cell's centre rather than a box. The file is smaller, and has a partition for
  /// each rank, but VTK cannot take contours or gradients of points.
  bool as_points = false;
};

namespace detail {
/// Each field is a tensor_state().
void write_vtk_file(const std::string& path, const std::map<std::string, nn::State>& fields,
                    const VtkOptions& options, const Communicator& ranks);
}  // namespace detail

}  // namespace lacuna

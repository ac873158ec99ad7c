#pragma once

#include <lacuna/coords/domain.hpp>
#include <lacuna/io/checkpoint_file.hpp>
#include <lacuna/ops/walls.hpp>

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

/// What an OpenVDB file says of its grids. Needs the library `lacuna::vdb`.
namespace lacuna {

/// At stride 1, the centre of cell `p` lies at `origin + p[0] * axes[0] + p[1] * axes[1] + p[2] *
/// axes[2]`. A cell's position is OpenVDB's index (i, j, k).
struct VdbTransform {
  std::array<std::array<double, 3>, 3> axes = {{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};
  std::array<double, 3> origin = {0, 0, 0};

  /// Cubic voxels along x, y and z.
  static VdbTransform uniform(double size, const std::array<double, 3>& origin = {0, 0, 0}) {
    return {{{{size, 0, 0}, {0, size, 0}, {0, 0, size}}}, origin};
  }
};

/// All of a grid but its active voxels.
struct VdbProperties {
  VdbTransform transform;
  /// The value of the inactive voxels. That of a level set is signed.
  Background background;
  /// The metadata that are strings, such as `class` and `vector_type`. A signed grid that has no
  /// `class` is written as a level set.
  std::map<std::string, std::string> metadata = {};
};

struct VdbReadOptions {
  /// Every active voxel must lie in it.
  Domain domain;
  /// Each rank reads the whole grid, and keeps an even share of its cells.
  Communicator communicator = {};
  /// An active tile becomes a cell for each of its voxels, so a small file can stand for billions.
  /// A grid with more voxels than this in its active tiles is refused.
  std::int64_t max_tile_voxels = std::int64_t{1} << 25;
};

/// The names of the grids in a file, of any type. As in OpenVDB, those that share a name, or have
/// none, are told apart as `name[0]`, `name[1]` and so on. Throws FileError.
std::vector<std::string> vdb_grid_names(const std::string& path);

namespace detail {

struct VdbState {
  nn::State tensor;  ///< a tensor_state()
  VdbProperties properties;
};

VdbState read_vdb_file(const std::string& path, const std::string& name,
                       const VdbReadOptions& options);
void write_vdb_file(const std::string& path, const std::map<std::string, VdbState>& grids,
                    const Communicator& ranks);

}  // namespace detail
}  // namespace lacuna

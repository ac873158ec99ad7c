#pragma once

#include <lacuna/io/vdb_file.hpp>

#include "io/vdb/layout.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <ostream>

/// All calls of OpenVDB. Its headers are slow to compile, so only library.cpp includes them.
namespace lacuna::detail::vdb {

/// A scalar uses the first place.
using Value = std::array<double, 3>;

inline bool is_finite(const VdbTransform& transform) {
  const auto holds = [](const Value& row) {
    return std::isfinite(row[0]) && std::isfinite(row[1]) && std::isfinite(row[2]);
  };
  return holds(transform.origin) &&
         std::all_of(transform.axes.begin(), transform.axes.end(), holds);
}

/// A voxel, or a cube of voxels with one value.
struct Tile {
  Point origin;
  int level;  ///< see `tile_bits`
  Value value;
  bool is_active;
};
using TileSink = std::function<void(const Tile&)>;

struct GridHeader {
  ValueType type;
  VdbTransform transform;
  Value background = {};
  std::map<std::string, std::string> metadata;
};

/// Gives `take` each tile that is active or differs from the background. Throws Failure.
GridHeader read_grid(std::istream& stream, std::uint32_t version, const GridLayout& layout,
                     const std::function<void(const Tile&, const Value& background)>& take);

struct GridSource {
  std::string name;
  GridHeader header;
  std::function<void(const TileSink&)> give_tiles;  ///< none of which overlap
};

/// Throws Failure, but leaves the state of the stream to the caller.
void write_grids(std::ostream& stream, const std::vector<GridSource>& sources);

}  // namespace lacuna::detail::vdb

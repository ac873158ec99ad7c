#include <lacuna/io/detail/vtk_hierarchy.hpp>

#include "core/fail.hpp"
#include "io/hdf5_file.hpp"
#include "io/vtk_corners.hpp"
#include "io/vtk_format.hpp"

#include <algorithm>
#include <cmath>

namespace lacuna::detail {
namespace {

using hdf5::Handle;

constexpr const char* operation = "write_vtk";
// VTK's numbers for two kinds of cell.
constexpr std::int32_t vtk_vertex = 1;
constexpr std::int32_t vtk_voxel = 11;

using Fields = std::map<std::string, nn::State>;

nn::Array counting(std::int64_t first, std::int64_t count, std::int64_t step) {
  nn::Array array(nn::ElementType::int64, {count});
  auto* const values = static_cast<std::int64_t*>(array.data());
  for (std::int64_t i = 0; i < count; ++i) values[i] = (first + i) * step;
  return array;
}

std::vector<Coordinate> cells_in(const nn::State& tensor) {
  std::vector<Coordinate> cells(tensor.at("coordinates").shape().front());
  const auto* values = static_cast<const std::int32_t*>(tensor.at("coordinates").data());
  for (Coordinate& cell : cells) {
    cell = {values[0], {values[1], values[2], values[3]}};
    values += 4;
  }
  return cells;
}

/// The places in space of `count` points. `position(point, axis)` counts cells of `finest`.
template <class Position>
nn::Array points_of(std::size_t count, const Position& position, const nn::State& finest,
                    const VtkOptions& options) {
  const auto stride = finest.at("stride").values<double>();
  const auto refinement = finest.count("refinement") != 0 ? finest.at("refinement").values<double>()
                                                          : std::vector<double>(3, 1);
  nn::Array array(nn::ElementType::float64, {static_cast<std::int64_t>(count), 3});
  auto* next = static_cast<double*>(array.data());
  for (std::size_t point = 0; point < count; ++point) {
    for (int axis = 0; axis < 3; ++axis) {
      *next++ = options.origin[axis] +
                position(point, axis) * options.voxel_size[axis] * stride[axis] / refinement[axis];
    }
  }
  return array;
}

/// Of `rows` cells with `corners` each, as one partition for all of `ranks`: all but the points and
/// the connectivity.
nn::State partition_of(std::int64_t rows, std::int64_t points, std::int32_t type,
                       std::int64_t corners, const Communicator& ranks) {
  const Tally cells = tally(ranks, operation, rows, 0);
  // The last rank adds what the partition has once: its sizes, and the end of its last cell.
  const std::int64_t once = ranks.rank() + 1 == ranks.size() ? 1 : 0;
  const auto size = [once](std::int64_t value) { return counting(value, once, 1); };
  nn::State grid;
  grid["NumberOfCells"] = size(cells.total);
  grid["NumberOfPoints"] = size(all_reduce(ranks, operation, points, Combine::sum));
  grid["NumberOfConnectivityIds"] = size(corners * cells.total);
  grid["Offsets"] = counting(cells.before, rows + once, corners);
  grid["Types"] = nn::Array(std::vector(rows, type));
  return grid;
}

/// Vertices have no neighbours, so the ranks need not share a partition.
nn::State vertex_grid(const std::vector<Leaf>& leaves, const nn::State& finest,
                      const VtkOptions& options, const Communicator& sharers) {
  const auto rows = static_cast<std::int64_t>(leaves.size());
  const auto centre = [&](std::size_t leaf, int axis) {
    return static_cast<double>(leaves[leaf].low[1 + axis]) + 0.5 * leaves[leaf].size[axis];
  };
  nn::State grid = partition_of(rows, rows, vtk_vertex, 1, sharers);
  grid["Points"] = points_of(rows, centre, finest, options);
  grid["Connectivity"] = counting(tally(sharers, operation, rows, 0).before, rows, 1);
  return grid;
}

/// VTK finds a cell's neighbours through the points that they share, and partitions share none. So
/// the boxes of all ranks form one partition, or contours would tear where two ranks meet.
nn::State voxel_grid(const std::vector<Leaf>& leaves, const nn::State& finest,
                     const VtkOptions& options, const Communicator& ranks) {
  const SharedCorners corners = share_corners(ranks, operation, leaves);
  const auto corner = [&](std::size_t point, int axis) {
    return static_cast<double>(corners.own[point][1 + axis]);
  };
  nn::State grid = partition_of(leaves.size(), corners.own.size(), vtk_voxel, 8, ranks);
  grid["Points"] = points_of(corners.own.size(), corner, finest, options);
  grid["Connectivity"] = nn::Array(corners.connectivity);
  return grid;
}

template <class Real>
nn::Array values_as(const std::vector<Leaf>& leaves, const std::vector<const Fields*>& levels,
                    const std::string& name, std::int64_t channels) {
  std::vector<std::vector<Real>> by_level;
  by_level.reserve(levels.size());
  for (const Fields* level : levels)
    by_level.push_back(level->at(name).at("features").values<Real>());
  nn::Shape shape = {static_cast<std::int64_t>(leaves.size()), channels};
  if (channels == 1) shape.pop_back();
  nn::Array array(nn::element_type_of<Real>(), shape);
  auto* next = static_cast<Real*>(array.data());
  for (const Leaf& leaf : leaves)
    next = std::copy_n(&by_level[leaf.level][leaf.row * channels], channels, next);
  return array;
}

/// VTK has no 16-bit floats.
nn::Array values_of(const std::vector<Leaf>& leaves, const std::vector<const Fields*>& levels,
                    const std::string& name) {
  const nn::Array& features = levels.front()->at(name).at("features");
  const auto convert =
      features.type() == nn::ElementType::float64 ? values_as<double> : values_as<float>;
  return convert(leaves, levels, name, features.shape().back());
}

template <class Tag>
nn::Array tags_of(const std::vector<Leaf>& leaves, const Tag& tag) {
  std::vector<std::int32_t> tags(leaves.size());
  std::transform(leaves.begin(), leaves.end(), tags.begin(), tag);
  return nn::Array(tags);
}

void check_options(const VtkOptions& options, const Communicator& ranks) {
  for (int axis = 0; axis < 3; ++axis) {
    const double size = options.voxel_size[axis];
    if (!(size > 0) || !std::isfinite(size) || !std::isfinite(options.origin[axis])) {
      fail(operation, "got voxel size ", size, " and origin ", options.origin[axis], " on axis ",
           axis, ", expected finite numbers and a size above 0");
    }
    agree(ranks, operation, "the voxel size, the origin or as_points",
          {bits_of(size), bits_of(options.origin[axis]), options.as_points ? 1 : 0});
  }
}

void write_grid(const std::string& path, const std::vector<const Fields*>& levels,
                const std::vector<Index3>& ratios, bool is_hierarchy, const VtkOptions& options,
                const Communicator& ranks) {
  check_options(options, ranks);
  const nn::State& finest = levels.back()->begin()->second;
  if (finest.at("coordinates").shape().back() != 4) {
    fail(operation, "got a grid with 4 axes, expected 3; write a 3D tensor for each step of time, ",
         "or keep the whole tensor in a checkpoint");
  }
  std::vector<std::vector<Coordinate>> cells;
  cells.reserve(levels.size());
  for (const Fields* level : levels) cells.push_back(cells_in(level->begin()->second));
  const std::vector<Leaf> leaves = find_leaves(ranks, operation, cells, ratios);
  // VTK expects as many partitions in each step of a series as in the first, so a hierarchy has
  // one.
  const Communicator sharers = is_hierarchy ? ranks : Communicator();
  nn::State arrays = options.as_points ? vertex_grid(leaves, finest, options, sharers)
                                       : voxel_grid(leaves, finest, options, ranks);
  if (finest.at("batch_size").values<std::int64_t>().front() > 1)
    arrays["CellData/batch"] = tags_of(leaves, [](const Leaf& leaf) { return leaf.low[0]; });
  if (is_hierarchy)
    arrays["CellData/level"] = tags_of(leaves, [](const Leaf& leaf) { return leaf.level; });
  for (const auto& [name, field] : *levels.front()) {
    if (name.empty() || name.find_first_of(std::string("./\0", 3)) != std::string::npos ||
        !arrays.emplace("CellData/" + name, values_of(leaves, levels, name)).second) {
      fail(operation, "got the name '", name, "', expected one with no '.' or '/', and not ",
           is_hierarchy ? "'level', or " : "", "'batch' for several samples");
    }
  }
  std::vector<hdf5::SharedArray> shared;
  for (const auto& [name, array] : arrays)
    shared.emplace_back("/VTKHDF/" + name, array).stores_bytes = name == "Types";
  hdf5::write_file(
      operation, path, ranks, [](hid_t file) { write_vtk_groups(file, 1); }, shared);
}

}  // namespace

void write_vtk_groups(hid_t file, std::int64_t major_version) {
  const Handle root = hdf5::new_group(file, "VTKHDF");
  const hsize_t two = 2;
  const std::int64_t version[] = {major_version, 0};
  hdf5::write_attribute(root, "Version", H5T_NATIVE_INT64,
                        Handle(H5Screate_simple(1, &two, nullptr)), version);
  // Some versions of VTK would count a closing zero as part of the name.
  const std::string kind = "UnstructuredGrid";
  const Handle text(H5Tcopy(H5T_C_S1));
  hdf5::check(H5Tset_size(text, kind.size()));
  hdf5::check(H5Tset_strpad(text, H5T_STR_NULLPAD));
  hdf5::write_attribute(root, "Type", text, Handle(H5Screate(H5S_SCALAR)), kind.data());
  hdf5::new_group(root, "CellData");
}

void write_vtk_file(const std::string& path, const std::map<std::string, nn::State>& fields,
                    const VtkOptions& options, const Communicator& ranks) {
  write_grid(path, {&fields}, {}, false, options, ranks);
}

void write_vtk_hierarchy(const std::string& path, const VtkHierarchy& hierarchy,
                         const VtkOptions& options) {
  std::vector<const Fields*> levels;
  levels.reserve(hierarchy.levels.size());
  for (const Fields& level : hierarchy.levels) levels.push_back(&level);
  write_grid(path, levels, hierarchy.ratios, true, options, hierarchy.ranks);
}

}  // namespace lacuna::detail

#include <lacuna/io/vtk_file.hpp>

#include "core/fail.hpp"
#include "io/hdf5_file.hpp"
#include "io/vtk_corners.hpp"

#include <cmath>
#include <cstring>
#include <numeric>

namespace lacuna::detail {
namespace {

using hdf5::Handle;

constexpr const char* operation = "write_vtk";
// VTK's numbers for two kinds of cell.
constexpr std::int32_t vtk_vertex = 1;
constexpr std::int32_t vtk_voxel = 11;

void write_skeleton(hid_t file) {
  const Handle root = hdf5::new_group(file, "VTKHDF");
  const hsize_t two = 2;
  const std::int64_t version[] = {1, 0};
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

nn::Array counting(std::int64_t first, std::int64_t count, std::int64_t step) {
  nn::Array array(nn::ElementType::int64, {count});
  auto* const values = static_cast<std::int64_t*>(array.data());
  for (std::int64_t i = 0; i < count; ++i) values[i] = (first + i) * step;
  return array;
}

std::int64_t rows_of(const nn::State& tensor) { return tensor.at("coordinates").shape().front(); }

std::vector<Coordinate> cells_in(const nn::State& tensor) {
  std::vector<Coordinate> cells(rows_of(tensor));
  const auto* values = static_cast<const std::int32_t*>(tensor.at("coordinates").data());
  for (Coordinate& cell : cells) {
    cell = {values[0], {values[1], values[2], values[3]}};
    values += 4;
  }
  return cells;
}

/// The place in space that lies `within` cells past each corner, on every axis.
nn::Array points_of(const std::vector<Corner>& corners, double within, const nn::State& tensor,
                    const VtkOptions& options) {
  const auto stride = tensor.at("stride").values<double>();
  const auto refinement = tensor.count("refinement") != 0 ? tensor.at("refinement").values<double>()
                                                          : std::vector<double>(3, 1);
  nn::Array array(nn::ElementType::float64, {static_cast<std::int64_t>(corners.size()), 3});
  auto* next = static_cast<double*>(array.data());
  for (const Corner& corner : corners) {
    for (int axis = 0; axis < 3; ++axis) {
      const double position = static_cast<double>(corner[1 + axis]) + within;
      *next++ = options.origin[axis] +
                position * options.voxel_size[axis] * stride[axis] / refinement[axis];
    }
  }
  return array;
}

/// Vertices have no neighbours, so each rank's are a partition of their own.
nn::State vertex_grid(const nn::State& tensor, const VtkOptions& options) {
  const std::int64_t rows = rows_of(tensor);
  std::vector<Corner> corners;
  corners.reserve(rows);
  for (const auto& [batch, position] : cells_in(tensor))
    corners.push_back({batch, position[0], position[1], position[2]});
  nn::State grid;
  for (const char* name : {"NumberOfCells", "NumberOfPoints", "NumberOfConnectivityIds"})
    grid[name] = nn::Array(std::vector{rows});
  grid["Points"] = points_of(corners, 0.5, tensor, options);
  grid["Connectivity"] = counting(0, rows, 1);
  grid["Offsets"] = counting(0, rows + 1, 1);
  grid["Types"] = nn::Array(std::vector(rows, vtk_vertex));
  return grid;
}

/// VTK finds a cell's neighbours through the points that they share, and partitions share none. So
/// the boxes of all ranks form one partition, or contours would tear where two ranks meet.
nn::State voxel_grid(const nn::State& tensor, const VtkOptions& options,
                     const Communicator& ranks) {
  const std::int64_t rows = rows_of(tensor);
  const SharedCorners corners = share_corners(ranks, operation, cells_in(tensor).data(), rows);
  const auto counts = all_gather(ranks, operation, rows);
  const auto rows_before = [&](int rank) {
    return std::accumulate(counts.begin(), counts.begin() + rank, std::int64_t{0});
  };
  // The last rank adds what the partition has once: its sizes, and the end of its last cell.
  const std::int64_t once = ranks.rank() + 1 == ranks.size() ? 1 : 0;
  const auto size = [once](std::int64_t value) { return counting(value, once, 1); };
  nn::State grid;
  grid["NumberOfCells"] = size(rows_before(ranks.size()));
  grid["NumberOfPoints"] = size(all_reduce(ranks, operation, corners.own.size(), Combine::sum));
  grid["NumberOfConnectivityIds"] = size(8 * rows_before(ranks.size()));
  grid["Points"] = points_of(corners.own, 0, tensor, options);
  grid["Connectivity"] = nn::Array(corners.connectivity);
  grid["Offsets"] = counting(rows_before(ranks.rank()), rows + once, 8);
  grid["Types"] = nn::Array(std::vector(rows, vtk_voxel));
  return grid;
}

/// VTK has no 16-bit floats.
nn::Array values_of(const nn::Array& features) {
  nn::Shape shape = features.shape();
  if (shape.back() == 1) shape.pop_back();
  if (features.type() == nn::ElementType::float64) return {features.values<double>(), shape};
  return {features.values<float>(), shape};
}

std::int64_t bits_of(double value) {
  std::int64_t bits = 0;
  value += 0.0;  // -0 becomes 0
  std::memcpy(&bits, &value, sizeof bits);
  return bits;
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

}  // namespace

void write_vtk_file(const std::string& path, const std::map<std::string, nn::State>& fields,
                    const VtkOptions& options, const Communicator& ranks) {
  check_options(options, ranks);
  const nn::State& first = fields.begin()->second;
  if (first.at("coordinates").shape().back() != 4) {
    fail(operation, "got a grid with 4 axes, expected 3; write a 3D tensor for each step of time, ",
         "or keep the whole tensor in a checkpoint");
  }
  nn::State arrays =
      options.as_points ? vertex_grid(first, options) : voxel_grid(first, options, ranks);
  if (first.at("batch_size").values<std::int64_t>().front() > 1) {
    std::vector<std::int32_t> batches;
    for (const Coordinate& cell : cells_in(first)) batches.push_back(cell.batch);
    arrays["CellData/batch"] = nn::Array(batches);
  }
  for (const auto& [name, field] : fields) {
    if (name.empty() || name.find_first_of(std::string("./\0", 3)) != std::string::npos ||
        !arrays.emplace("CellData/" + name, values_of(field.at("features"))).second) {
      fail(operation, "got the name '", name,
           "', expected one with no '.' or '/', and not 'batch' for several samples");
    }
  }
  std::vector<hdf5::SharedArray> shared;
  for (const auto& [name, array] : arrays)
    shared.emplace_back("/VTKHDF/" + name, array).stores_bytes = name == "Types";
  hdf5::write_file(operation, path, ranks, write_skeleton, shared);
}

}  // namespace lacuna::detail

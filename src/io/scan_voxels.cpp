#include "io/scan_voxels.hpp"

#include <lacuna/ops/points.hpp>

#include "core/fail.hpp"
#include "distributed/collectives.hpp"
#include "io/scan_files.hpp"

#include <algorithm>

namespace lacuna::detail {
namespace {

constexpr const char* name = "voxelize_scan";

template <class View>
TensorFile share_of(const View& matrix, FileType type, const Communicator& ranks) {
  const Share rows = even_share(matrix.extent_int(0), ranks);
  const std::int64_t row_bytes = matrix.extent(1) * sizeof(typename View::value_type);
  const char* const first = reinterpret_cast<const char*>(matrix.data()) + rows.first * row_bytes;
  return {
      type, {matrix.extent_int(0), matrix.extent_int(1)}, {first, first + rows.count * row_bytes}};
}

/// KITTI's scans have 4 columns and nuScenes's 5, and the two easily pass for one another.
int columns_of(const std::string& path, const Graph& graph) {
  const std::int32_t channels = graph.inputs.front().channels;
  if (graph.inputs.size() != 1 || channels < 3) {
    fail(name, "a raw scan needs a model with one input of at least 3 channels");
  }
  if (!has_extension(path, ".bin"))
    fail<FileError>(name, path, " is not named like a raw scan, expected a .bin");
  if (has_extension(path, ".pcd.bin") && channels != 5) {
    fail<FileError>(name, path, " is named like a nuScenes scan of 5 columns, but the model takes ",
                    channels);
  }
  return channels;
}

/// From z, y, x to the model's order. A 2D model keeps z as its first axis.
Index3 in_model_order(const Index3& zyx, const ScanSettings& settings, const Graph& graph) {
  if (!settings.is_xyz.value_or(graph.is_xyz)) return zyx;
  return graph.axes == 2 ? Index3(zyx[0], zyx[2], zyx[1]) : Index3(zyx[2], zyx[1], zyx[0]);
}

}  // namespace

Index3 grid_of(const ScanSettings& settings, const Graph& graph) {
  Index3 extents;
  for (int axis = 0; axis < 3; ++axis) {
    const double cells =
        (settings.range[3 + axis] - settings.range[axis]) / settings.voxel_size[axis];
    extents[2 - axis] = static_cast<std::int32_t>(std::clamp(std::round(cells), 1.0, 0x1p30));
  }
  return in_model_order(extents, settings, graph);
}

Voxels voxelize_scan(const std::string& path, const ScanSettings& settings, const Graph& graph,
                     ScalarType scalar, const Communicator& ranks) {
  const int columns = columns_of(path, graph);
  std::vector<float> values = read_raw_points(path, columns);
  const auto count = static_cast<std::int32_t>(values.size() / columns);
  // A point with no place is left out, and so must be one with a feature that is not finite.
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!std::isfinite(values[i])) values[i - i % columns] = NAN;
  }
  const Exec<HostDevice> exec;
  const Matrix<float, HostDevice> points(values.data(), count, columns);
  const auto middle = settings.range.begin() + 3;
  const std::int32_t usual_points = columns == 4 ? 5 : 10;
  const CappedVoxels<HostDevice> voxels =
      capped_voxels(exec, points,
                    {settings.voxel_size,
                     {settings.range.begin(), middle},
                     {middle, settings.range.end()},
                     count,
                     settings.max_points != 0 ? settings.max_points : usual_points});
  const auto means = remap(exec, make_row_tensor(exec, points), voxels.to_means);
  const auto& cells = voxels.coordinates;
  for (std::size_t row = 0; row < cells.extent(0); ++row) {
    const Index3 cell =
        in_model_order({cells(row, 1), cells(row, 2), cells(row, 3)}, settings, graph);
    for (int axis = 0; axis < 3; ++axis) cells(row, 1 + axis) = cell[axis];
  }
  return make_voxels(path, share_of(means.features(), FileType::float32, ranks), path,
                     share_of(cells, FileType::int32, ranks), 3, scalar, ranks);
}

}  // namespace lacuna::detail

#include "io/scan_voxels.hpp"

#include <lacuna/ops/points.hpp>

#include "coords/capped_means.hpp"
#include "core/fail.hpp"
#include "distributed/collectives.hpp"
#include "io/points/columns.hpp"
#include "io/points/readers.hpp"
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

/// The columns of the channels after x, y and z.
std::vector<std::size_t> feature_columns(const points::Table& table, const ScanSettings& settings,
                                         std::size_t count) {
  std::vector<std::size_t> columns;
  const std::vector<std::string> names = names_of(table);
  // nuScenes's intensities are not on KITTI's scale, so its scans must not pass for those.
  const bool is_nuscenes = has_extension(table.path, ".pcd.bin") && settings.file.columns == 0;
  if (settings.feature_columns) {
    for (const std::string& wanted : *settings.feature_columns)
      columns.push_back(find_column(table, wanted));
  } else if (count == 1) {
    const auto intensity = intensity_column(table);
    if (intensity && !is_nuscenes) columns.push_back(usable_column(table, *intensity));
  } else if (names.size() == 3 + count) {
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (std::count(table.axes.begin(), table.axes.end(), i) == 0)
        columns.push_back(usable_column(table, i));
    }
  }
  if (columns.size() != count) {
    fail<FileError>(name, table.path, is_nuscenes ? " is named like a nuScenes scan of " : " has ",
                    names.size(), " columns", count == 1 && !is_nuscenes ? " and no intensity" : "",
                    ", but the model takes ", 3 + count, ". Name the ", count,
                    " after x, y and z in --feature-columns; `lacuna info` lists them");
  }
  return columns;
}

Points read_scan(const std::string& path, const ScanSettings& settings, const ModelData& data) {
  const std::int32_t channels = data.inputs.front().channels;
  if (data.inputs.size() != 1 || channels < 3 || (data.axes == 4 && !data.inputs.front().is_list)) {
    fail(name,
         "a scan needs a model with one input of at least 3 channels, on at most three axes; ",
         "give tensor files in --feature and --indice");
  }
  const points::Table table = points::read_table(path, settings.file, channels);
  return points_of(table, feature_columns(table, settings, channels - 3));
}

/// Detectors are trained on cells that were computed in float, so we compute them so too, as long
/// as float resolves a small part of a cell. On map coordinates it does not.
bool suits_float(const ScanSettings& settings) {
  constexpr double most_cells_from_origin = 16384;
  for (int bound = 0; bound < 6; ++bound) {
    if (std::abs(settings.range[bound]) > most_cells_from_origin * settings.voxel_size[bound % 3])
      return false;
  }
  return true;
}

/// From z, y, x to the model's order. A 2D model keeps z as its first axis.
Index3 in_model_order(const Index3& zyx, const ScanSettings& settings, const ModelData& data) {
  if (!settings.is_xyz.value_or(data.is_xyz)) return zyx;
  return data.axes == 2 ? Index3(zyx[0], zyx[2], zyx[1]) : Index3(zyx[2], zyx[1], zyx[0]);
}

/// Ends each axis where `grid` does, if that is the range's own half cell rounded down.
CappedGrid capped_grid(const ScanSettings& settings, const ModelData& data,
                       const std::optional<Index3>& grid) {
  const std::vector<double>& range = settings.range;
  CappedGrid capped{
      settings.voxel_size, {range.begin(), range.begin() + 3}, {range.begin() + 3, range.end()}};
  if (!grid) return capped;
  const Index3 zyx = in_model_order(*grid, settings, data);  // which is its own inverse
  for (int axis = 0; axis < 3; ++axis) {
    constexpr double float_error = 0.01;  // in cells, where suits_float() holds
    const double end = capped.low[axis] + zyx[2 - axis] * capped.voxel_size[axis];
    const double beyond = (capped.high[axis] - end) / capped.voxel_size[axis];
    if (std::abs(beyond - 0.5) < float_error) capped.high[axis] = end;
  }
  return capped;
}

template <class Real>
CappedMeans<HostDevice> voxels_in(const Points& scan, const CappedGrid& grid) {
  std::vector<Real> places;
  places.reserve(3 * scan.size());
  for (std::size_t p = 0; p < scan.size(); ++p) {
    for (const double place : scan.positions[p])
      places.push_back(static_cast<Real>(scan.is_finite(p) ? place : NAN));
  }
  const Matrix<Real, HostDevice> positions(places.data(), scan.size(), 3);
  return capped_means<HostDevice>(Exec<HostDevice>(), any_positions<HostDevice>(positions), grid);
}

}  // namespace

Index3 grid_of(const ScanSettings& settings, const ModelData& data,
               const std::optional<Index3>& grid) {
  const CappedGrid capped = capped_grid(settings, data, grid);
  Index3 extents;
  for (int axis = 0; axis < 3; ++axis) {
    const double cells = suits_float(settings) ? capped_extent<float>(capped, axis)
                                               : capped_extent<double>(capped, axis);
    extents[2 - axis] = static_cast<std::int32_t>(std::clamp(cells, 1.0, 0x1p30));
  }
  return in_model_order(extents, settings, data);
}

VoxelizedScan voxelize_scan(const std::string& path, const ScanSettings& settings,
                            const ModelData& data, const Index3& grid, ScalarType scalar,
                            const Communicator& ranks) {
  const std::int32_t channels = data.inputs.front().channels;
  const Points scan = read_scan(path, settings, data);
  const auto count = static_cast<std::int32_t>(scan.size());

  std::vector<float> values;
  std::size_t not_finite = 0;
  for (std::size_t p = 0; p < scan.size(); ++p) {
    not_finite += scan.is_finite(p) ? 0 : 1;
    values.insert(values.end(), scan.positions[p].begin(), scan.positions[p].end());
    values.insert(values.end(), scan.features_of(p), scan.features_of(p + 1));
  }
  if (not_finite == scan.size()) fail<FileError>(name, path, " has no finite point");

  CappedGrid capped = capped_grid(settings, data, grid);
  capped.max_voxels = count;
  capped.max_points_per_voxel =
      settings.max_points != 0 ? settings.max_points : (channels == 4 ? 5 : 10);
  const auto voxels =
      suits_float(settings) ? voxels_in<float>(scan, capped) : voxels_in<double>(scan, capped);
  const Exec<HostDevice> exec;
  const auto means =
      remap(exec, make_row_tensor(exec, Matrix<float, HostDevice>(values.data(), count, channels)),
            voxels.to_means);
  const auto& cells = voxels.coordinates;
  for (std::size_t row = 0; row < cells.extent(0); ++row) {
    const Index3 cell =
        in_model_order({cells(row, 1), cells(row, 2), cells(row, 3)}, settings, data);
    for (int axis = 0; axis < 3; ++axis) cells(row, 1 + axis) = cell[axis];
  }
  return {make_voxels(path, share_of(means.features(), FileType::float32, ranks), path,
                      share_of(cells, FileType::int32, ranks), 3, scalar, ranks),
          not_finite};
}

Voxels read_scan_rows(const std::string& path, const ScanSettings& settings, const ModelData& data,
                      ScalarType scalar, const Communicator& ranks) {
  const Points scan = read_scan(path, settings, data);
  const auto count = static_cast<std::int64_t>(scan.size());
  const std::int32_t channels = data.inputs.front().channels;
  const Share rows = even_share(count, ranks);
  Voxels list{{path, FileType::float32, {count, channels}}, {}, rows.count, channels};
  list.features.resize(rows.count * channels * size_of(scalar));
  // Positions go straight to `scalar`, since float would lose those on a map.
  with_scalar(scalar, [&](auto zero) {
    const auto rounded = [](double value) { return static_cast<decltype(zero)>(value); };
    auto* next = reinterpret_cast<decltype(zero)*>(list.features.data());
    for (std::int64_t p = rows.first; p < rows.first + rows.count; ++p) {
      next = std::transform(scan.positions[p].begin(), scan.positions[p].end(), next, rounded);
      next = std::transform(scan.features_of(p), scan.features_of(p + 1), next, rounded);
    }
  });
  return list;
}

}  // namespace lacuna::detail

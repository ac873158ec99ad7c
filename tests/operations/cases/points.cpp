// Between points and voxels. The first input holds the positions of the points.

#include "operations/reference.hpp"

namespace lacuna::test {
namespace {

constexpr int channels = 3;
constexpr std::array<double, 3> voxel_size = {0.25, 0.3, 0.4};
constexpr std::array<double, 3> origin = {-0.1, -0.9, 0.2};

/// In voxels, or nothing for a point outside the bounded axis.
std::optional<std::array<double, 3>> position_of(const Values& point, const Domain& domain) {
  std::array<double, 3> position = {};
  for (int a = 0; a < 3; ++a) position.at(a) = (point[a] - origin.at(a)) / voxel_size.at(a);
  if (position[1] < 0 || position[1] >= domain[1].extent) return std::nullopt;
  const double period = domain[0].extent;
  position[0] -= period * std::floor(position[0] / period);
  return position;
}

Frame::Part voxels_of(const Frame& x, const Domain& domain, Reduction reduction) {
  std::map<Cell, std::vector<Values>> rows;
  for (const Cell& point : x.order(0)) {
    const auto position = position_of(x[0].at(point), domain);
    if (!position) continue;
    Cell cell = {};
    for (int a = 0; a < 3; ++a) cell[a + 1] = static_cast<int>(std::floor(position->at(a)));
    rows[cell].push_back(x[1].at(point));
  }
  Frame::Part voxels{{}, {}, channels, domain};
  for (const auto& [cell, own] : rows) voxels.field[cell] = reduced(own, channels, reduction);
  return voxels;
}

Field read_at_points(const Field& points, const Domain& domain, const Frame::Part& voxels,
                     int stride, Interpolation interpolation) {
  return mapped_rows(points, [&](const Values& point) {
    auto position = position_of(point, domain);
    if (!position) return Values(channels);
    for (double& at : *position) at /= stride;
    return interpolated(voxels, 0, *position, interpolation);
  });
}

}  // namespace

CASES(points) {
  const Domain domain = Case().domain;
  const VoxelGrid grid{voxel_size, origin, domain};
  const Input positions = on_points(3).without_gradient();
  const auto add_reduction = [&](const char* name, Reduction reduction) {
    cases.push_back({"voxelize",
                     name,
                     {positions, on_same_set(channels)},
                     NETWORK(voxelize(exec, x[1], point_cloud(exec, x[0], grid), reduction)),
                     REFERENCE(voxels_of(x, domain, reduction).field)});
  };
  add_reduction("mean", Reduction::mean);
  add_reduction("sum", Reduction::sum);
  add_reduction("max", Reduction::max);
  add_reduction("first", Reduction::first);

  const auto add_reading = [&](const char* name, int stride, Interpolation how) {
    cases.push_back({"devoxelize",
                     name,
                     {positions, on_grid(channels, stride)},
                     NETWORK(devoxelize(exec, x[1], point_cloud(exec, x[0], grid), how)),
                     REFERENCE(read_at_points(x[0], domain, x.parts[1], stride, how))});
  };
  add_reading("nearest", 1, Interpolation::nearest);
  add_reading("nearest on a coarser level", 2, Interpolation::nearest);
  add_reading("trilinear on a coarser level", 2, Interpolation::trilinear);
  add_reading("trilinear_zeros", 1, Interpolation::trilinear_zeros);

  cases.push_back({"",
                   "from points to voxels and back",
                   {positions, on_same_set(channels)},
                   [=](const Instance& exec, const Inputs& x) {
                     const auto cloud = point_cloud(exec, x[0], grid);
                     return devoxelize(exec, voxelize(exec, x[1], cloud), cloud);
                   },
                   REFERENCE(read_at_points(x[0], domain, voxels_of(x, domain, Reduction::mean), 1,
                                            Interpolation::nearest))});
}

}  // namespace lacuna::test

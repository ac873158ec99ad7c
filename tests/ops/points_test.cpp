#include "support/fields.hpp"
#include "support/guarded.hpp"

namespace lacuna::test {
namespace {

PointCloud<> cloud_of(const Values& positions, const VoxelGrid& grid,
                      const std::vector<int>& batches = {}) {
  return {Instance(), upload<Matrix<double>>(positions, positions.size() / 3, 3), grid,
          upload<Vector<std::int32_t>>(batches, batches.size())};
}

}  // namespace

FOR_EACH_TYPE("points at survey coordinates are reduced to voxels and read back") {
  const Instance exec;
  constexpr int points = 600;
  const VoxelGrid grid{{0.25, 0.5, 0.125}, {636'000.5, 8'490'000.25, 400}, {}, 2};
  std::mt19937 random(1);
  const Values offsets = draw<double>(random, 3 * points);
  Values positions;
  std::vector<int> batches;
  Cells cells(points);
  for (int p = 0; p < points; ++p) {
    batches.push_back(cells[p][0] = p % 2);
    for (int a = 0; a < 3; ++a) {
      const double in_cells = std::round(2048 * offsets[3 * p + a]) / 1024;
      positions.push_back(grid.origin[a] + grid.voxel_size[a] * in_cells);
      cells[p][a + 1] = static_cast<int>(std::floor(in_cells));
    }
  }
  const PointCloud<> cloud = cloud_of(positions, grid, batches);
  const auto features = padded_like<TestType>(2, cloud.points(), 1);
  const Values values = values_of(features);
  Field first;
  Field sum;
  Field max;
  std::map<Cell, int> counts;
  Cells order;
  for (int p = 0; p < points; ++p) {
    if (counts[cells[p]]++ == 0) {
      order.push_back(cells[p]);
      first[cells[p]] = max[cells[p]] = {values[p]};
      sum[cells[p]] = {0};
    }
    sum[cells[p]][0] += values[p];
    max[cells[p]][0] = std::max(max[cells[p]][0], values[p]);
  }
  Field mean = sum;
  for (auto& [cell, row] : mean) row[0] /= counts[cell];
  CHECK(cells_of(cloud.voxels()) == order);
  check_field(voxelize(exec, features, cloud), mean);
  check_field(voxelize(exec, features, cloud, Reduction::sum), sum, 16);
  CHECK(field_of(voxelize(exec, features, cloud, Reduction::first)) == first);
  const auto voxels = voxelize(exec, features, cloud, Reduction::max);
  CHECK(field_of(voxels) == max);

  Values expected;
  for (const Cell& cell : cells) expected.push_back(max.at(cell)[0]);
  CHECK(values_of(devoxelize(exec, voxels, cloud)) == expected);
  CHECK(values_of(devoxelize(exec, reindex(exec, voxels, make_set(order, {{}, 2})), cloud)) ==
        expected);
}

TEST_CASE("trilinear reading gives back a linear field on any level") {
  const Instance exec;
  Cells cells;
  Values values;
  for (int i = 0; i < 512; ++i) {
    cells.push_back({0, i / 64 - 4, i / 8 % 8 - 4, i % 8 - 4});
    values.push_back(1 * (cells[i][1] + 0.5) + 2 * (cells[i][2] + 0.5) - 3 * (cells[i][3] + 0.5));
  }
  std::mt19937 random(1);
  const Values positions = draw<double>(random, 300);
  const PointCloud<> cloud = cloud_of(positions, {{0.5, 0.5, 0.5}});
  Field expected;
  for (int p = 0; p < 100; ++p) {
    expected[{0, p, 0, 0}] = {
        2 * (positions[3 * p] + 2 * positions[3 * p + 1] - 3 * positions[3 * p + 2])};
  }
  const auto fine = make_tensor<double>(cells, values);
  check_field(devoxelize(exec, fine, cloud, Interpolation::trilinear), expected, 100);
  check_field(devoxelize(exec, downsample(exec, fine, 2), cloud, Interpolation::trilinear_zeros),
              expected, 100);
}

TEST_CASE("points outside the grid or not finite belong to no voxel") {
  const Instance exec;
  const VoxelGrid grid{{1, 1, 1}, {}, {Axis::bounded(2), Axis::periodic(4), Axis::unbounded()}};
  const PointCloud<> cloud = cloud_of(
      {0.5, -0.5, -7.5, 2, 0, 0, 0, NAN, 0, 0, 0, HUGE_VAL, 0, 7.5, -8, -1e300, 0, 1e300}, grid);
  CHECK(cells_of(cloud.voxels()) == Cells{{0, 0, 3, -8}});
  CHECK(download<int>(cloud.voxel_of_point()) == std::vector{0, -1, -1, -1, 0, -1});
  const auto features =
      make_row_tensor(exec, upload<Matrix<float>>(Values{1, NAN, NAN, NAN, 3, NAN}, 6, 1));
  const auto voxels = voxelize(exec, features, cloud);
  for (const auto interpolation : {Interpolation::nearest, Interpolation::trilinear}) {
    CHECK(values_of(devoxelize(exec, voxels, cloud, interpolation)) == Values{2, 0, 0, 0, 2, 0});
  }
  CHECK(cloud_of({}, grid).voxels().rows(exec) == 0);
}

TEST_CASE("a point cloud names what it cannot take") {
  CHECK_FAILS(InvalidArgument, "point 1 overflows int32",
              cloud_of({0, 0, 0, 0, 8.5e6, 0}, {{1e-3, 1e-3, 1e-3}}));
  CHECK_FAILS(InvalidArgument, "point 0 has batch index -2", cloud_of({0, 0, 0}, {}, {-2}));
  CHECK_FAILS(InvalidArgument, "got 2 batch indices", cloud_of({0, 0, 0}, {}, {0, 0}));
  CHECK_FAILS(InvalidArgument, "voxel size 0", cloud_of({0, 0, 0}, {{1, 0, 1}}));
  CHECK_FAILS(InvalidArgument, "2 columns",
              PointCloud<>(Instance(), Matrix<float>("points", 3, 2), {}));
}

TEST_CASE("capped voxels keep the first voxels and their first points") {
  const Instance exec;
  const auto points = upload<Matrix<float>>(
      Values{1.5, 0.5, 9, 0, 0.5, 1.5, 1.25, 0.25, 0.5, 0.5, 1.75, 0.75, 0.25, 1.25}, 7, 2);
  const auto capped = capped_voxels(exec, points, {{1, 1}, {0, 0}, {2, 2}, 2, 2});
  CHECK(download<int>(capped.coordinates) == std::vector{0, 0, 1, 0, 1, 0});
  CHECK(download<int>(capped.voxel_of_point) == std::vector{0, -1, 1, 0, -1, 0, 1});
  CHECK(download<int>(capped.point_counts) == std::vector{2, 2});
  const auto features = make_row_tensor(exec, points);
  CHECK(values_of(remap(exec, features, capped.to_slots)) ==
        Values{1.5, 0.5, 1.25, 0.25, 0.5, 1.5, 0.25, 1.25});
  CHECK(values_of(remap(exec, features, capped.to_means)) == Values{1.375, 0.375, 0.375, 1.375});
  const auto roomy = capped_voxels(exec, points, {{1, 1}, {0, 0}, {2, 2}, 2, 5});
  CHECK(values_of(remap_max(exec, remap(exec, scale(exec, features, -1), roomy.to_slots),
                            roomy.from_slots)) == Values{-1.25, -0.25, -0.25, -1.25});
  CHECK_FAILS(InvalidArgument, "no neighbours", max_pool(exec, features, Geometry::submanifold(3)));
  CHECK(same_coords(top_k(exec, features, channel_range(exec, features, 0, 1), 2).coords(),
                    row_list(exec, 2)));
  CHECK_FAILS(InvalidArgument, "axis 1 has -2 cells",
              capped_voxels(exec, points, {{1, 1}, {0, 2}, {2, 0}, 2, 2}));
}

}  // namespace lacuna::test

#include "support/catch.hpp"
#include "support/files.hpp"
#include "support/hdf5_values.hpp"
#include "support/tensors.hpp"

namespace lacuna::test {

TEST_CASE("voxels are exported as boxes with their fields") {
  const Instance exec;
  const Scratch directory;
  const std::string path = directory.path("fields.vtkhdf");
  const auto x = make_tensor<half>({{1, -1, 0, 2}}, {0.5, 3}, {{}, 2, {2, 1, 1}}, 2);
  write_vtk<half>(exec, path, {{"pair", x}, {"second", channel_range(exec, x, 1, 1)}},
                  {{0.5, 1, 2}, {10, 0, 0}});
  CHECK(dataset(path, "VTKHDF/Points") ==
        Values{9, 0, 4, 10, 0, 4, 9, 1, 4, 10, 1, 4, 9, 0, 6, 10, 0, 6, 9, 1, 6, 10, 1, 6});
  CHECK(dataset(path, "VTKHDF/Connectivity") == Values{0, 1, 2, 3, 4, 5, 6, 7});
  CHECK(dataset(path, "VTKHDF/Offsets") == Values{0, 8});
  CHECK(dataset(path, "VTKHDF/Types") == Values{11});
  CHECK(dataset(path, "VTKHDF/CellData/pair") == Values{0.5, 3});
  CHECK(dataset(path, "VTKHDF/CellData/second") == Values{3});
  CHECK(dataset(path, "VTKHDF/CellData/batch") == Values{1});

  const std::string other = directory.path("other.vtkhdf");
  CHECK_FAILS(InvalidArgument, "no fields", write_vtk<half>(exec, other, {}));
  CHECK_FAILS(InvalidArgument, "'a/b'", write_vtk<half>(exec, other, {{"a/b", x}}));
  CHECK_FAILS(InvalidArgument, "'batch'", write_vtk<half>(exec, other, {{"batch", x}}));
  CHECK_FAILS(InvalidArgument, "voxel size 0",
              write_vtk<half>(exec, other, {{"a", x}}, {{0, 1, 1}}));
  CHECK_FAILS(InvalidArgument, "different sets",
              write_vtk<half>(exec, other, {{"a", x}, {"b", make_tensor<half>({}, {})}}));
  CHECK(directory.file_count() == 1);
}

TEST_CASE("refined voxels are exported within the voxel that they came from") {
  const Scratch directory;
  const std::string path = directory.path("fine.vtkhdf");
  const auto fine = upsample(Instance(), make_tensor({{0, 3, 5, 7}}, {1}), {2, 1, 1});
  write_vtk<float>(Instance(), path, {{"fine", fine}}, {{1, 1, 1}, {0, 0, 0}, true});
  CHECK(dataset(path, "VTKHDF/Points") == Values{3.25, 5.5, 7.5, 3.75, 5.5, 7.5});
}

TEST_CASE("exported voxels of one sample share their corners") {
  const Scratch directory;
  const std::string path = directory.path("block.vtkhdf");
  constexpr std::int32_t last = std::numeric_limits<std::int32_t>::max();
  // A block of 3 x 2 x 2, one of its cells again in another sample, and both ends of an axis.
  Cells cells = {{1, 0, 0, 0}, {0, last, 0, 0}, {0, -last - 1, 0, 0}};
  for (int i = 0; i < 12; ++i) cells.push_back({0, i % 3 - 1, i / 3 % 2, i / 6});
  write_vtk<float>(Instance(), path, {{"a", make_tensor(cells, Values(cells.size()), {{}, 2})}});

  const Values points = dataset(path, "VTKHDF/Points");
  const Values connectivity = dataset(path, "VTKHDF/Connectivity");
  CHECK(dataset(path, "VTKHDF/NumberOfPoints") == Values{4 * 3 * 3 + 3 * 8});
  CHECK(points.size() == 3 * (4 * 3 * 3 + 3 * 8));
  REQUIRE(connectivity.size() == 8 * cells.size());
  Values found;
  Values expected;
  for (std::size_t i = 0; i < connectivity.size(); ++i) {
    for (int axis = 0; axis < 3; ++axis) {
      found.push_back(points.at(3 * static_cast<std::size_t>(connectivity[i]) + axis));
      expected.push_back(cells[i / 8][1 + axis] + static_cast<double>(i >> axis & 1));
    }
  }
  CHECK(found == expected);
}

}  // namespace lacuna::test

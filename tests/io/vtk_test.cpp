#include <lacuna/io/vtk_series.hpp>

#include "support/catch.hpp"
#include "support/files.hpp"
#include "support/full_disk.hpp"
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

TEST_CASE("levels are exported as boxes that fill the coarse cells and never overlap") {
  const Instance exec;
  const Scratch directory;
  const std::string path = directory.path("levels.vtkhdf");
  // Along x: [-6, 0) is a third covered, [0, 6) wholly and [6, 12) not at all. [2, 4) is half
  // covered.
  const auto coarse = make_tensor(on_x({-1, 0, 1}), {10, 11, 12}, {{}, 1, {6, 1, 1}});
  const auto middle = make_tensor(on_x({2, -2, 1, 0}), {20, 21, 22, 23}, {{}, 1, {2, 1, 1}});
  const auto fine = make_tensor(on_x({3}), {30});
  write_vtk_levels<float>(exec, path, {{"u", {coarse, middle, fine}}});
  const Values points = dataset(path, "VTKHDF/Points");
  const Values connectivity = dataset(path, "VTKHDF/Connectivity");
  Values ends;
  for (std::size_t i = 0; i < connectivity.size(); i += i % 8 == 0 ? 7 : 1)
    ends.push_back(points.at(3 * static_cast<std::size_t>(connectivity[i])));
  CHECK(ends == Values{-6, -4, -2, 0, 6, 12, 4, 6, -4, -2, 2, 3, 0, 2, 3, 4});
  CHECK(dataset(path, "VTKHDF/CellData/u") == Values{10, 10, 12, 20, 21, 22, 23, 30});
  CHECK(dataset(path, "VTKHDF/CellData/level") == Values{0, 0, 0, 1, 1, 1, 1, 2});
  CHECK(points.size() == 3 * 4 * 9);  // levels share their corners too

  const auto write = [&](const std::map<std::string, VtkLevels<float>>& fields) {
    write_vtk_levels(exec, path, fields);
  };
  CHECK_FAILS(InvalidArgument, "write_vtk_levels: got the strides", write({{"u", {fine, middle}}}));
  CHECK_FAILS(InvalidArgument, "no active coarse cell",
              write({{"u", {middle, make_tensor(on_x({9}), {0})}}}));
  CHECK_FAILS(InvalidArgument, "numbers of levels", write({{"a", {middle, fine}}, {"b", middle}}));
  CHECK_FAILS(InvalidArgument, "different sets", write({{"a", fine}, {"b", middle}}));
  CHECK_FAILS(InvalidArgument, "differ in their channels",
              write({{"a", {middle, channel_range(exec, fine, 0, 2)}}}));
  CHECK_FAILS(InvalidArgument, "not 'level'", write({{"level", fine}}));
}

TEST_CASE("a series grows by steps, and loses none to a failure or a restart") {
  const Instance exec;
  const Scratch directory;
  const std::string path = directory.path("100%.vtkhdf");
  const auto append = [&](double time, const std::vector<std::int32_t>& xs) {
    append_vtk_series<float>(exec, path, time,
                             {{"u", make_tensor(on_x(xs), Values(xs.begin(), xs.end()))}});
  };
  const auto steps = [&] {
    return std::distance(std::filesystem::directory_iterator(directory.path("100%.steps")), {});
  };
  rewind_vtk_series(path, 0);
  append(0.5, {1, 2});
  append(1, {});
  append(2, {7});
  CHECK(dataset(path, "VTKHDF/Steps/Values") == Values{0.5, 1, 2});
  CHECK(dataset(path, "VTKHDF/Steps/PointOffsets") == Values{0, 12, 12});
  CHECK(dataset(path, "VTKHDF/Steps/CellDataOffsets/u") == Values{0, 2, 2});
  CHECK(dataset(path, "VTKHDF/Offsets") == Values{0, 8, 16, 0, 0, 8});
  CHECK(dataset(path, "VTKHDF/CellData/u") == Values{1, 2, 7});

  const std::string index = read_bytes(path);
  const std::size_t step_bytes = read_bytes(directory.path("100%.steps/000002.vtkhdf")).size();
  CHECK_FAILS(InvalidArgument, "expected one after 2", append(2, {8}));
  CHECK_FAILS(InvalidArgument, "finite", append(NAN, {8}));
  CHECK_FAILS(InvalidArgument, "'u' (1 x 64 bits), expected",
              append_vtk_series<double>(exec, path, 3, {{"u", make_tensor<double>({}, {})}}));
  CHECK_FAILS(FileError, "000003.vtkhdf", (FullDisk(step_bytes / 2), append(3, {8})));
  CHECK_FAILS(FileError, "cannot write " + path, (FullDisk(step_bytes), append(3, {8})));
  CHECK((read_bytes(path) == index && steps() == 3 && directory.file_count() == 2));

  const std::string copy = directory.write("copy.vtkhdf", index);
  rewind_vtk_series(path, 2);
  append(1.5, {9});
  CHECK(dataset(path, "VTKHDF/CellData/u") == Values{1, 2, 9});
  rewind_vtk_series(path, 0);
  append(0, {4});
  CHECK(dataset(path, "VTKHDF/CellData/u") == Values{4});
  CHECK(dataset(copy, "VTKHDF/CellData/u") == Values{1, 2, 7});

  // Step 63 completes a group with an index of its own, which a restart then cuts into.
  Values expected = {4};
  for (int step = 1; step < 66; ++step)
    append(step, {static_cast<int>(expected.emplace_back(step))});
  CHECK(dataset(path, "VTKHDF/CellData/u") == expected);
  rewind_vtk_series(path, 62);
  expected.resize(62);
  for (int step = 62; step < 65; ++step)
    append(step, {static_cast<int>(expected.emplace_back(-step))});
  CHECK(dataset(path, "VTKHDF/CellData/u") == expected);

  write_vtk<float>(exec, path, {{"u", make_tensor(on_x({0}), {5})}});
  CHECK_FAILS(FileError, "as a time series", append(9, {8}));
  CHECK_FAILS(FileError, "as a time series", rewind_vtk_series(path, 0));
  CHECK(dataset(path, "VTKHDF/CellData/u") == Values{5});
}

}  // namespace lacuna::test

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

}  // namespace lacuna::test

#include <lacuna/core/error.hpp>
#include <lacuna/io/point_file.hpp>

#include "support/catch.hpp"
#include "support/files.hpp"

#include <hdf5.h>

#include <functional>
#include <utility>

namespace lacuna::test {
namespace {

using Values = std::vector<double>;
const Values cloud = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};

/// Without values, nothing is written to the dataset.
void add(hid_t file, const char* path, const std::vector<hsize_t>& shape, const Values& values,
         hid_t stored = H5T_IEEE_F32LE, bool is_compressed = false,
         hid_t given = H5T_NATIVE_DOUBLE) {
  const int rank = static_cast<int>(shape.size());
  const hid_t space = H5Screate_simple(rank, shape.data(), nullptr);
  const hid_t links = H5Pcreate(H5P_LINK_CREATE);
  const hid_t layout = H5Pcreate(H5P_DATASET_CREATE);
  H5Pset_create_intermediate_group(links, 1);
  if (is_compressed) {
    H5Pset_chunk(layout, rank, shape.data());
    H5Pset_deflate(layout, 6);
  }
  const hid_t dataset = H5Dcreate2(file, path, stored, space, links, layout, H5P_DEFAULT);
  REQUIRE(dataset >= 0);
  if (!values.empty()) H5Dwrite(dataset, given, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data());
  for (const hid_t id : {dataset, layout, links, space}) H5Idec_ref(id);
}

PointFile read_back(const std::function<void(hid_t)>& fill, const PointFileOptions& options = {}) {
  const Scratch directory;
  const hid_t file =
      H5Fcreate(directory.path("a.h5").c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
  fill(file);
  H5Fclose(file);
  return read_points(directory.path("a.h5"), options);
}

}  // namespace

TEST_CASE("points in HDF5 are an array, with the datasets beside it as columns") {
  const PointFile file = read_back([](hid_t file) {
    add(file, "scan/normals", {4, 3}, Values(12, 0.5));
    add(file, "scan/Points", {4, 3}, cloud, H5T_IEEE_F64BE, true);
    add(file, "scan/label", {4}, {7, 8, 9, 16777217}, H5T_STD_I64LE);
    add(file, "scan/other", {5}, Values(5));
    H5Lcreate_external("elsewhere.h5", "/", file, "away", H5P_DEFAULT, H5P_DEFAULT);
  });
  CHECK(file.positions() == cloud);
  CHECK(file.column_names() ==
        std::vector<std::string>{"x", "y", "z", "label", "normals_0", "normals_1", "normals_2"});
  CHECK(file.column("label") == Values{7, 8, 9, 16777217});
  CHECK(read_back([](hid_t file) { add(file, "image", {2, 2, 3}, cloud); }).positions() == cloud);
}

TEST_CASE("points in HDF5 may be three datasets, records, or transposed") {
  const auto separate = [](hid_t file) {
    add(file, "a/b/X", {4}, {1, 4, 7, 10});
    add(file, "a/b/Y", {4}, {2, 5, 8, 11}, H5T_STD_U8LE);
    add(file, "a/b/Z", {4}, {3, 6, 9, 12});
  };
  CHECK(read_back(separate).positions() == cloud);
  const auto records = [](hid_t file) {
    const hid_t type = H5Tcreate(H5T_COMPOUND, 24);
    for (int i = 0; i < 3; ++i)
      H5Tinsert(type, std::array{"z", "y", "x"}[i], 16 - 8 * i, H5T_NATIVE_DOUBLE);
    add(file, "table", {4}, cloud, type, false, type);
    H5Tclose(type);
  };
  CHECK(read_back(records).positions() == cloud);
  PointFileOptions transposed;
  transposed.transpose = true;
  const auto by_axis = [](hid_t file) {
    add(file, "p", {3, 4}, {1, 4, 7, 10, 2, 5, 8, 11, 3, 6, 9, 12});
  };
  CHECK(read_back(by_axis, transposed).positions() == cloud);
}

TEST_CASE("a dataset beside the points that was never written holds its fill value") {
  const PointFile file = read_back([](hid_t file) {
    add(file, "points", {4, 3}, cloud);
    add(file, "label", {4}, {}, H5T_STD_I32LE);
    const hsize_t rows = 4;
    const hsize_t first_half = 2;
    const hsize_t start = 0;
    const double fill = -1;
    const hid_t layout = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_chunk(layout, 1, &first_half);
    H5Pset_fill_value(layout, H5T_NATIVE_DOUBLE, &fill);
    const hid_t space = H5Screate_simple(1, &rows, nullptr);
    const hid_t half =
        H5Dcreate2(file, "half", H5T_IEEE_F32LE, space, H5P_DEFAULT, layout, H5P_DEFAULT);
    H5Sselect_hyperslab(space, H5S_SELECT_SET, &start, nullptr, &first_half, nullptr);
    H5Dwrite(half, H5T_NATIVE_DOUBLE, space, space, H5P_DEFAULT, cloud.data());
    for (const hid_t id : {half, space, layout}) H5Idec_ref(id);
  });
  CHECK(file.positions() == cloud);
  CHECK(file.column("label") == Values(4, 0));
  CHECK(file.column("half") == Values{1, 2, -1, -1});
}

TEST_CASE("a pandas frame in HDF5 keeps the names of its columns") {
  const PointFile file = read_back([](hid_t file) {
    add(file, "frame/block0_values", {3, 4}, cloud);
    add(file, "frame/block1_values", {3, 1}, {7, 8, 9}, H5T_STD_I64LE);
    const hid_t text = H5Tcopy(H5T_C_S1);
    H5Tset_size(text, sizeof(double));
    const auto padded = [](std::initializer_list<std::string_view> names) {
      Values slots(names.size());
      auto* slot = reinterpret_cast<char*>(slots.data());
      for (const auto name : names) name.copy(std::exchange(slot, slot + 8), 8);
      return slots;
    };
    add(file, "frame/block0_items", {4}, padded({"range_mm", "z", "y", "x"}), text, false, text);
    add(file, "frame/block1_items", {1}, padded({"label"}), text, false, text);
    H5Tclose(text);
  });
  CHECK(file.positions() == Values{4, 3, 2, 8, 7, 6, 12, 11, 10});
  CHECK(file.column("range_mm") == Values{1, 5, 9});
  CHECK(file.column("label") == Values{7, 8, 9});
}

TEST_CASE("an HDF5 file that is ambiguous or hollow is refused") {
  const auto two = [](hid_t file) {
    add(file, "first", {4, 3}, Values(12));
    add(file, "more/second", {4, 3}, cloud);
    H5Lcreate_soft("/first", file, "link", H5P_DEFAULT, H5P_DEFAULT);
  };
  CHECK_THROWS_WITH(read_back(two), mentions("--dataset: '/first', '/more/second'"));
  PointFileOptions options;
  options.dataset = "more/second";
  CHECK(read_back(two, options).positions() == cloud);
  for (const char* const place : {"third", "link", "more", "first/x"}) {
    options.dataset = place;
    CHECK_THROWS_WITH(read_back(two, options), mentions(place));
  }
  CHECK_THROWS_WITH(read_back([](hid_t file) {
                      add(file, "p", {1000000000, 3}, {});
                    }),
                    mentions("does not hold all the values"));
  const auto loop = [](hid_t file) {
    for (const char* const name : {"a", "b"})
      H5Lcreate_hard(file, "/", file, name, H5P_DEFAULT, H5P_DEFAULT);
  };
  CHECK_THROWS_WITH(read_back(loop), mentions("10000 objects"));
}

}  // namespace lacuna::test

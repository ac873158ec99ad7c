#include "golden/golden.hpp"
#include "support/files.hpp"

namespace lacuna::test::golden {
namespace {

struct Voxel {
  Values cell;
  std::vector<Values> points;  ///< with the padding
  int count;
};

void check_voxelize(const Entry& test) {
  const Instance exec;
  const nn::Array stored = (test / "points").array();
  const std::size_t columns = stored.shape().at(1);
  const auto points = upload<Matrix<float>>(stored.values<float>(), stored.shape()[0], columns);
  const Values range = test.numbers("range");
  const std::size_t axes = range.size() / 2;
  const int slots = test.integer("max_points_per_voxel");
  const auto capped = capped_voxels(exec, points,
                                    {test.numbers("voxel_size"),
                                     {range.data(), range.data() + axes},
                                     {range.data() + axes, range.data() + 2 * axes},
                                     test.integer("max_voxels"),
                                     slots});

  const Values coordinates = download(capped.coordinates);
  const Values filled = values_of(remap(exec, make_row_tensor(exec, points), capped.to_slots));
  std::vector<Voxel> voxels;
  for (const int count : download<int>(capped.point_counts)) {
    const double* const cell = &coordinates.at(voxels.size() * (axes + 1) + 1);
    const double* point = &filled.at(voxels.size() * slots * columns);
    Voxel& voxel = voxels.emplace_back(Voxel{{cell, cell + axes}, {}, count});
    for (int slot = 0; slot < slots; ++slot, point += columns)
      voxel.points.emplace_back(point, point + columns);
  }
  const Entry expected = test / "expected";
  if (test.integer("ordered") != 0) {
    check_against(expected / "point_to_voxel", download(capped.voxel_of_point));
  } else {
    std::sort(voxels.begin(), voxels.end(),
              [](const Voxel& a, const Voxel& b) { return a.cell < b.cell; });
    for (Voxel& voxel : voxels) std::sort(voxel.points.begin(), voxel.points.begin() + voxel.count);
  }
  Values cells;
  Values counts;
  Values contents;
  for (const Voxel& voxel : voxels) {
    cells.insert(cells.end(), voxel.cell.begin(), voxel.cell.end());
    counts.push_back(voxel.count);
    for (const Values& point : voxel.points)
      contents.insert(contents.end(), point.begin(), point.end());
  }
  check_against(expected / "coords", cells);
  check_against(expected / "num_points", counts);
  if ((expected / "voxels").exists()) check_against(expected / "voxels", contents);
}

void check_to_dense(const Entry& test) {
  const auto x = tensor_in<float>(test / "input");
  check_against(test / "expected" / "dense_channels_first", download(to_dense(Instance(), x)));
  const Entry last = test / "expected" / "dense_channels_last";
  if (last.exists()) check_against(last, download(to_dense(Instance(), x, Channels::last)));
}

void check_from_dense(const Entry& test) {
  const nn::Array stored = (test / "dense_channels_last").array();
  const nn::Shape& shape = stored.shape();
  const Index3 extents = as_three_axes({shape.begin() + 1, shape.end() - 1}, 1);
  const auto dense = upload<Dense<float>>(stored.values<float>(), shape.front(), extents[0],
                                          extents[1], extents[2], shape.back());
  check_sparse(test / "expected", from_dense(Instance(), dense, Channels::last));
}

}  // namespace

TEST_CASE("every case of every golden file gives spconv's result") {
  const auto folder = public_data("golden");
  if (!folder) return;
  const std::map<std::string, void (*)(const Entry&)> checks = {{"graph", check_graph},
                                                                {"voxelize", check_voxelize},
                                                                {"to_dense", check_to_dense},
                                                                {"from_dense", check_from_dense}};
  const hdf5::Session session;
  int cases = 0;
  for (const auto& item : std::filesystem::directory_iterator(*folder)) {
    if (H5Fis_hdf5(item.path().c_str()) <= 0 && item.path().extension() != ".h5") continue;
    const hdf5::Handle file(H5Fopen(item.path().c_str(), H5F_ACC_RDONLY, H5P_DEFAULT));
    for (const std::string& name : hdf5::members(file)) {
      ++cases;
      DYNAMIC_SECTION(item.path().filename().string() << ": " << name) {
        const Entry test(file, "/" + name);
        checks.at(test.text("kind"))(test);
      }
    }
  }
  CHECK(cases > 0);
}

}  // namespace lacuna::test::golden

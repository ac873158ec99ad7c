// Stride tags: levels finer than the input's, and the ratio between two sets.

#include "support/catch.hpp"
#include "support/files.hpp"
#include "support/tensors.hpp"

#include <cmath>
#include <random>

namespace lacuna::test {
namespace {

SparseTensor<float> at_stride(Index3 stride, Index3 refinement = 1) {
  SetOptions options;
  options.stride = stride;
  options.refinement = refinement;
  return make_tensor(on_x({0, 1, 2}), {1, 2, 4}, options);
}

}  // namespace

TEST_CASE("stride tags are fractions in lowest terms") {
  const Instance exec;
  const auto x = at_stride({6, 1, 4}, {4, 1, 2});
  CHECK(x.coords().stride() == Index3(3, 1, 2));
  CHECK(x.coords().refinement() == Index3(2, 1, 1));
  const auto fine = upsample(exec, x, {3, 2, 4});
  CHECK(fine.coords().stride() == 1);
  CHECK(fine.coords().refinement() == 2);
  CHECK(to_host(exec, fine).coords().refinement() == 2);
  CHECK(crop(exec, fine, 0, 2).coords().refinement() == 2);
  const auto coarse = downsample(exec, fine, {2, 3, 8});
  CHECK(coarse.coords().stride() == Index3(1, 3, 4));
  CHECK(coarse.coords().refinement() == Index3(1, 2, 1));
  CHECK_FAILS(InvalidArgument, "refinement 0", at_stride(1, 0));
  CHECK_FAILS(InvalidArgument, "stride tag", upsample(exec, at_stride(1, 1 << 30), 2));
}

TEST_CASE("points read a refined set at their own places") {
  const Instance exec;
  constexpr int points = 1000;
  constexpr double size = 0.25;
  const Index3 factor(2, 3, 4);
  const Index3 coarsening = GENERATE(Index3(1), Index3(3, 2, 1));
  std::mt19937 engine(1);
  Values positions(std::size_t{3} * points);
  for (double& position : positions) position = std::uniform_real_distribution(-3.0, 3.0)(engine);
  const PointCloud<> cloud(exec, upload<Matrix<double>>(positions, points, 3),
                           {{size, size, size}});
  const auto at_points = make_row_tensor(exec, upload<Matrix<double>>(positions, points, 3));
  const auto voxels = voxelize(exec, at_points, cloud, Reduction::mean);
  CHECK(
      values_of(devoxelize(exec, upsample(exec, voxels, factor), cloud, Interpolation::nearest)) ==
      values_of(devoxelize(exec, voxels, cloud, Interpolation::nearest)));

  // Each cell holds its own centre, and has all its neighbours. That field is linear.
  const auto fine = downsample(exec, upsample(exec, voxels, factor), coarsening).coords();
  const auto set = output_coords(exec, fine, Geometry::strided(3, 1, 1));
  Values centres;
  for (const Cell& cell : cells_of(set)) {
    for (int axis = 0; axis < 3; ++axis)
      centres.push_back((cell[axis + 1] + 0.5) * size * coarsening[axis] / factor[axis]);
  }
  const SparseTensor<double> field(set, upload<Matrix<double>>(centres, set.capacity(), 3));
  const Values read = values_of(devoxelize(exec, field, cloud, Interpolation::trilinear));
  double error = 0;
  for (std::size_t i = 0; i < read.size(); ++i)
    error = std::max(error, std::abs(read[i] - positions[i]));
  CHECK(error < 1e-13);
}

TEST_CASE("sets are joined only on one level") {
  const Instance exec;
  const auto x = at_stride(1);
  const auto fine = upsample(exec, x, 2);
  CHECK(values_of(add(exec, x, downsample(exec, fine, 2))) == Values{2, 4, 8});
  const std::string both = "strides (1, 1, 1) and (1/2, 1/2, 1/2)";
  CHECK_FAILS(InvalidArgument, both, add(exec, x, fine));
  CHECK_FAILS(InvalidArgument, both, concatenate(exec, x, fine));
  CHECK_FAILS(InvalidArgument, both, reindex(exec, x, fine.coords()));
  CHECK_FAILS(InvalidArgument, "stride (1/2", collate<float, DefaultDevice>(exec, {x, fine}));
}

TEST_CASE("every operation onto a target checks the ratio of the levels") {
  const Instance exec;
  const auto coarse = at_stride(2);
  const auto fine = at_stride(1);
  const auto weights = unit_weights(3);
  const Geometry same = Geometry::submanifold(3);
  const Geometry down = Geometry::strided(3, 2, 1);
  CHECK(values_of(upsample(exec, coarse, 2, fine.coords())) == Values{1, 1, 2});
  CHECK(values_of(convolve(exec, fine, weights, down, coarse.coords())) == Values{3, 6, 0});

  CHECK_FAILS(InvalidArgument, "stride (1, 1, 1), expected (1/2, 1/2, 1/2)",
              upsample(exec, coarse, 4, fine.coords()));
  const std::string wrong = "got a target of stride";
  CHECK_FAILS(InvalidArgument, wrong, convolve(exec, fine, weights, same, coarse.coords()));
  CHECK_FAILS(InvalidArgument, wrong, convolve(exec, fine, weights, down, fine.coords()));
  CHECK_FAILS(InvalidArgument, wrong, convolve_into(exec, coarse, weights, same, fine));
  CHECK_FAILS(InvalidArgument, wrong, unpool(exec, fine, down, coarse.coords()));
  CHECK_FAILS(InvalidArgument, wrong, surround(exec, fine, same, coarse.coords(), 1));
  CHECK_FAILS(InvalidArgument, wrong, KernelMap(exec, fine.coords(), same, coarse.coords()));
  CHECK_FAILS(InvalidArgument, wrong, convolve_weight_gradient(exec, fine, coarse, same));
  CHECK_FAILS(InvalidArgument, wrong,
              convolve_input_gradient(exec, coarse, weights, same, fine.coords()));
}

#if defined(LACUNA_ENABLE_HDF5)
TEST_CASE("a checkpoint keeps a refined level") {
  Checkpoint checkpoint;
  checkpoint.tensors["x"] = tensor_state(Instance(), at_stride({3, 1, 1}, {2, 1, 4}));
  const Scratch folder;
  write_checkpoint(folder.path("x.h5"), checkpoint);
  const auto x = restore_tensor<float>(Instance(), read_checkpoint(folder.path("x.h5")), "x");
  CHECK(x.coords().stride() == Index3(3, 1, 1));
  CHECK(x.coords().refinement() == Index3(2, 1, 4));
}
#endif

}  // namespace lacuna::test

// Central differences in float64, for what the cases in tests/operations do not reach.

#include "support/conv_case.hpp"
#include "support/differences.hpp"
#include "support/fields.hpp"
#include "support/guarded.hpp"

namespace lacuna::test {
namespace {

Tensor parameter(std::uint32_t seed, int rows, int columns) {
  return padded_like<double>(seed, row_list(Instance(), rows), columns);
}

Tensor features(std::uint32_t seed, int channels) {
  return padded_tensor<double>(seed, 60, channels, {Domain::bounded(4), 2});
}

}  // namespace

TEST_CASE("convolution has right first and second derivatives on random geometries") {
  const Instance exec;
  for (std::uint32_t seed = 0; seed < 24; ++seed) {
    CAPTURE(seed);
    const ConvCase test = random_case(seed);
    const Geometry geometry = geometry_of(test);
    const int groups = 1 + static_cast<int>(seed % 3 / 2);
    const auto input = make_set(test.cells, options_of(test, false));
    const auto target = test.output == ConvCase::Output::target
                            ? make_set(test.target, options_of(test, true))
                            : output_coords(exec, input, geometry);
    if (target.rows(exec) == 0) continue;
    // Small enough for the differences to keep their digits.
    const Tensor weights = scale(exec, parameter(2, 2 * geometry.taps(), 4 / groups), 0.2);
    check_twice({padded_like<double>(1, input, 4), weights, parameter(3, 1, 2),
                 padded_like<double>(4, target, 2)},
                [&](const Inputs& x) {
                  RecordedConvOptions<double> options;
                  options.groups = groups;
                  options.algorithm =
                      seed % 5 == 0 ? Algorithm::on_the_fly : Algorithm::precomputed;
                  options.bias = x[2];
                  options.residual = x[3];
                  options.activation = {static_cast<Activation::Kind>(seed % 7), 0.25};
                  return convolve(exec, x[0], x[1], geometry, target, options);
                });
  }
}

TEST_CASE("pooling has right derivatives where a window wraps onto itself") {
  const Instance exec;
  const Tensor a = padded_tensor<double>(3, 20, 3, {Domain::periodic({2, 4, 6})});
  for (const Geometry& geometry :
       {Geometry::submanifold(3), Geometry::submanifold(2), Geometry::strided(3, 2, 1)}) {
    check_twice({a}, OF_INPUTS(average_pool(exec, x[0], geometry)));
    check_twice({a}, OF_INPUTS(unpool(exec, sum_pool(exec, x[0], geometry), geometry, a.coords())));
    check_twice({a}, OF_INPUTS(max_pool(exec, x[0], geometry)));
  }
  check_twice({a}, OF_INPUTS(upsample(exec, x[0], {2, 1, 3}, Interpolation::trilinear)));
}

TEST_CASE("the maps of capped voxels have right derivatives") {
  const Instance exec;
  const Tensor positions = parameter(1, 90, 3);
  const Tensor on_points = parameter(2, 90, 3);
  const auto capped =
      capped_voxels(exec, positions.features(), {{0.5, 0.5}, {-1, -1}, {1, 1}, 10, 3});
  check_twice({on_points}, OF_INPUTS(remap(exec, x[0], capped.to_slots)));
  check_twice({on_points}, OF_INPUTS(remap(exec, x[0], capped.to_means)));
  const auto pillars = random_tensor<double>(exec, 10, 1, {Domain::bounded(4)}, 1).coords();
  check_twice(
      {on_points},
      OF_INPUTS(with_coords(
          exec, remap(exec, remap(exec, x[0], capped.to_slots), capped.from_slots), pillars)));
}

TEST_CASE("cross-entropy has right derivatives") {
  const Instance exec;
  const std::vector<Tensor> inputs = {features(1, 10)};
  std::vector<int> classes(inputs[0].capacity());
  for (std::size_t row = 0; row < classes.size(); ++row)
    classes[row] = static_cast<int>(row % 11) - 1;
  const auto labels = upload<Vector<std::int32_t>>(classes, classes.size());
  const auto weights = upload<Vector<double>>(Values{1, 2, 0, 4, 5, 1, 2, 3, 4, 5}, 10);
  check_twice({inputs[0]}, OF_INPUTS(cross_entropy(exec, x[0], labels)));
  check_twice({inputs[0]}, OF_INPUTS(cross_entropy(exec, x[0], labels, weights)));
}

}  // namespace lacuna::test

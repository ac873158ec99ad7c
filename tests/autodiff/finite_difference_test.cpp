// Every rule against central differences in float64.

#include "support/conv_case.hpp"
#include "support/differences.hpp"
#include "support/fields.hpp"
#include "support/guarded.hpp"

namespace lacuna::test {
namespace {

Tensor parameter(std::uint32_t seed, int rows, int columns) {
  return padded_like<double>(seed, row_list(Instance(), rows), columns);
}

Tensor features(std::uint32_t seed, int channels = 6) {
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
  check_twice({features(1), parameter(2, 3, 6)}, OF_INPUTS(linear(exec, x[0], x[1])));
}

TEST_CASE("elementwise operations have right first and second derivatives") {
  const Instance exec;
  const Tensor a = features(1);
  const Tensor b = padded_like<double>(7, a.coords(), 6);
  for (int kind = 0; kind <= static_cast<int>(Activation::Kind::abs); ++kind) {
    CAPTURE(kind);
    check_twice({a}, OF_INPUTS(activate(exec, x[0], {static_cast<Activation::Kind>(kind), 0.2})));
  }
  check_twice({a}, OF_INPUTS(activate(exec, x[0], Activation::leaky_relu(-0.5))));
  for (int operation = 0; operation <= static_cast<int>(Binary::maximum); ++operation) {
    CAPTURE(operation);
    check_twice({a, b}, OF_INPUTS(combine(exec, x[0], x[1], static_cast<Binary>(operation))));
  }
  check_twice({a}, OF_INPUTS(scale(exec, x[0], -1.5, 2)));
  check_twice({a}, OF_INPUTS(convert<double>(exec, x[0])));
  check_twice({a}, OF_INPUTS(dropout(exec, x[0], 0.3, 5)));
  check_twice({a}, OF_INPUTS(channel_range(exec, x[0], 2, 7)));
  check_twice({a, b}, OF_INPUTS(stack_channels(exec, Inputs{x[0], x[1], x[0]})));
}

TEST_CASE("sums and regression losses have right first and second derivatives") {
  const Instance exec;
  const Tensor a = features(1);
  const Tensor b = padded_like<double>(7, a.coords(), 6);
  // The factor keeps the derivatives of a mean well above the tolerance.
  for (const Total kind : {Total::sum, Total::mean, Total::channel_sums, Total::channel_means}) {
    CAPTURE(static_cast<int>(kind));
    const Tensor factors = parameter(8, 1, kind >= Total::channel_sums ? 6 : 1);
    check_twice({a}, OF_INPUTS(30 * total(exec, x[0], kind)));
    check_twice({a, b}, OF_INPUTS(30 * dot(exec, x[0], x[1], kind)));
    check_twice({a, factors}, OF_INPUTS(scale_by(exec, x[0], x[1], kind) + x[0]));
    check_twice({a, factors}, OF_INPUTS(spread<double>(exec, x[1], a.coords(), 6, kind) + x[0]));
  }
  check_twice({a, features(9)}, OF_INPUTS(30 * mse_loss(exec, x[0], x[1])));
  check_twice({a, b}, OF_INPUTS(30 * l1_loss(exec, x[0], x[1])));
}

TEST_CASE("pooling and resampling have right derivatives") {
  const Instance exec;
  const Tensor wrapped = padded_tensor<double>(3, 20, 3, {Domain::periodic({2, 4, 6})});
  for (const Tensor& a : {features(1), wrapped}) {
    for (const Geometry& geometry :
         {Geometry::submanifold(3), Geometry::submanifold(2), Geometry::strided(3, 2, 1)}) {
      for (const Divisor divisor : {Divisor::none, Divisor::active, Divisor::window}) {
        check_twice({a}, OF_INPUTS(average_pool(exec, x[0], geometry, divisor)));
      }
      check_twice({a},
                  OF_INPUTS(unpool(exec, sum_pool(exec, x[0], geometry), geometry, a.coords())));
      check_once({a}, OF_INPUTS(max_pool(exec, x[0], geometry)));
      check_once({a}, OF_INPUTS(max_pool(exec, x[0], geometry, 0.7)));
    }
    check_twice({a}, OF_INPUTS(downsample(exec, x[0], 2)));
    for (const auto how :
         {Interpolation::nearest, Interpolation::trilinear, Interpolation::trilinear_zeros}) {
      check_twice({a}, OF_INPUTS(upsample(exec, x[0], {2, 1, 3}, how)));
    }
    check_twice({a}, OF_INPUTS(global_sum_pool(exec, x[0])));
    check_twice({a}, OF_INPUTS(broadcast(exec, global_average_pool(exec, x[0]), a.coords())));
    check_once({a}, OF_INPUTS(global_max_pool(exec, x[0])));
  }
}

TEST_CASE("joins and selections have right derivatives") {
  const Instance exec;
  const Tensor a = features(1);
  const Tensor b = features(5);
  for (const Join join : {Join::inner, Join::left, Join::right, Join::outer}) {
    check_twice({a, b}, OF_INPUTS(subtract(exec, x[0], x[1], join)));
    check_twice({a, b}, OF_INPUTS(multiply(exec, x[0], x[1], join)));
    check_twice({a, b}, OF_INPUTS(maximum(exec, x[0], x[1], join)));
    check_twice({a, features(5, 2)}, OF_INPUTS(concatenate(exec, x[0], x[1], join)));
  }
  check_twice({a}, OF_INPUTS(reindex(exec, x[0], b.coords())));
  check_twice({a}, OF_INPUTS(reindex(exec, x[0], b.coords(), 1.5)));
  check_twice({a}, OF_INPUTS(crop(exec, x[0], 1, 4)));
  check_twice({a}, OF_INPUTS(top_k(exec, x[0], channel_range(exec, a, 0, 1), 9)));
}

TEST_CASE("moving between points and voxels has right derivatives") {
  const Instance exec;
  const Tensor positions = parameter(1, 90, 3);
  const PointCloud<> cloud(exec, positions.features(),
                           {{0.5, 0.5, 0.5}, {-1, -1, -0.5}, Domain::bounded(4)});
  const Tensor on_points = parameter(2, 90, 3);
  for (const Reduction reduction : {Reduction::mean, Reduction::sum, Reduction::first}) {
    check_twice({on_points}, OF_INPUTS(voxelize(exec, x[0], cloud, reduction)));
  }
  check_once({on_points}, OF_INPUTS(voxelize(exec, x[0], cloud, Reduction::max)));
  const Tensor on_voxels = padded_like<double>(3, cloud.voxels(), 3);
  for (const auto how : {Interpolation::nearest, Interpolation::trilinear}) {
    check_twice({on_voxels}, OF_INPUTS(devoxelize(exec, x[0], cloud, how)));
    check_twice({downsample(exec, on_voxels, 2)}, OF_INPUTS(devoxelize(exec, x[0], cloud, how)));
  }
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

TEST_CASE("norms and cross-entropy have right derivatives") {
  const Instance exec;
  const std::vector<Tensor> inputs = {features(1, 10), parameter(5, 1, 10), parameter(6, 1, 10)};
  for (const Norm& norm :
       {Norm::batch(), Norm::instance(), Norm::group(2), Norm::layer(), Norm::rms()}) {
    CAPTURE(static_cast<int>(norm.kind));
    check_once(inputs, OF_INPUTS(normalize(exec, x[0], norm, x[1], x[2])));
    check_once({inputs[0]}, OF_INPUTS(normalize(exec, x[0], norm)));
  }
  auto fixed = norm_statistics(exec, features(9, 10), Norm::batch());
  fixed.are_fixed = true;
  check_once(inputs, OF_INPUTS(normalize(exec, x[0], Norm::batch(), x[1], x[2], fixed)));

  std::vector<int> classes(inputs[0].capacity());
  for (std::size_t row = 0; row < classes.size(); ++row)
    classes[row] = static_cast<int>(row % 11) - 1;
  const auto labels = upload<Vector<std::int32_t>>(classes, classes.size());
  const auto weights = upload<Vector<double>>(Values{1, 2, 0, 4, 5, 1, 2, 3, 4, 5}, 10);
  check_once({inputs[0]}, OF_INPUTS(cross_entropy(exec, x[0], labels)));
  check_once({inputs[0]}, OF_INPUTS(cross_entropy(exec, x[0], labels, weights)));
}

}  // namespace lacuna::test

// Every kernel, tile, algorithm and scalar against the dense float64 reference.

#include "kernels/dispatch.hpp"
#include "ops/convolve_with_tile.hpp"
#include "support/catch.hpp"
#include "support/conv_case.hpp"
#include "support/tensors.hpp"

namespace lacuna::test {

FOR_EACH_SCALAR("random geometries agree with the dense reference") {
  for (std::uint32_t seed = 0; seed < 96; ++seed) check_every_kernel<TestType>(random_case(seed));
}

FOR_EACH_SCALAR("widths around every tile and vector size are right") {
  const std::vector<std::pair<int, int>> widths = {
      {1, 1},   {5, 5},   {4, 16},    {8, 8},    {9, 32},   {16, 31},  {33, 48},   {64, 64},
      {72, 96}, {128, 1}, {129, 129}, {24, 192}, {260, 17}, {16, 264}, {128, 288}, {192, 160}};
  for (const auto& [inputs, outputs] : widths) {
    ConvCase test = submanifold_case(70, inputs, outputs);
    test.has_bias = test.has_residual = true;
    check_every_kernel<TestType>(test);
  }
}

FOR_EACH_SCALAR("row counts around every tile size are right") {
  for (const int rows : {0, 1, 31, 33, 63, 64, 65, 127, 128, 129, 191, 193, 255, 256, 257, 1100}) {
    check_every_kernel<TestType>(submanifold_case(rows, 16, 16));
  }
}

FOR_EACH_SCALAR("kernels of more than 32 taps are right") {
  for (const int kernel : {4, 7, 9})
    check_every_kernel<TestType>(submanifold_case(140, 8, 8, kernel));
}

FOR_EACH_SCALAR("4096 channels are right") {
  check_every_kernel<TestType>(submanifold_case(6, 4096, 8, 2));
  check_every_kernel<TestType>(submanifold_case(6, 8, 4099, 2));
}

FOR_EACH_SCALAR("wide groups and depthwise layers are right") {
  for (const auto& [groups, inputs, outputs] : std::vector<std::array<int, 3>>{
           {2, 128, 144}, {300, 300, 300}, {64, 64, 64}, {20, 20, 40}}) {
    ConvCase test = submanifold_case(70, inputs, outputs);
    test.layer.groups = groups;
    test.has_bias = test.has_residual = true;
    check_every_kernel<TestType>(test);
  }
}

// On Hopper each block then has several tiles, and the copy engine brings the filters.
TEMPLATE_TEST_CASE("wide layers of many tiles are exact on small integers", "", float, half,
                   bfloat16) {
  const Instance exec;
  constexpr int rows = 9000;
  constexpr int inputs = 64;
  constexpr int outputs = on_cpu ? 32 : 2 * 800;
  const auto set = random_tensor<float>(exec, rows, 1, {Domain::bounded(40)}, 1).coords();
  std::mt19937 random(1);
  const auto integers = [&](int count) {
    Values values(count);
    for (double& value : values) value = pick(random, -1, 1);
    return values;
  };
  for (const int groups : {1, 2}) {
    const int k = 2 + groups;
    const Geometry geometry = Geometry::submanifold(k);
    const SparseTensor<TestType> x(
        set, upload<Matrix<TestType>>(integers(rows * inputs * groups), rows, inputs * groups));
    const auto weights =
        upload<Weights<TestType>>(integers(outputs * k * k * k * inputs), outputs, k, k, k, inputs);
    const SparseTensor<TestType> y(set, Matrix<TestType>("y", rows, outputs));
    const auto bytes_with = [&](Kernel kernel, std::optional<std::size_t> tile) {
      ConvOptions<TestType> options;
      options.groups = groups;
      options.allow_tf32 = true;
      options.kernel = kernel;
      Kokkos::deep_copy(y.features(), TestType(NAN));
      detail::convolve_with_tile(exec, x, weights, geometry, y, options, tile);
      const auto copy = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), y.features());
      return std::string(reinterpret_cast<const char*>(copy.data()),
                         copy.size() * sizeof(TestType));
    };
    // The last kernel is the portable one, which shares no code with the others.
    const auto kernels = available_kernels<TestType>(exec, true);
    const std::string expected = bytes_with(kernels.back(), std::nullopt);
    const std::size_t tiles =
        detail::tiles_of(kernels.front(), detail::scalar_type_of<TestType>).size();
    for (std::size_t tile = 0; tile < std::max<std::size_t>(tiles, 1); ++tile) {
      CAPTURE(k, tile);
      const bool is_exact = bytes_with(kernels.front(), tile) == expected;
      CHECK(is_exact);
    }
  }
}

TEST_CASE("a set large enough for its rows to be sorted twice is right") {
  const Instance exec;
  const auto x = random_tensor<half>(exec, 270'000, 16, {Domain::bounded(100)}, 1);
  const Weights<half> weights("weights", 16, 3, 3, 3, 16);
  fill_random(exec, weights, 2);
  const auto with = [&](Algorithm algorithm) {
    ConvOptions<half> options;
    options.algorithm = algorithm;
    return values_of(convolve(exec, x, weights, Geometry::submanifold(3), options));
  };
  const bool is_equal = with(Algorithm::precomputed) == with(Algorithm::on_the_fly);
  CHECK(is_equal);
}

TEST_CASE("a set large enough for its rows to be sorted is right") {
  ConvCase test = submanifold_case(33000, 16, 16);
  test.has_residual = true;
  check_every_kernel<half>(test);
  test.layer.groups = 16;
  check_every_kernel<double>(test);
}

}  // namespace lacuna::test

// Both gradients from every kernel, tile, algorithm and scalar, against the dense float64
// reference.

#include "kernels/gradient_dispatch.hpp"
#include "ops/weight_gradient.hpp"
#include "support/catch.hpp"
#include "support/conv_case.hpp"

namespace lacuna::test {

FOR_EACH_SCALAR("gradients on random geometries agree with the dense reference") {
  for (std::uint32_t seed = 0; seed < 48; ++seed)
    check_every_gradient_kernel<TestType>(random_case(seed));
}

FOR_EACH_SCALAR("gradients of widths around every tile and vector size are right") {
  const std::vector<std::pair<int, int>> widths = {
      {1, 1},   {5, 5},    {4, 16},    {9, 32},   {16, 31}, {33, 48}, {64, 64}, {128, 1},
      {72, 96}, {260, 17}, {129, 129}, {16, 264}, {97, 8},  {160, 8}, {161, 8}};
  for (const auto& [inputs, outputs] : widths) {
    check_every_gradient_kernel<TestType>(submanifold_case(70, inputs, outputs, 2));
  }
}

FOR_EACH_SCALAR("gradients of row counts around every stage and split size are right") {
  for (const int rows : {0, 1, 15, 17, 32, 33, 63, 65, 128, 129, 255, 257, 513, 4097}) {
    check_every_gradient_kernel<TestType>(submanifold_case(rows, 8, 8));
  }
}

FOR_EACH_SCALAR("gradients of wide groups and depthwise layers are right") {
  for (const auto& [groups, inputs, outputs] :
       std::vector<std::array<int, 3>>{{2, 128, 144}, {300, 300, 300}, {20, 20, 40}}) {
    ConvCase test = submanifold_case(150, inputs, outputs, 2);
    test.layer.groups = groups;
    check_every_gradient_kernel<TestType>(test);
  }
}

TEST_CASE("gradients over many stages are right") {
  check_every_gradient_kernel<half>(submanifold_case(600, 72, 136, 1));
}

TEMPLATE_TEST_CASE("wide gradients over long splits are exact on small integers", "", double, float,
                   half, bfloat16) {
  const Instance exec;
  const auto set = random_tensor<float>(exec, 12'000, 1, {Domain::bounded(25)}, 1).coords();
  std::mt19937 random(1);
  const auto integers = [&](int channels) {
    Values values(std::size_t{12'000} * channels);
    for (double& value : values) value = pick(random, -3, 3);
    return SparseTensor<TestType>(set, upload<Matrix<TestType>>(values, 12'000, channels));
  };
  const auto x = integers(264);
  const auto upstream = integers(136);
  const Geometry geometry = Geometry::submanifold(3);
  // The CPU's kernel shares no code with the others.
  const Values expected = download(convolve_weight_gradient(Exec<HostDevice>(), to_host(exec, x),
                                                            to_host(exec, upstream), geometry));
  const Vector<Accumulator<TestType>> gradient("gradient", expected.size());
  for (const Kernel kernel : available_kernels<TestType>(exec, true)) {
    if (on_cpu && kernel == Kernel::mfma) continue;  // its twin would take a minute
    const std::size_t tiles =
        detail::gradient_tiles_of(kernel, detail::scalar_type_of<TestType>).size();
    for (std::size_t tile = on_cpu && tiles > 0 ? tiles - 1 : 0; tile < tiles; ++tile) {
      CAPTURE(to_string(kernel), tile);
      Kokkos::deep_copy(gradient, NAN);
      detail::write_weight_gradient(exec, x, upstream, geometry,
                                    {1, true, Algorithm::precomputed, kernel}, gradient.data(),
                                    tile);
      const bool is_exact = download(gradient) == expected;
      CHECK(is_exact);
    }
  }
}

TEST_CASE("gradients of a set large enough for its rows to be sorted are right") {
  ConvCase test = submanifold_case(45000, 8, 8, 2);
  check_every_gradient_kernel<half>(test);
  test.layer.groups = 8;
  check_every_gradient_kernel<double>(test);
}

TEST_CASE("gradients without a map are right when taps are listed a few at a time") {
  const Instance exec;
  const auto x = random_tensor<half>(exec, 60'000, 8, {Domain::bounded(100)}, 1);
  const Geometry geometry = Geometry::submanifold(5);
  for (const Kernel kernel : {Kernel::automatic, Kernel::portable}) {
    const auto by = [&](Algorithm algorithm) {
      return download(
          convolve_weight_gradient(exec, x, x, geometry, {1, false, algorithm, kernel}));
    };
    const bool are_equal = by(Algorithm::on_the_fly) == by(Algorithm::precomputed);
    CHECK(are_equal);
  }
}

}  // namespace lacuna::test

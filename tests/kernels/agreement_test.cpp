// Every kernel, tile, algorithm and scalar against the dense float64 reference.

#include "support/catch.hpp"
#include "support/conv_case.hpp"

namespace lacuna::test {

#define FOR_EACH_SCALAR(name) TEMPLATE_TEST_CASE(name, "", double, float, Tf32, half, bfloat16)

FOR_EACH_SCALAR("random geometries agree with the dense reference") {
  for (std::uint32_t seed = 0; seed < 96; ++seed) check_every_kernel<TestType>(random_case(seed));
}

FOR_EACH_SCALAR("widths around every tile and vector size are right") {
  const std::vector<std::pair<int, int>> widths = {
      {1, 1},   {5, 5},   {4, 16},  {8, 8},     {9, 32},   {16, 31},  {33, 48},
      {64, 64}, {72, 96}, {128, 1}, {129, 129}, {24, 192}, {260, 17}, {16, 264}};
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

TEST_CASE("a set large enough for its rows to be sorted is right") {
  ConvCase test = submanifold_case(33000, 16, 16);
  test.has_residual = true;
  check_every_kernel<half>(test);
  test.layer.groups = 16;
  check_every_kernel<double>(test);
}

}  // namespace lacuna::test

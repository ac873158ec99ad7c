#include "kernels/quantize.hpp"
#include "support/catch.hpp"
#include "support/int8_check.hpp"

#include <cmath>

namespace lacuna::test {

TEST_CASE("int8 rounds to nearest even, and clamps to 127 both ways") {
  const std::vector<std::pair<float, int>> cases = {
      {0.5F, 0},        {1.5F, 2},          {2.5F, 2},     {-0.5F, 0},      {-1.5F, -2},
      {-2.5F, -2},      {2.51F, 3},         {126.5F, 126}, {-127.5F, -127}, {1e30F, 127},
      {HUGE_VALF, 127}, {-HUGE_VALF, -127}, {NAN, 0}};
  for (const auto& [value, steps] : cases) CHECK(int{detail::round_to_int8(value)} == steps);
}

TEST_CASE("int8 sums are exact on random geometries") {
  for (std::uint32_t seed = 0; seed < 48; ++seed) check_every_int8_kernel(random_case(seed));
}

TEST_CASE("int8 sums are exact around every tile and vector size") {
  const std::vector<std::pair<int, int>> widths = {{1, 1},     {4, 16},   {16, 16}, {17, 31},
                                                   {32, 48},   {48, 64},  {64, 96}, {128, 192},
                                                   {129, 129}, {272, 17}, {16, 264}};
  for (const auto& [inputs, outputs] : widths) {
    ConvCase test = submanifold_case(70, inputs, outputs);
    test.has_residual = true;
    check_every_int8_kernel(test);
  }
  for (const int rows : {0, 1, 63, 65, 255, 257, 1100})
    check_every_int8_kernel(submanifold_case(rows, 16, 16));
  check_every_int8_kernel(submanifold_case(140, 8, 8, 7));
  check_every_int8_kernel(submanifold_case(6, 4096, 8, 2));
}

}  // namespace lacuna::test

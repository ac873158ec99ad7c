// Small problems that take every kernel with shared memory, in each of its tiles, more than once
// round its stages. A race checker is too slow for the others, and can run these by their tag.

#include "support/catch.hpp"
#include "support/int8_check.hpp"

namespace lacuna::test {

FOR_EACH_SCALAR_TAGGED("stages are reused rightly", "[races]") {
  // Taps that share stages, and then taps that fill them, whose filters the copy engine may bring.
  const int filling = sizeof(TestType) == 2 ? 64 : 32;
  check_every_kernel<TestType>(submanifold_case(40, 24, 8));
  check_every_kernel<TestType>(submanifold_case(40, filling, 32));
}

FOR_EACH_SCALAR_TAGGED("the gradient's stages are reused rightly", "[races]") {
  check_every_gradient_kernel<TestType>(submanifold_case(600, 16, 16, 1));
}

TEST_CASE("stages of int8 are reused rightly", "[races]") {
  check_every_int8_kernel(submanifold_case(40, 64, 8), true);
}

TEST_CASE("a block's stages pass rightly from one tile to its next", "[races]") {
  constexpr int more_than_processors = 150;
  ConvCase test = submanifold_case(20, 16 * more_than_processors, 16 * more_than_processors, 2);
  test.layer.groups = more_than_processors;
  check_every_kernel<half>(test);
}

}  // namespace lacuna::test

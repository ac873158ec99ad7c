#pragma once

#include "support/dense_reference.hpp"
#include "support/tensors.hpp"

#include <random>
#include <string>

namespace lacuna::test {

/// One convolution, to be run every way that the hardware allows and held to the dense reference.
struct ConvCase {
  enum class Output { submanifold, reached, floor, target };

  reference::Layer layer;  ///< its weights are drawn by the check
  Output output = Output::submanifold;
  int batch_size = 1;
  Cells cells;
  Cells target;
  bool has_bias = false;
  bool has_residual = false;
  Activation activation;
  /// Starts every array one value past an aligned address.
  bool is_misaligned = false;
  std::uint32_t seed = 1;
};

Geometry geometry_of(const ConvCase& test);
SetOptions options_of(const ConvCase& test, bool of_output);

/// A whole number from `low` to `high`, the same with every standard library.
inline int pick(std::mt19937& random, int low, int high) {
  return low + static_cast<int>(random() % (high - low + 1));
}

/// Up to `count` distinct cells in a random order, from `low` and within `size`.
Cells random_cells(std::mt19937& random, int count, int batch_size, Index3 low, Index3 size);

/// A submanifold layer on `rows` cells that fill about a third of a cube.
ConvCase submanifold_case(int rows, int inputs, int outputs, int kernel = 3);

/// Any kind of convolution, boundary, grouping and fusion.
ConvCase random_case(std::uint32_t seed);

/// Checks the output set, and then the values from every kernel, tile and algorithm, each written
/// over NaN. Tiles and algorithms of one kernel must give the same bits. `T` may be `Tf32`.
template <class T>
void check_every_kernel(const ConvCase& test);

/// The same for the gradients of the input and of the weights.
template <class T>
void check_every_gradient_kernel(const ConvCase& test);

/// float, with TF32 allowed.
struct Tf32 {};

/// A test case for each `TestType` that these checks take.
#define FOR_EACH_SCALAR_TAGGED(name, tags) \
  TEMPLATE_TEST_CASE(name, tags, double, float, Tf32, half, bfloat16)
#define FOR_EACH_SCALAR(name) FOR_EACH_SCALAR_TAGGED(name, "")

}  // namespace lacuna::test

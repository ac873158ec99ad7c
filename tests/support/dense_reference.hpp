#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <vector>

/// Convolution on a dense grid in float64, written from the definition. It shares no code with the
/// library, not even its types.
namespace lacuna::test::reference {

using Cell = std::array<std::int32_t, 4>;

struct Axis {
  enum Kind { unbounded, bounded, periodic } kind = unbounded;
  int extent = 0;
  int kernel = 1;
  int stride = 1;
  int padding = 0;
  int dilation = 1;
  int output_padding = 0;
};

struct Layer {
  std::array<Axis, 3> axes;
  bool transposed = false;
  int groups = 1;
  int inputs = 1;
  int outputs = 1;
  std::vector<double> weights;  ///< [output][k0][k1][k2][input of the group]
};

struct Sums {
  std::vector<double> values;
  std::vector<double> magnitudes;  ///< the sums of the terms' absolute values
  int pairs = 0;
};

/// By PyTorch's formulas, for an axis that is not unbounded.
int output_extent(const Axis& axis, bool transposed);

/// Every cell that an input touches, inside the output's bounds or not. The inputs must lie close
/// together, since the grid is dense.
std::map<Cell, Sums> convolve(const Layer& layer, const std::vector<Cell>& cells,
                              const std::vector<double>& features);

}  // namespace lacuna::test::reference

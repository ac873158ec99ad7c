#include "support/conv_case.hpp"

#include <cmath>
#include <set>

namespace lacuna::test {
namespace {

using Output = ConvCase::Output;

reference::Axis random_axis(std::mt19937& random, Output output, bool transposed) {
  for (;;) {
    reference::Axis axis;
    axis.kind = static_cast<reference::Axis::Kind>(pick(random, 0, 2));
    axis.extent = pick(random, 1, 9);
    axis.kernel = pick(random, 0, 9) == 0 ? pick(random, 5, 8) : pick(random, 1, 4);
    axis.dilation = pick(random, 0, 2) == 0 ? pick(random, 2, 3) : 1;
    if (output == Output::submanifold) {
      axis.padding = axis.kernel / 2 * axis.dilation;
      return axis;
    }
    axis.stride = pick(random, 1, 3);
    axis.padding = pick(random, 0, 2);
    axis.output_padding = transposed ? pick(random, 0, axis.stride - 1) : 0;
    if (axis.kind == reference::Axis::periodic && !transposed) {
      axis.extent = axis.stride * pick(random, 1, 4);
    }
    if (reference::output_extent(axis, transposed) >= 1) return axis;
  }
}

void choose_channels(std::mt19937& random, reference::Layer& layer) {
  const std::array<int, 12> widths = {1, 2, 3, 5, 8, 15, 16, 17, 24, 32, 40, 65};
  const int grouping = pick(random, 0, 5);
  const bool is_depthwise = grouping == 0;
  layer.groups =
      is_depthwise ? widths.at(pick(random, 1, 11)) : (grouping == 1 ? pick(random, 2, 4) : 1);
  const auto width = [&] {
    return is_depthwise ? 1 : widths.at(pick(random, 0, grouping == 1 ? 7 : 11));
  };
  layer.inputs = layer.groups * width();
  layer.outputs = layer.groups * width();
}

Index3 per_axis(const ConvCase& test, int reference::Axis::*field) {
  const auto& axes = test.layer.axes;
  return {axes[0].*field, axes[1].*field, axes[2].*field};
}

}  // namespace

Geometry geometry_of(const ConvCase& test) {
  using A = reference::Axis;
  const Index3 kernel = per_axis(test, &A::kernel);
  const Index3 stride = per_axis(test, &A::stride);
  const Index3 padding = per_axis(test, &A::padding);
  const Index3 dilation = per_axis(test, &A::dilation);
  if (test.output == Output::submanifold) {
    const Geometry forward = Geometry::submanifold(kernel, dilation);
    return test.layer.transposed ? forward.inverse() : forward;
  }
  if (test.layer.transposed) {
    return Geometry::transposed(kernel, stride, padding, per_axis(test, &A::output_padding),
                                dilation);
  }
  return Geometry::strided(kernel, stride, padding, dilation,
                           test.output == Output::floor ? Support::floor : Support::reached);
}

SetOptions options_of(const ConvCase& test, bool of_output) {
  SetOptions options;
  options.batch_size = test.batch_size;
  for (int a = 0; a < 3; ++a) {
    const reference::Axis& axis = test.layer.axes[a];
    int extent = axis.extent;
    if (of_output && test.output == Output::floor) {
      extent = (extent + axis.stride - 1) / axis.stride;
    } else if (of_output && test.output != Output::submanifold) {
      extent = reference::output_extent(axis, test.layer.transposed);
    }
    if (of_output) (test.layer.transposed ? options.refinement : options.stride)[a] = axis.stride;
    if (axis.kind == reference::Axis::bounded) options.domain[a] = Axis::bounded(extent);
    if (axis.kind == reference::Axis::periodic) options.domain[a] = Axis::periodic(extent);
  }
  return options;
}

Cells random_cells(std::mt19937& random, int count, int batch_size, Index3 low, Index3 size) {
  const std::size_t wanted = std::min(count, batch_size * size[0] * size[1] * size[2]);
  std::set<Cell> seen;
  Cells cells;
  while (cells.size() < wanted) {
    Cell cell = {pick(random, 0, batch_size - 1)};
    for (int a = 0; a < 3; ++a) cell[a + 1] = low[a] + pick(random, 0, size[a] - 1);
    if (seen.insert(cell).second) cells.push_back(cell);
  }
  return cells;
}

ConvCase submanifold_case(int rows, int inputs, int outputs, int kernel) {
  ConvCase test;
  test.seed = rows + 1000 * inputs + outputs;
  std::mt19937 random(test.seed);
  test.cells = random_cells(random, rows, 1, -3, static_cast<int>(std::cbrt(3.0 * rows)) + 1);
  for (reference::Axis& axis : test.layer.axes) {
    axis.kernel = kernel;
    axis.padding = kernel / 2;
  }
  test.layer.inputs = inputs;
  test.layer.outputs = outputs;
  return test;
}

ConvCase random_case(std::uint32_t seed) {
  std::mt19937 random(seed);
  ConvCase test;
  test.seed = seed;
  test.output = static_cast<Output>(seed % 4);
  reference::Layer& layer = test.layer;
  layer.transposed = test.output != Output::floor && seed % 8 >= 4;
  test.batch_size = pick(random, 1, 3);

  Index3 low;
  Index3 size;
  Index3 target_low;
  Index3 target_size;
  for (int a = 0; a < 3; ++a) {
    const reference::Axis axis = layer.axes[a] = random_axis(random, test.output, layer.transposed);
    const bool is_unbounded = axis.kind == reference::Axis::unbounded;
    low[a] = is_unbounded ? pick(random, -7, 2) : 0;
    size[a] = axis.extent;
    target_low[a] = layer.transposed ? low[a] * axis.stride : low[a] / axis.stride;
    target_size[a] = reference::output_extent(axis, layer.transposed);
  }
  const int most_rows = layer.transposed && test.output == Output::reached ? 20 : 200;
  test.cells = random_cells(random, pick(random, 1, most_rows), test.batch_size, low, size);
  if (test.output == Output::target) {
    test.target =
        random_cells(random, pick(random, 1, 200), test.batch_size, target_low, target_size);
  }

  choose_channels(random, layer);
  test.has_bias = pick(random, 0, 1) == 1;
  test.has_residual = pick(random, 0, 1) == 1;
  test.activation = {static_cast<Activation::Kind>(pick(random, 0, 3)), 0.25};
  test.is_misaligned = pick(random, 0, 4) == 0;
  return test;
}

}  // namespace lacuna::test

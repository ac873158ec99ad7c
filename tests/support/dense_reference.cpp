#include "support/dense_reference.hpp"

#include <algorithm>
#include <cmath>

namespace lacuna::test::reference {
namespace {

/// The cells from `low` up to but not including `high`.
struct Box {
  Cell low;
  Cell high;

  [[nodiscard]] std::size_t size() const {
    std::size_t cells = 1;
    for (int i = 0; i < 4; ++i) cells *= high[i] - low[i];
    return cells;
  }
  [[nodiscard]] Cell cell(std::size_t index) const {
    Cell at;
    for (int i = 3; i >= 0; --i) {
      at[i] = low[i] + static_cast<int>(index % (high[i] - low[i]));
      index /= high[i] - low[i];
    }
    return at;
  }
  /// -1 outside.
  [[nodiscard]] std::int64_t index(const Cell& at) const {
    std::int64_t index = 0;
    for (int i = 0; i < 4; ++i) {
      if (at[i] < low[i] || at[i] >= high[i]) return -1;
      index = index * (high[i] - low[i]) + at[i] - low[i];
    }
    return index;
  }
};

Box box_around(const std::vector<Cell>& cells) {
  Box box{cells.front(), cells.front()};
  for (const Cell& cell : cells) {
    for (int i = 0; i < 4; ++i) {
      box.low[i] = std::min(box.low[i], cell[i]);
      box.high[i] = std::max(box.high[i], cell[i] + 1);
    }
  }
  return box;
}

/// Holds every output of a forward convolution that can touch `input`.
Box coarse_box(const Layer& layer, Box input) {
  for (int a = 0; a < 3; ++a) {
    const Axis& axis = layer.axes[a];
    const int window = (axis.kernel - 1) * axis.dilation;
    const bool wraps = axis.kind == Axis::periodic;
    input.low[a + 1] = wraps ? 0 : (input.low[a + 1] + axis.padding - window) / axis.stride - 1;
    input.high[a + 1] =
        wraps ? axis.extent / axis.stride : (input.high[a + 1] + axis.padding) / axis.stride + 1;
  }
  return input;
}

Cell fine_cell(const Layer& layer, Cell cell, int tap) {
  for (int a = 2; a >= 0; --a) {
    const Axis& axis = layer.axes[a];
    int& position = cell[a + 1];
    position = position * axis.stride - axis.padding + tap % axis.kernel * axis.dilation;
    tap /= axis.kernel;
    if (axis.kind != Axis::periodic) continue;
    const int period = layer.transposed ? axis.extent * axis.stride : axis.extent;
    position = (position % period + period) % period;
  }
  return cell;
}

void add_pair(const Layer& layer, const double* input, int tap, int taps, Sums& sums) {
  const std::size_t group_inputs = layer.inputs / layer.groups;
  sums.values.resize(layer.outputs);
  sums.magnitudes.resize(layer.outputs);
  ++sums.pairs;
  for (int o = 0; o < layer.outputs; ++o) {
    const double* const x = input + o / (layer.outputs / layer.groups) * group_inputs;
    const double* const w =
        &layer.weights[(static_cast<std::size_t>(o) * taps + tap) * group_inputs];
    double value = 0;
    double magnitude = 0;
    for (std::size_t c = 0; c < group_inputs; ++c) {
      value += x[c] * w[c];
      magnitude += std::abs(x[c] * w[c]);
    }
    sums.values[o] += value;
    sums.magnitudes[o] += magnitude;
  }
}

}  // namespace

int output_extent(const Axis& axis, bool transposed) {
  if (axis.kind == Axis::periodic) {
    return transposed ? axis.extent * axis.stride : axis.extent / axis.stride;
  }
  const int reach = axis.dilation * (axis.kernel - 1);
  if (transposed) {
    return (axis.extent - 1) * axis.stride - 2 * axis.padding + reach + axis.output_padding + 1;
  }
  return static_cast<int>(
      std::floor((axis.extent + 2.0 * axis.padding - reach - 1) / axis.stride + 1));
}

std::map<Cell, Sums> convolve(const Layer& layer, const std::vector<Cell>& cells,
                              const std::vector<double>& features) {
  std::map<Cell, Sums> output;
  if (cells.empty()) return output;
  const Box input = box_around(cells);
  std::vector<const double*> grid(input.size(), nullptr);
  for (std::size_t row = 0; row < cells.size(); ++row) {
    grid[input.index(cells[row])] = &features[row * layer.inputs];
  }

  const int taps = layer.axes[0].kernel * layer.axes[1].kernel * layer.axes[2].kernel;
  const Box coarse = layer.transposed ? input : coarse_box(layer, input);
  for (std::size_t i = 0; i < coarse.size(); ++i) {
    const Cell at = coarse.cell(i);
    for (int tap = 0; tap < taps; ++tap) {
      const Cell fine = fine_cell(layer, at, tap);
      const std::int64_t source = input.index(layer.transposed ? at : fine);
      if (source < 0 || grid[source] == nullptr) continue;
      add_pair(layer, grid[source], tap, taps, output[layer.transposed ? fine : at]);
    }
  }
  return output;
}

}  // namespace lacuna::test::reference

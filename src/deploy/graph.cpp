#include "deploy/graph.hpp"

#include "kernels/quantize.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace lacuna::detail {
namespace {

/// Past this, output_coords() may go one axis at a time, and then waits between the axes.
constexpr int most_taps_at_once = 27;

Geometry along_axis(const Geometry& geometry, int axis) {
  const auto only = [axis](const Index3& all, Index3 neutral) {
    neutral[axis] = all[axis];
    return neutral;
  };
  const Index3 kernel = only(geometry.kernel(), 1);
  const Index3 stride = only(geometry.stride(), 1);
  const Index3 padding = only(geometry.padding(), 0);
  const Index3 dilation = only(geometry.dilation(), 1);
  return geometry.is_transposed()
             ? Geometry::transposed(kernel, stride, padding, only(geometry.output_padding(), 0),
                                    dilation)
             : Geometry::strided(kernel, stride, padding, dilation);
}

}  // namespace

std::vector<float> ConvParameters::ranges() const {
  if (!weight_ranges.empty()) return weight_ranges;
  std::vector<float> largest(out_channels);
  const std::size_t size = filter_size();
  for (std::size_t i = 0; i < weights.size(); ++i) {
    largest[i / size] = std::max(largest[i / size], static_cast<float>(std::abs(weights[i])));
  }
  return largest;
}

std::vector<std::int8_t> ConvParameters::int8_weights() const {
  const std::vector<float> limits = ranges();
  const std::size_t size = filter_size();
  std::vector<std::int8_t> steps(weights.size());
  for (std::size_t i = 0; i < weights.size(); ++i) {
    if (limits[i / size] == 0) continue;
    const double exact = weights[i] * int8_steps / limits[i / size];
    steps[i] = round_to_int8(static_cast<float>(std::nearbyint(exact)));
  }
  return steps;
}

float Node::int8_range(std::size_t input) const {
  const bool wants = is_int8 || op == Op::scatter_dense;
  return wants && input < input_ranges.size() ? input_ranges[input] : 0;
}

std::string Node::label() const { return "node '" + name + "' (" + name_of(op) + ")"; }

const char* name_of(Node::Op op) {
  constexpr std::array<const char*, 7> names = {
      "SparseConvolution", "Add", "Relu", "Concat", "ScatterDense", "Reshape", "Transpose"};
  return names.at(static_cast<std::size_t>(op));
}

int Graph::add_input(const std::string& name) {
  const auto index = static_cast<int>(inputs.size());
  inputs.push_back({name, 0, std::nullopt});
  values.push_back({name, index, true});
  return index;
}

int Graph::derived_set(int source, const Geometry& geometry) {
  const auto found = std::find_if(set_rules.begin(), set_rules.end(), [&](const SetRule& rule) {
    return rule.source == source && rule.geometry == geometry;
  });
  const auto set = static_cast<int>(inputs.size() + (found - set_rules.begin()));
  if (found == set_rules.end()) {
    set_rules.push_back({source, geometry, static_cast<int>(nodes.size())});
  }
  return set;
}

int Graph::add_node(Node node, const std::string& value_name) {
  int set = node.op >= Node::Op::scatter_dense ? dense : values[node.inputs.front()].set;
  if (node.convolution) {
    const Geometry& geometry = node.convolution->geometry;
    if (const auto partner = node.convolution->partner) {
      set = values[nodes[*partner].inputs.front()].set;
    } else if (geometry.support() == Support::reached && geometry.taps() > most_taps_at_once) {
      for (int axis = 0; axis < 3; ++axis) set = derived_set(set, along_axis(geometry, axis));
    } else if (geometry.support() != Support::submanifold) {
      set = derived_set(set, geometry);
    }
  }
  const auto raw_inputs = static_cast<std::size_t>(std::count_if(
      node.inputs.begin(), node.inputs.end(), [&](int input) { return values[input].is_raw; }));
  const bool is_raw =
      !node.convolution && raw_inputs >= (node.op == Node::Op::add ? node.inputs.size() : 1);
  values.push_back({value_name, set, is_raw});
  nodes.push_back(std::move(node));
  return static_cast<int>(values.size()) - 1;
}

const Node* Graph::maker_of(int value) const {
  return value < value_of(0) ? nullptr : &nodes[value - inputs.size()];
}

std::vector<int> Graph::count_readers() const {
  std::vector<int> readers(values.size());
  for (const int output : outputs) ++readers[output];
  for (const Node& node : nodes) {
    for (const int input : node.inputs) ++readers[input];
  }
  return readers;
}

}  // namespace lacuna::detail

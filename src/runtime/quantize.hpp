#pragma once

#include "graph/graph.hpp"

#include <cstdint>
#include <vector>

namespace lacuna::detail {

/// Whether each value has channels that have passed no convolution. Such channels, like metres and
/// intensities, differ too much in size for int8, and so do their weights.
std::vector<bool> find_raw_values(const Graph& graph);

/// For each output channel, the range that `node` states, or else the largest magnitude.
std::vector<float> weight_ranges(const Node& node, const std::vector<double>& weights,
                                 std::int64_t outputs);
std::vector<std::int8_t> int8_weights(const std::vector<double>& weights,
                                      const std::vector<float>& ranges);

/// Whether an engine has a kernel for this node that reads and writes int8.
bool has_int8_kernel(const Graph& graph, int node);

/// Leaves a node only the ranges at which it would read int8, and none unless `uses_int8`.
void keep_used_ranges(const Graph& graph, Node& node, bool uses_int8);

struct QuantizedGraph {
  Graph graph;
  /// For each value the worth of 1 if it is held in int8, and otherwise 0.
  std::vector<float> steps;
};

/// Decides which values of a fused graph are held in int8, and adds the nodes that quantise.
QuantizedGraph quantize(const Graph& graph);

}  // namespace lacuna::detail

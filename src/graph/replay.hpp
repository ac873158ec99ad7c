#pragma once

#include "graph/graph.hpp"
#include "graph/markers.hpp"
#include "graph/value.hpp"

#include <functional>

namespace lacuna::detail {

/// The one loop over a graph's nodes. It holds each value for as long as a later node reads it, and
/// leaves it to `step(node, state)` to make them. `Held` is what the caller keeps of a value.
template <class Held, class Step>
void run_nodes(const Graph& graph, const std::vector<std::vector<int>>& expiring,
               std::vector<Held>& values, const Step& step) {
  for (int node = graph.input_count(); node < graph.size(); ++node) {
    step(node);
    for (const int value : expiring[node]) values[value].expire();
  }
}

/// For each node, the tensors whose features no later node needs.
std::vector<std::vector<int>> find_lifetimes(const Graph& graph);

/// On row_list(), in its own scalar type. Waits for `exec`.
template <class Device>
Value<Device> upload_constant(const Exec<Device>& exec, const ConstantOp& constant);

/// Stands in for a node, or gives an empty Value to have it run as usual.
template <class Device>
using Override = std::function<Value<Device>(int node, const Values<Device>& inputs)>;

/// Runs a graph through apply(), as the module that it came from would: it records gradients, and
/// can be traced. A dense output is given as the sparse tensor that it is made from. An error names
/// the node.
template <class Device>
Values<Device> replay(const Exec<Device>& exec, const Graph& graph, const Values<Device>& inputs,
                      const Override<Device>& override = {});

/// Rethrows the error in flight, with the node's label added.
[[noreturn]] void rethrow_at(const Node& node);

}  // namespace lacuna::detail

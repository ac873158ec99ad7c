#include "nn/folded_convolution.hpp"

#include <lacuna/ops/structured.hpp>

#include "autodiff/rules.hpp"
#include "core/instantiate.hpp"
#include "graph/tracer.hpp"
#include "nn/bound_graph.hpp"
#include "ops/convolve_op.hpp"
#include "ops/filter_matrix.hpp"

#include <algorithm>

namespace lacuna::detail {
namespace {

/// The part of `graph` that makes these values. It takes time only for that part.
Graph recipe_for(const Graph& graph, const std::vector<int>& values) {
  std::map<int, int> copies;
  for (std::vector<int> open = values; !open.empty();) {
    const int value = open.back();
    open.pop_back();
    if (value == Node::absent || !copies.emplace(value, Node::absent).second) continue;
    open.insert(open.end(), graph.nodes[value].inputs.begin(), graph.nodes[value].inputs.end());
  }
  Graph recipe;
  recipe.scalar = graph.scalar;
  for (auto& [value, copy] : copies) {
    Node node = graph.nodes[value];
    for (int& input : node.inputs) input = input == Node::absent ? input : copies.at(input);
    copy = recipe.add(std::move(node));
  }
  for (const int value : values) {
    if (value != Node::absent) recipe.outputs.push_back(copies.at(value));
  }
  return recipe;
}

}  // namespace

template <class T, class Device>
FoldedConvolution<T, Device>::FoldedConvolution(const Exec<Device>& exec, const Graph& graph,
                                                int node, const LiveTensors<Real, Device>& tensors)
    : geometry_(graph.nodes[node].op.as<ConvolveOp>()->geometry),
      weights_(tensors.at(*weights_entry_of(graph, node))),
      recipe_(recipe_for(graph, {graph.nodes[node].inputs[ConvolveOp::weights_input],
                                 graph.nodes[node].inputs[ConvolveOp::bias_input]})) {
  for (int value = 0; value < recipe_.size(); ++value) {
    const std::string* const name = state_entry_of(recipe_.nodes[value]);
    if (name == nullptr) continue;
    const auto* const layer = sources_.emplace(value, tensors.at(*name)).first->second.layer;
    if (std::find(layers_.begin(), layers_.end(), layer) == layers_.end()) layers_.push_back(layer);
  }
  writes_ = count_writes();
  if (writes_) prepared_ = prepare(exec);
}

template <class T, class Device>
std::optional<std::uint64_t> FoldedConvolution<T, Device>::count_writes() const {
  std::uint64_t sum = 0;
  for (const auto* const layer : layers_) {
    const auto writes = layer->count_writes();
    if (!writes) return std::nullopt;
    sum += *writes;
  }
  return sum;
}

template <class T, class Device>
typename FoldedConvolution<T, Device>::Prepared FoldedConvolution<T, Device>::prepare(
    const Exec<Device>& exec) const {
  const NoGradient no_gradient;
  const typename Tracer<Device>::Scope pause(nullptr);
  const Values<Device> made =
      replay<Device>(exec, recipe_, {}, [&](int node, const Values<Device>& /*inputs*/) {
        const auto source = sources_.find(node);
        return source != sources_.end() ? Value<Device>(source->second.value) : Value<Device>();
      });
  Prepared prepared;
  prepared.matrix = variable_in<T, Device>(exec, made.front()).features();
  const Matrix<T, Device>& matrix = prepared.matrix;
  const int outputs = matrix.extent_int(0) / geometry_.taps();
  const Index3 k = geometry_.filter_shape();
  prepared.weights =
      Weights<const T, Device>(matrix.data(), outputs, k[0], k[1], k[2], matrix.extent(1));
  if (made.size() > 1) {
    const auto bias = variable_in<T, Device>(exec, made.back());
    check_single_row("convolve", bias.coords());
    prepared.bias = Kokkos::subview(bias.features(), 0, Kokkos::ALL);
  }
  if (const auto* const mask = weights_.mask())
    prepared.packed = apply_mask(exec, *mask, filter_matrix(matrix, outputs)).packed;
  return prepared;
}

template <class T, class Device>
Variable<T, Device> FoldedConvolution<T, Device>::run(const Exec<Device>& exec,
                                                      const SparseTensor<T, Device>& x,
                                                      const Geometry& geometry,
                                                      const CoordinateSet<Device>& target,
                                                      ConvOptions<T, Device>& options) {
  const auto writes = count_writes();
  if (writes && writes != writes_) {
    prepared_ = prepare(exec);
    writes_ = writes;
  }
  // A write through a View leaves no trace, so such a layer can keep no copy.
  std::optional<Prepared> fresh;
  if (!writes) fresh = prepare(exec);
  const Prepared& own = fresh ? *fresh : prepared_;
  options.bias = own.bias;
  const auto with = [&](const auto& weights) {
    return convolve(exec, x, weights, geometry, target, options);
  };
  return {exec, own.packed ? with(*own.packed) : with(own.weights)};
}

#define INSTANTIATE(T, Device) template class FoldedConvolution<T, Device>;
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail

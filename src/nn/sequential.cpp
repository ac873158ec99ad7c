#include <lacuna/core/detail/call_name.hpp>
#include <lacuna/nn/activations.hpp>
#include <lacuna/nn/sequential.hpp>
#include <lacuna/ops/algebra.hpp>

#include "core/fail.hpp"
#include "core/instantiate.hpp"
#include "graph/fuse.hpp"
#include "graph/tracer.hpp"
#include "nn/folded_convolution.hpp"
#include "ops/convolve_op.hpp"
#include "ops/elementwise_ops.hpp"
#include "ops/normalize_op.hpp"
#include "ops/weight_gradient.hpp"

#include <algorithm>
#include <typeinfo>

namespace lacuna::nn {
namespace {

using namespace lacuna::detail;

/// Null for a class of the user's that derives from these, since it may have its own forward().
template <template <class, class> class Base, template <class, class> class... Derived, class T,
          class Device>
const Base<T, Device>* exactly(const std::vector<Module<T, Device>*>& layers, std::size_t index) {
  if (index >= layers.size()) return nullptr;
  const Module<T, Device>& layer = *layers[index];
  const bool is_known = ((typeid(layer) == typeid(Base<T, Device>)) || ... ||
                         (typeid(layer) == typeid(Derived<T, Device>)));
  return is_known ? static_cast<const Base<T, Device>*>(&layer) : nullptr;
}

/// Each convolution with the batch norms and activations after it, as a branch of its own from one
/// input. A node and its value are named by the index of their layer. No node says which set a
/// layer convolves onto, since an inverse layer learns that only from its input.
template <class T, class Device>
Graph convolution_branches(const std::vector<Module<T, Device>*>& layers,
                           const LiveTensors<Accumulator<T>, Device>& tensors) {
  Graph graph;
  graph.scalar = scalar_type_of<T>;
  const int input = graph.add({InputOp()});
  bool is_in_branch = false;
  for (std::size_t index = 0; index < layers.size(); ++index) {
    const auto& parts = ModuleAccess::parts(*layers[index]);
    const auto stored = [&](const char* name) {
      const auto tensor = tensors.find(parts.own_name + "." + name);
      if (tensor == tensors.end()) return +Node::absent;
      const auto& value = tensor->second.value;
      return graph.add({ConstantOp{value.coords().capacity(),
                                   value.channels(),
                                   sum_type_of(graph.scalar),
                                   {},
                                   tensor->first}});
    };
    const auto add = [&](Op op, std::vector<int> inputs) {
      const std::string name = std::to_string(index);
      graph.outputs.back() = graph.add({std::move(op), std::move(inputs), name, name});
    };
    const auto* const convolution =
        exactly<Convolution, SubMConv3D, SparseConv3D, SparseConvTransposed3D, SparseInverseConv3D,
                SubMConv4D, SparseConv4D, SparseConvTransposed4D, SparseInverseConv4D, Linear>(
            layers, index);
    const auto* const norm = exactly<BatchNorm>(layers, index);
    const auto* const activate =
        exactly<Activate, ReLU, LeakyReLU, Sigmoid, Tanh, SiLU, GELU, Softplus>(layers, index);
    const int x = is_in_branch ? graph.outputs.back() : input;
    if (convolution != nullptr) {
      is_in_branch = true;
      graph.outputs.emplace_back();
      add(ConvolveOp{convolution->geometry(), {parts.parameters.front().groups}},
          {input, stored("weight"), input, stored("bias"), Node::absent});
    } else if (is_in_branch && norm != nullptr && norm->channels() == graph.forms[x].channels) {
      add(NormalizeOp{norm->norm()},
          {x, stored("weight"), stored("bias"), stored("running_mean"), stored("running_var")});
    } else if (is_in_branch && activate != nullptr) {
      add(ActivateOp{activate->activation()}, {x});
    } else {
      is_in_branch = false;
    }
  }
  return graph;
}

}  // namespace

/// A convolution that does the work of the layers after it that fuse() has merged into it.
template <class T, class Device>
class Sequential<T, Device>::Folded {
 public:
  Folded(const Exec<Device>& exec, const Convolution<T, Device>& layer, const Graph& fused,
         int node, const LiveTensors<Accumulator<T>, Device>& tensors)
      : end(std::stoul(fused.nodes[node].value_name) + 1),
        activation(fused.nodes[node].op.as<ConvolveOp>()->activation),
        layer_(layer),
        convolution_(exec, fused, node, tensors) {}

  Variable<T, Device> run(const Exec<Device>& exec, const Variable<T, Device>& x,
                          const std::optional<Variable<T, Device>>& residual,
                          const Activation& last) {
    return layer_.as_layer(exec, x.coords().communicator(), [&] {
      const CallName call(layer_.function());
      auto options = options_from<T, Device>(layer_.options());
      options.background = layer_.background_;
      options.walls = layer_.walls_;
      options.activation = last;
      if (residual) options.residual = residual->tensor();
      const auto route = layer_.route(exec, x.coords());
      return convolution_.run(exec, x.tensor(), route.geometry, route.target, options);
    });
  }

  const std::size_t end;  ///< the first layer that it does not stand for
  const Activation activation;

 private:
  const Convolution<T, Device>& layer_;
  FoldedConvolution<T, Device> convolution_;
};

template <class T, class Device>
Module<T, Device>& Sequential<T, Device>::operator[](std::size_t index) const {
  if (index >= size()) fail("Sequential", "got index ", index, " of ", size(), " layers");
  return *layers_[index];
}

template <class T, class Device>
Variable<T, Device> Sequential<T, Device>::forward(const Exec<Device>& exec,
                                                   const Variable<T, Device>& x) {
  return this->as_layer(exec, x.coords().communicator(),
                        [&] { return run(exec, x, std::nullopt, Activation::none()); });
}

template <class T, class Device>
Variable<T, Device> Sequential<T, Device>::run(const Exec<Device>& exec, Variable<T, Device> x,
                                               const std::optional<Variable<T, Device>>& residual,
                                               const Activation& activation) {
  const auto is_training = [](const Module<T, Device>* layer) {
    return ModuleAccess::mode(*layer).is_training;
  };
  std::vector<CoordinateSet<Device>> visited;  // an inverse layer may return to any of these
  for (std::size_t next = 0; next < layers_.size();) {
    visited.push_back(x.coords());
    // In training, a batch norm applies the ReLU after it.
    if (is_training(layers_[next]) && exactly<BatchNorm>(layers_, next) != nullptr) {
      auto& norm = static_cast<BatchNorm<T, Device>&>(*layers_[next]);
      const bool fits = !residual || (same_coords(x.coords(), residual->coords()) &&
                                      x.channels() == residual->channels());
      if (next + 1 == layers_.size() && activation.kind == Activation::Kind::relu && fits)
        return norm.forward_on_batch(exec, x, true, residual);
      if (exactly<ReLU>(layers_, next + 1) != nullptr) {
        x = norm.forward_on_batch(exec, x, true, std::nullopt);
        next += 2;
        continue;
      }
    }
    Folded* const folded = next < folded_.size() ? folded_[next].get() : nullptr;
    // The layers themselves give the same result, and a gradient for the input or a trace too.
    const bool is_recorded =
        is_recording() && (x.needs_gradient() || (residual && residual->needs_gradient()));
    if (folded == nullptr || is_recorded || is_tracing<Device>() ||
        std::any_of(layers_.begin() + next, layers_.begin() + folded->end, is_training)) {
      x = (*layers_[next++])(exec, x);
      continue;
    }
    next = folded->end;
    if (next == layers_.size() && folded->activation.kind == Activation::Kind::none)
      return folded->run(exec, x, residual, activation);
    x = folded->run(exec, x, std::nullopt, folded->activation);
  }
  if (residual) {
    const CallName call("add");
    x = combine(exec, x, *residual, Binary::add);
  }
  return activation.kind == Activation::Kind::none ? x : activate(exec, x, activation);
}

template <class T, class Device>
void Sequential<T, Device>::on_folding(const Exec<Device>* exec) {
  folded_.clear();
  if (exec == nullptr) return;
  const auto tensors = live_tensors(*this);
  const Graph fused = fuse(convolution_branches(layers_, tensors), Fusion::for_running);
  folded_.resize(layers_.size());
  for (int node = 0; node < fused.size(); ++node) {
    if (fused.nodes[node].op.as<ConvolveOp>() == nullptr) continue;
    const std::size_t index = std::stoul(fused.nodes[node].name);
    const auto& layer = static_cast<const Convolution<T, Device>&>(*layers_[index]);
    folded_[index] = std::make_shared<Folded>(*exec, layer, fused, node, tensors);
  }
}

#define INSTANTIATE(T, Device) template class Sequential<T, Device>;
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna::nn

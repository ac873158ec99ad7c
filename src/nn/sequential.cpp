#include <lacuna/core/detail/call_name.hpp>
#include <lacuna/nn/activations.hpp>
#include <lacuna/nn/sequential.hpp>
#include <lacuna/ops/algebra.hpp>
#include <lacuna/ops/structured.hpp>

#include "core/fail.hpp"
#include "core/instantiate.hpp"
#include "ops/weight_gradient.hpp"

#include <typeinfo>

namespace lacuna::nn {
namespace {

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

}  // namespace

template <class T, class Device>
Module<T, Device>& Sequential<T, Device>::operator[](std::size_t index) const {
  if (index >= size())
    lacuna::detail::fail("Sequential", "got index ", index, " of ", size(), " layers");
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
  std::vector<CoordinateSet<Device>> visited;  // an inverse layer may return to any of these
  for (std::size_t next = 0; next < layers_.size();) {
    visited.push_back(x.coords());
    // In training, a batch norm applies the ReLU after it.
    if (exactly<BatchNorm>(layers_, next) != nullptr && layers_[next]->is_training()) {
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
    const auto found = fused_.find(next);
    // The layers themselves give the same result, and a gradient for the input too.
    const bool is_recorded =
        is_recording() && (x.needs_gradient() || (residual && residual->needs_gradient()));
    if (found == fused_.end() || is_recorded || found->second.convolution->is_training() ||
        (found->second.norm != nullptr && found->second.norm->is_training())) {
      x = (*layers_[next++])(exec, x);
      continue;
    }
    Fused& fused = found->second;
    next = fused.end;
    const bool is_last = next == layers_.size() && fused.activation.kind == Activation::Kind::none;
    x = fused.convolution->as_layer(exec, x.coords().communicator(), [&] {
      const lacuna::detail::CallName call(fused.convolution->function());
      return is_last ? run_fused(exec, fused, x, residual, activation)
                     : run_fused(exec, fused, x, std::nullopt, fused.activation);
    });
    if (is_last) return x;
  }
  if (residual) {
    const lacuna::detail::CallName call("add");
    x = combine(exec, x, *residual, Binary::add);
  }
  return activation.kind == Activation::Kind::none ? x : activate(exec, x, activation);
}

template <class T, class Device>
std::optional<std::uint64_t> Sequential<T, Device>::writes_to(
    const Convolution<T, Device>& convolution, const BatchNorm<T, Device>* norm) {
  const auto writes = convolution.count_writes();
  if (!writes || norm == nullptr) return writes;
  const auto more = norm->count_writes();
  return more ? std::optional(*writes + *more) : std::nullopt;
}

template <class T, class Device>
Variable<T, Device> Sequential<T, Device>::run_fused(
    const Exec<Device>& exec, Fused& fused, const Variable<T, Device>& x,
    const std::optional<Variable<T, Device>>& residual, const Activation& activation) {
  const auto writes = writes_to(*fused.convolution, fused.norm);
  if (writes && writes != fused.writes) {
    fused.folded = fused.convolution->folded(exec, fused.norm);
    fused.writes = writes;
  }
  // A write through a View leaves no trace, so such a layer can keep no copy.
  std::optional<FoldedWeights<T, Device>> fresh;
  if (!writes) fresh = fused.convolution->folded(exec, fused.norm);
  const FoldedWeights<T, Device>& folded = fresh ? *fresh : fused.folded;
  auto options = lacuna::detail::options_from<T, Device>(fused.convolution->options());
  options.background = fused.convolution->background_;
  options.bias = folded.bias;
  options.activation = activation;
  if (residual) options.residual = residual->tensor();
  const auto route = fused.convolution->route(exec, x.coords());
  const auto with = [&](const auto& weights) {
    return convolve(exec, x.tensor(), weights, route.geometry, route.target, options);
  };
  return {exec, folded.packed ? with(*folded.packed) : with(folded.weights)};
}

template <class T, class Device>
void Sequential<T, Device>::on_folding(const Exec<Device>* exec) {
  fused_.clear();
  for (std::size_t first = 0; exec != nullptr && first < layers_.size(); ++first) {
    const auto* const convolution =
        exactly<Convolution, SubMConv3D, SparseConv3D, SparseConvTransposed3D, SparseInverseConv3D,
                Linear>(layers_, first);
    if (convolution == nullptr) continue;
    const auto* const norm = exactly<BatchNorm>(layers_, first + 1);
    const std::size_t after = first + (norm != nullptr ? 2 : 1);
    const auto* const last =
        exactly<Activate, ReLU, LeakyReLU, Sigmoid, Tanh, SiLU, GELU, Softplus>(layers_, after);
    fused_.emplace(
        first, Fused{convolution, norm, last != nullptr ? last->activation() : Activation::none(),
                     after + (last != nullptr ? 1 : 0), writes_to(*convolution, norm),
                     convolution->folded(*exec, norm)});
  }
}

#define INSTANTIATE(T, Device) template class Sequential<T, Device>;
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna::nn

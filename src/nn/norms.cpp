#include <lacuna/autodiff/operations.hpp>
#include <lacuna/core/detail/call_name.hpp>
#include <lacuna/nn/norms.hpp>

#include "core/fail.hpp"
#include "core/instantiate.hpp"
#include "nn/module_parts.hpp"
#include "nn/training_layers.hpp"

namespace lacuna::nn {
namespace {

using lacuna::detail::CallName;
using lacuna::detail::fail;

constexpr const char* name = "normalize";

const char* class_of(const Norm& norm) {
  constexpr const char* names[] = {"BatchNorm", "InstanceNorm", "GroupNorm",
                                   "LayerNorm", "RMSNorm",      "RowGroupNorm"};
  return names[static_cast<int>(norm.kind)];
}

}  // namespace

template <class T, class Device>
Normalization<T, Device>::Normalization(std::int32_t channels, const Norm& norm, bool is_affine)
    : channels_(channels), norm_(norm) {
  if (channels < 1 || norm.groups < 1 || channels % norm.groups != 0) {
    fail("Normalization", "got ", channels, " channels in ", norm.groups,
         " groups, expected at least one group, and equal ones");
  }
  if (is_affine) weight_ = this->add_parameter("weight", {channels}, {1, 0});
  if (is_affine && norm.kind != Norm::Kind::rms)
    bias_ = this->add_parameter("bias", {channels}, {});
  this->add_settings(class_of(norm), {{"epsilon", norm.epsilon}, {"groups", 1.0 * norm.groups}});
}

template <class T, class Device>
void Normalization<T, Device>::check_input(const Variable<T, Device>& x) const {
  if (x.channels() != channels_) {
    fail(name, "got ", x.channels(), " channels, expected ", channels_);
  }
}

template <class T, class Device>
Variable<T, Device> Normalization<T, Device>::forward(const Exec<Device>& exec,
                                                      const Variable<T, Device>& x) {
  return this->as_layer(exec, x.coords().communicator(), [&] {
    const CallName call(name);
    check_input(x);
    return normalize(exec, x, norm_, weight_, bias_);
  });
}

template <class T, class Device>
std::string Normalization<T, Device>::description() const {
  const bool is_grouped = norm_.kind == Norm::Kind::group || norm_.kind == Norm::Kind::row_group;
  return class_of(norm_) + ("(" + std::to_string(channels_)) +
         (is_grouped ? ", " + std::to_string(norm_.groups) + " groups)" : ")");
}

template <class T, class Device>
BatchNorm<T, Device>::BatchNorm(std::int32_t channels, const BatchNormConfig& config)
    : Normalization<T, Device>(channels, Norm::batch(config.epsilon), config.is_affine),
      config_(config),
      running_mean_(this->add_buffer("running_mean", {channels}, {})),
      running_{running_mean_.features(),
               this->add_buffer("running_var", {channels}, {1, 0}).features(), true},
      batches_(this->add_counter("num_batches_tracked")) {
  this->add_settings("BatchNorm", {{"momentum", config.momentum, true},
                                   {"is_per_sample", config.is_per_sample ? 1.0 : 0.0, true}});
}

template <class T, class Device>
Variable<T, Device> BatchNorm<T, Device>::forward(const Exec<Device>& exec,
                                                  const Variable<T, Device>& x) {
  using namespace lacuna::detail;
  if (ModuleAccess::mode(*this).is_training) return forward_on_batch(exec, x, false, std::nullopt);
  return this->as_layer(exec, x.coords().communicator(), [&] {
    const CallName call(name);
    this->check_input(x);
    const BatchNormLayerOp layer{config_.momentum, config_.is_per_sample};
    return normalize(exec, layer.marked(x, batches_), this->norm(), this->weight_, this->bias_,
                     running_);
  });
}

template <class T, class Device>
Variable<T, Device> BatchNorm<T, Device>::forward_on_batch(
    const Exec<Device>& exec, const Variable<T, Device>& x, bool rectifies,
    const std::optional<Variable<T, Device>>& residual) {
  return this->as_layer(exec, x.coords().communicator(), [&] {
    const CallName call(name);
    this->check_input(x);
    return lacuna::detail::normalize_batch<T, Device>(
        exec, x, {config_, this->weight_, this->bias_, running_mean_, running_, batches_},
        rectifies, residual);
  });
}

#define INSTANTIATE(T, Device)             \
  template class Normalization<T, Device>; \
  template class BatchNorm<T, Device>;
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna::nn

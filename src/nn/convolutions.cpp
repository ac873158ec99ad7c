#include <lacuna/coords/kernel_map.hpp>
#include <lacuna/core/detail/call_name.hpp>
#include <lacuna/nn/convolutions.hpp>

#include "coords/describe.hpp"
#include "core/instantiate.hpp"
#include "nn/inverse.hpp"
#include "nn/module_parts.hpp"
#include "ops/limits.hpp"

#include <cmath>

namespace lacuna::nn {
namespace {

using namespace lacuna::detail;

Shape weight_shape(std::int32_t inputs, std::int32_t outputs, const Geometry& geometry,
                   std::int32_t groups, bool is_linear) {
  check_channels("Convolution", inputs);
  check_channels("Convolution", outputs);
  check_groups("Convolution", groups, inputs, outputs);
  Shape shape = {outputs};
  const Index4 kernel =
      geometry.axes() == 4 ? geometry.kernel_4d() : Index4(geometry.filter_shape(), 1);
  for (int axis = 0; axis < geometry.axes() && !is_linear; ++axis) shape.push_back(kernel[axis]);
  shape.push_back(inputs / groups);
  return shape;
}

Initial by_fan(std::int32_t channels, const Geometry& geometry, std::int32_t groups) {
  return {0, std::sqrt(groups / (1.0 * channels * geometry.taps()))};
}

std::string brief(const Index4& size, int axes) {
  const bool is_even = size.first_three() == size[0] && (axes == 3 || size[3] == size[0]);
  return is_even ? std::to_string(size[0]) : describe(size, axes);
}

}  // namespace

template <class T, class Device>
Convolution<T, Device>::Convolution(std::int32_t inputs, std::int32_t outputs,
                                    const Geometry& geometry, const ConvConfig& config, Kind kind)
    : outputs_(outputs),
      groups_(config.groups),
      background_(config.background),
      walls_(config.walls),
      geometry_(geometry),
      kind_(kind),
      weight_(this->add_parameter(
          "weight", weight_shape(inputs, outputs, geometry, groups_, kind == Kind::linear),
          by_fan(kind == Kind::general && geometry.is_transposed() ? outputs : inputs, geometry,
                 groups_),
          kind == Kind::linear ? std::nullopt : std::optional(geometry), groups_)) {
  if (config.has_bias) {
    bias_ = this->add_parameter("bias", {outputs}, ModuleAccess::parameters(*this).front().initial);
  }
  const bool is_uniform = background_.is_uniform();
  const LayerSettings settings = settings_of(
      geometry, {{"groups", 1.0 * groups_}, {"background", is_uniform ? background_.first() : 0}});
  this->add_settings(kind == Kind::inverse ? inverse_layer_name(geometry) : "Convolution",
                     with_walls(settings, walls_, is_uniform ? Background() : background_));
  if (groups_ == 1) this->allow_pruning();
}

template <class T, class Device>
typename Convolution<T, Device>::Route Convolution<T, Device>::route(
    const Exec<Device>& exec, const CoordinateSet<Device>& input) const {
  if (kind_ != Kind::inverse) return {geometry_, output_coords(exec, input, geometry_)};
  const auto made = layer_to_invert<Device>(input, geometry_, nullptr);
  return {made.geometry.inverse(), made.source};
}

template <class T, class Device>
RecordedConvOptions<T, Device> Convolution<T, Device>::options() const {
  RecordedConvOptions<T, Device> options;
  options.groups = groups_;
  options.allow_tf32 = ModuleAccess::mode(*this).allow_tf32;
  options.bias = bias_;
  options.background = background_;
  options.walls = walls_;
  options.mask = mask();
  return options;
}

template <class T, class Device>
Variable<T, Device> Convolution<T, Device>::forward(const Exec<Device>& exec,
                                                    const Variable<T, Device>& x) {
  return this->as_layer(exec, x.coords().communicator(), [&] {
    const CallName call(function());
    const Route way = route(exec, x.coords());
    return convolve(exec, x, weight_, way.geometry, way.target, options());
  });
}

template <class T, class Device>
Variable<T, Device> Convolution<T, Device>::onto(const Exec<Device>& exec,
                                                 const Variable<T, Device>& x,
                                                 const CoordinateSet<Device>& target) const {
  return this->as_layer(exec, x.coords().communicator(), [&] {
    const CallName call(function());
    const Geometry geometry =
        kind_ == Kind::inverse ? layer_to_invert(x.coords(), geometry_, &target).geometry.inverse()
                               : geometry_;
    return convolve(exec, x, weight_, geometry, target, options());
  });
}

template <class T, class Device>
std::string Convolution<T, Device>::description() const {
  const bool is_submanifold = geometry_.support() == Support::submanifold;
  const int axes = geometry_.axes();
  const char* const general = geometry_.is_transposed() ? "SparseConvTransposed" : "SparseConv";
  const std::string names[] = {(is_submanifold ? "SubMConv" : general) + std::to_string(axes) + "D",
                               inverse_layer_name(geometry_), "Linear"};
  std::string text = names[static_cast<int>(kind_)] + "(" +
                     std::to_string(weight_.channels() * groups_) + " -> " +
                     std::to_string(outputs_);
  if (kind_ != Kind::linear) text += ", kernel " + brief(geometry_.kernel_4d(), axes);
  if (geometry_.has_tap_set()) text += ", " + std::to_string(geometry_.taps()) + " taps";
  if (geometry_.stride_4d() != 1) text += ", stride " + brief(geometry_.stride_4d(), axes);
  if (geometry_.padding_4d() != 0 && !is_submanifold)
    text += ", padding " + brief(geometry_.padding_4d(), axes);
  if (geometry_.dilation_4d() != 1) text += ", dilation " + brief(geometry_.dilation_4d(), axes);
  if (groups_ != 1) text += ", " + std::to_string(groups_) + " groups";
  if (!walls_.is_zero()) text += ", walls";
  if (mask()) text += ", 2:4";
  return text + (bias_ ? ")" : ", no bias)");
}

#define INSTANTIATE(T, Device) template class Convolution<T, Device>;
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna::nn

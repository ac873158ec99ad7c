#include "convolution.hpp"

#include "graph/markers.hpp"
#include "ops/convolve_op.hpp"
#include "values.hpp"

#include <algorithm>

namespace lacuna::python {
namespace {

using detail::ConvolveOp;

constexpr const char* name = "convolve";

template <class T, class Device>
Weights<const T, Device> weights_of(const Array& weights, const Geometry& geometry, Place place) {
  check_array(name, "weights", weights, element_of<T>(), place);
  const Shape& shape = weights.shape;
  // A layer of fewer axes leaves out leading ones of size 1.
  const int given = static_cast<int>(shape.size()) - 2;
  const int missing = geometry.axes() - given;
  bool fits = given >= 0 && missing >= 0;
  for (int axis = 0; fits && axis < geometry.axes(); ++axis) {
    fits = geometry.kernel_4d()[axis] == (axis < missing ? 1 : shape[1 + axis - missing]);
  }
  if (!fits) {
    Shape kernel;
    for (int axis = 0; axis < geometry.axes(); ++axis) kernel.push_back(geometry.kernel_4d()[axis]);
    fail(name, "got weights of shape ", detail::describe(shape), ", expected the kernel size ",
         detail::describe(kernel), " between the output and the input channels");
  }
  const Index3 k = geometry.filter_shape();
  return Weights<const T, Device>(static_cast<const T*>(weights.data), shape.front(), k[0], k[1],
                                  k[2], shape.back());
}

template <class T, class Device>
SparseTensor<T, Device> tensor_on(const Array& features, const Handle& set, Place place) {
  return tensor_of<T, Device>(name, features, value_in<Device>(name, set, place).set(), place);
}

/// Calls `body(exec, zero)` for the device and the scalar type of `x`.
template <class Body>
auto with_types_of(const Array& x, const Body& body) {
  return on_device(x.place, [&](const auto& exec) {
    return detail::with_scalar(scalar_in(name, x), [&](auto zero) { return body(exec, zero); });
  });
}

}  // namespace

Convolution::Convolution(detail::Op op, int algorithm, bool allow_tf32) : op_(std::move(op)) {
  if (op_.as<ConvolveOp>() == nullptr) fail(name, "got the operation ", op_.about().name);
  ConvolveOp own = *op_.as<ConvolveOp>();
  own.settings.algorithm = static_cast<Algorithm>(std::clamp(algorithm, 0, 2));
  own.settings.allow_tf32 = allow_tf32;
  op_ = own;
}

void Convolution::output(const Array& x, const Handle& input, const Array& weights,
                         const std::optional<Array>& bias, const Handle& target,
                         const Array& y) const {
  const ConvolveOp& op = *op_.as<ConvolveOp>();
  const Place place = x.place;
  with_types_of(x, [&](const auto& exec, auto zero) {
    using T = decltype(zero);
    using Device = LACUNA_DEVICE_OF(exec);
    ConvOptions<T, Device> options;
    options.groups = op.settings.groups;
    options.allow_tf32 = op.settings.allow_tf32;
    options.algorithm = op.settings.algorithm;
    if (bias) options.bias = vector_of<const T, Device>(name, "biases", *bias, place);
    convolve_into<T, Device>(exec, tensor_on<T, Device>(x, input, place),
                             weights_of<T, Device>(weights, op.geometry, place), op.geometry,
                             tensor_on<T, Device>(y, target, place), options);
  });
}

Array Convolution::input_gradient(const Array& upstream, const Handle& target, const Array& weights,
                                  const Handle& input) const {
  const ConvolveOp& op = *op_.as<ConvolveOp>();
  const Place place = upstream.place;
  return with_types_of(upstream, [&](const auto& exec, auto zero) {
    using T = decltype(zero);
    using Device = LACUNA_DEVICE_OF(exec);
    const auto gradient =
        convolve_input_gradient(exec, tensor_on<T, Device>(upstream, target, place),
                                weights_of<T, Device>(weights, op.geometry, place), op.geometry,
                                value_in<Device>(name, input, place).set(), op.settings);
    return take_view(gradient.features(), place);
  });
}

Array Convolution::weight_gradient(const Array& x, const Handle& input, const Array& upstream,
                                   const Handle& target) const {
  const ConvolveOp& op = *op_.as<ConvolveOp>();
  const Place place = x.place;
  return with_types_of(x, [&](const auto& exec, auto zero) {
    using T = decltype(zero);
    using Device = LACUNA_DEVICE_OF(exec);
    return take_view(convolve_weight_gradient(exec, tensor_on<T, Device>(x, input, place),
                                              tensor_on<T, Device>(upstream, target, place),
                                              op.geometry, op.settings),
                     place);
  });
}

}  // namespace lacuna::python

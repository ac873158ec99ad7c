#include "convolution.hpp"

#include <lacuna/core/allocator.hpp>

#include "coords/checked_call.hpp"
#include "core/buffer.hpp"
#include "core/runs.hpp"
#include "graph/markers.hpp"
#include "ops/convolve_op.hpp"
#include "ops/input_gradient.hpp"
#include "ops/weight_gradient.hpp"
#include "values.hpp"

#include <algorithm>

namespace lacuna::python {
namespace {

using detail::ConvolveOp;
using detail::HeldWeights;

constexpr const char* name = "convolve";

void check_kernel(const Array& weights, const Geometry& geometry) {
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
}

template <class T, class Device>
Weights<const T, Device> weights_at(const void* data, std::int64_t outputs,
                                    const Geometry& geometry, std::int64_t inputs) {
  const Index3 k = geometry.filter_shape();
  return Weights<const T, Device>(static_cast<const T*>(data), outputs, k[0], k[1], k[2], inputs);
}

/// Whether a parameter has the type of the sums of T, and not T itself. It must have one of them.
template <class T>
bool is_wide(const char* what, const Array& values, Place place) {
  const bool is_float = sizeof(T) == 2 && values.element == Element::float32;
  check_array(name, what, values, is_float ? Element::float32 : element_of<T>(), place);
  return is_float;
}

template <class T>
struct Round {
  const float* values;
  std::int64_t count;
  T* rounded;

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t run) const {
    const std::int64_t first = run * detail::run_length;
    const auto own =
        static_cast<int>(detail::smaller<std::int64_t>(detail::run_length, count - first));
    detail::store_run(rounded + first, own, detail::load_run<float>(values + first, own));
  }
};

template <class T, class Device>
detail::Buffer<T> scratch(const Exec<Device>& exec, std::int64_t count, Spare spare) {
  const bool fits = count * std::int64_t{sizeof(T)} <= spare.bytes &&
                    detail::is_aligned(spare.data, Allocator::alignment);
  if (fits) return {static_cast<T*>(spare.data), count, nullptr};
  return detail::allocate_buffer<T, Device>(exec, name, count);
}

/// The values themselves, or a rounded copy.
template <class T, class Device>
detail::Buffer<T> rounded(const Exec<Device>& exec, const char* what, const Array& values,
                          Place place, Spare spare = {}) {
  const std::int64_t count = values.size();
  if (!is_wide<T>(what, values, place)) return {static_cast<T*>(values.data), count, nullptr};
  auto copy = scratch<T, Device>(exec, count, spare);
  if constexpr (sizeof(T) == 2) {
    detail::for_each_index(exec, "lacuna::convolve::round",
                           detail::ceil_divide<std::int64_t>(count, detail::run_length),
                           Round<T>{static_cast<const float*>(values.data), count, copy.data});
  }
  return copy;
}

template <class T>
HeldWeights held(const Array& weights, Place place) {
  return {weights.data,
          is_wide<T>("weights", weights, place) ? HeldWeights::wide : HeldWeights::plain};
}

/// `weights` may also be their gradient.
bool has_channels(const Array& weights, std::int64_t groups, const Array& x, const Array& y) {
  const std::int64_t outputs = weights.shape.front();
  return groups >= 1 && outputs % groups == 0 && weights.shape.back() * groups == x.shape[1] &&
         outputs == y.shape[1];
}

void check_channels(const Array& weights, std::int64_t groups, const Array& x, const Array& y) {
  if (!has_channels(weights, groups, x, y)) {
    fail(name, "got weights of shape ", detail::describe(weights.shape), " in ", groups,
         " groups, expected ones from ", x.shape[1], " to ", y.shape[1], " channels");
  }
}

template <class T, class Device>
SparseTensor<T, Device> tensor_on(const Array& features, const Handle& set, Place place) {
  return tensor_of<T, Device>(name, features, value_in<Device>(name, set, place).set(), place);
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
                         const std::optional<Array>& bias, const Handle& target, const Array& y,
                         void* transposed, Spare spare) const {
  const ConvolveOp& op = *op_.as<ConvolveOp>();
  const Place place = x.place;
  with_types_of(name, x, [&](const auto& exec, auto zero) {
    using T = decltype(zero);
    using Device = LACUNA_DEVICE_OF(exec);
    const auto from = tensor_on<T, Device>(x, input, place);
    const auto to = tensor_on<T, Device>(y, target, place);
    check_kernel(weights, op.geometry);
    detail::Buffer<T> filters;
    // convolve_into() explains channels that do not fit.
    if (transposed != nullptr && has_channels(weights, op.settings.groups, x, y)) {
      filters = scratch<T, Device>(exec, weights.size(), spare);
      detail::transpose_filters<T, Device>(
          exec, held<T>(weights, place), {from.channels(), to.channels(), op.settings.groups},
          from.coords(), op.geometry, to.coords(), static_cast<T*>(transposed), filters.data);
    } else {
      filters = rounded<T, Device>(exec, "weights", weights, place, spare);
    }
    auto options = detail::options_from<T, Device>(op.settings);
    detail::Buffer<T> shifts;
    if (bias) {
      check_array(name, "biases", *bias, bias->element, place, 1);
      shifts = rounded<T, Device>(exec, "biases", *bias, place);
      options.bias = Vector<const T, Device>(shifts.data, shifts.size);
    }
    convolve_into<T, Device>(exec, from,
                             weights_at<T, Device>(filters.data, weights.shape.front(), op.geometry,
                                                   weights.shape.back()),
                             op.geometry, to, options);
  });
}

void Convolution::input_gradient(const Array& upstream, const Handle& target, const Array& weights,
                                 const void* transposed, const Handle& input,
                                 const Array& gradient) const {
  const ConvolveOp& op = *op_.as<ConvolveOp>();
  const Place place = upstream.place;
  with_types_of(name, upstream, [&](const auto& exec, auto zero) {
    using T = decltype(zero);
    using Device = LACUNA_DEVICE_OF(exec);
    const auto from = tensor_on<T, Device>(upstream, target, place);
    const auto to = tensor_on<T, Device>(gradient, input, place);
    check_kernel(weights, op.geometry);
    check_channels(weights, op.settings.groups, gradient, upstream);
    const HeldWeights filters = transposed != nullptr
                                    ? HeldWeights{transposed, HeldWeights::transposed}
                                    : held<T>(weights, place);
    detail::write_input_gradient<T, Device>(exec, from, filters, op.geometry, op.settings, to, {});
  });
}

void Convolution::weight_gradient(const Array& x, const Handle& input, const Array& upstream,
                                  const Handle& target, const Array& gradient) const {
  const ConvolveOp& op = *op_.as<ConvolveOp>();
  const Place place = x.place;
  with_types_of(name, x, [&](const auto& exec, auto zero) {
    using T = decltype(zero);
    using Device = LACUNA_DEVICE_OF(exec);
    const auto from = tensor_on<T, Device>(x, input, place);
    const auto to = tensor_on<T, Device>(upstream, target, place);
    check_kernel(gradient, op.geometry);
    check_channels(gradient, op.settings.groups, x, upstream);
    auto* const sums =
        values_in<Accumulator<T>>(name, "gradients", gradient, place, gradient.size());
    detail::checked_call<Device>(exec, "convolve_weight_gradient", {from, to}, {}, [&] {
      detail::write_weight_gradient(exec, from, to, op.geometry, op.settings, sums, {});
    });
  });
}

}  // namespace lacuna::python

#include "operations.hpp"

#include <lacuna/autodiff/backward.hpp>
#include <lacuna/autodiff/operations.hpp>

#include "values.hpp"

namespace lacuna::python {
namespace {

using detail::Op;
using detail::Value;
using detail::ValueKind;
using detail::Values;

Place place_of(const Op& op, const std::vector<Operand>& inputs) {
  for (const auto& [values, handle] : inputs) {
    if (values || handle) return values ? values->place : handle->place;
  }
  fail(op.about().function, "got no input");
}

template <class T, class Device>
Variable<T, Device> variable_of(const Exec<Device>& exec, const char* operation,
                                const Operand& input, Place place) {
  const auto& [values, handle] = input;
  check_array(operation, "features", *values, element_of<T>(), place, 2);
  const auto set = handle ? value_in<Device>(operation, *handle, place).set()
                          : row_list<Device>(exec, values->shape[0]);
  return {exec, tensor_of<T, Device>(operation, *values, set, place), Memory::share};
}

/// Op::call trusts the kinds of its inputs, so they are checked here.
template <class Device>
Values<Device> values_of(const Exec<Device>& exec, const Op& op, const std::vector<Operand>& inputs,
                         Place place) {
  const char* const operation = op.about().function;
  const auto& slots = op.type().inputs;
  if (!op.type().has_kernel() || inputs.size() != slots.size()) {
    fail(operation, "got ", inputs.size(), " inputs, expected ", slots.size());
  }
  Values<Device> values(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].first) {
      detail::with_scalar(scalar_in(operation, *inputs[i].first), [&](auto zero) {
        values[i] = variable_of<decltype(zero), Device>(exec, operation, inputs[i], place);
      });
    } else if (inputs[i].second) {
      values[i] = value_in<Device>(operation, *inputs[i].second, place);
    }
    const ValueKind kind = values[i].kind();
    const bool fits = kind == ValueKind::none
                          ? slots[i].is_optional
                          : kind == slots[i].kind || slots[i].kind == ValueKind::set;
    if (!fits) fail(operation, "got another kind of value than it takes as input ", i);
  }
  return values;
}

/// A result that only passes an input on does not own its memory.
template <class T, class Device>
Array array_of(const Exec<Device>& exec, const Variable<T, Device>& y, Place place) {
  const auto& features = y.features();
  return features.use_count() > 0 ? take_view(features, place) : copy_view(exec, features, place);
}

template <class T, class Device>
std::vector<Array> gradients_in(const Exec<Device>& exec, const Op& op,
                                const std::vector<Operand>& inputs, const Array& upstream,
                                const std::vector<Array>& directions, Place place) {
  using Tensor = Variable<T, Device>;
  const char* const operation = op.about().function;
  const auto leaf = [&](const Array& values, const CoordinateSet<Device>& set) {
    return Tensor::leaf(exec, tensor_of<T, Device>(operation, values, set, place), Memory::share);
  };
  Values<Device> values = values_of<Device>(exec, op, inputs, place);
  std::vector<Tensor> leaves;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].first) values[i] = leaves.emplace_back(leaf(*inputs[i].first, values[i].set()));
  }
  const Tensor y = detail::variable_in<T, Device>(exec, op.call<Device>(exec, values));
  const Tensor seed = leaf(upstream, y.coords());
  auto found = gradients(exec, y, leaves, directions.empty() ? Tape::release : Tape::extend, seed);
  if (!directions.empty()) {
    std::optional<Tensor> sum;
    for (std::size_t i = 0; i < found.size(); ++i) {
      const Tensor term = dot(exec, found[i], leaf(directions.at(i), found[i].coords()));
      sum = sum ? combine(exec, *sum, term, Binary::add) : term;
    }
    leaves.push_back(seed);
    found = gradients(exec, *sum, leaves);
  }
  std::vector<Array> results;
  results.reserve(found.size());
  for (const Tensor& gradient : found) results.push_back(array_of(exec, gradient, place));
  return results;
}

void check_result(const Op& op, bool is_tensor) {
  if ((op.type().result.kind == ValueKind::tensor) != is_tensor) {
    fail(op.about().function, is_tensor ? "makes no tensor" : "makes a tensor");
  }
}

}  // namespace

Handle derive(const Op& op, const std::vector<Operand>& inputs) {
  check_result(op, false);
  const Place place = place_of(op, inputs);
  return on_device(place, [&](const auto& exec) {
    using Device = LACUNA_DEVICE_OF(exec);
    return handle_of(exec, op.call<Device>(exec, values_of<Device>(exec, op, inputs, place)),
                     place);
  });
}

Array compute(const Op& op, const std::vector<Operand>& inputs) {
  check_result(op, true);
  const Place place = place_of(op, inputs);
  return on_device(place, [&](const auto& exec) {
    using Device = LACUNA_DEVICE_OF(exec);
    const Value<Device> y = op.call<Device>(exec, values_of<Device>(exec, op, inputs, place));
    return std::visit([&](const auto& x) { return array_of(exec, x, place); }, y.variable());
  });
}

std::vector<Array> differentiate(const Op& op, const std::vector<Operand>& inputs,
                                 const Array& upstream, const std::vector<Array>& directions) {
  check_result(op, true);
  const Place place = upstream.place;
  return on_device(place, [&](const auto& exec) {
    using Device = LACUNA_DEVICE_OF(exec);
    return upstream.element == Element::float64
               ? gradients_in<double, Device>(exec, op, inputs, upstream, directions, place)
               : gradients_in<float, Device>(exec, op, inputs, upstream, directions, place);
  });
}

}  // namespace lacuna::python

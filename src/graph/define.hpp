// Makes a row of the table from an operation's struct. What its inputs are, and how to call it with
// values whose types are known only at run time, both follow from the signature of its run(), or of
// its record() if it has that.

#pragma once

#include "core/instantiate.hpp"
#include "graph/apply.hpp"

namespace lacuna::detail {

/// For each type of parameter its slot, read from the signature for `T = half`, and how to take it
/// from a list of values.
template <class Parameter>
struct Binding;

template <template <class, class> class Tensor, class T, class Device>
struct TensorBinding {
  static constexpr Slot slot = {
      ValueKind::tensor, std::is_same_v<T, half> ? Slot::Scalar::of_t : Slot::Scalar::of_sums};
  static Variable<T, Device> take(const Exec<Device>& exec, const Values<Device>& inputs,
                                  std::size_t index) {
    return variable_in<T, Device>(exec, inputs[index]);
  }
};
template <class T, class Device>
struct Binding<SparseTensor<T, Device>> : TensorBinding<SparseTensor, T, Device> {};
template <class T, class Device>
struct Binding<Variable<T, Device>> : TensorBinding<Variable, T, Device> {};

template <class Tensor>
struct Binding<std::optional<Tensor>> {
  static constexpr Slot slot = {ValueKind::tensor, Binding<Tensor>::slot.scalar, true};
  template <class Space, class Inputs>
  static auto take(const Space& exec, const Inputs& inputs, std::size_t index) {
    std::optional<decltype(Binding<Tensor>::take(exec, inputs, index))> x;
    if (inputs[index].kind() != ValueKind::none) x = Binding<Tensor>::take(exec, inputs, index);
    return x;
  }
};

template <class Tensor>
struct Binding<std::vector<Tensor>> {
  static constexpr Slot slot = {ValueKind::tensor, Binding<Tensor>::slot.scalar, false, true};
  template <class Space, class Inputs>
  static auto take(const Space& exec, const Inputs& inputs, std::size_t index) {
    std::vector<decltype(Binding<Tensor>::take(exec, inputs, index))> parts;
    for (; index < inputs.size(); ++index)
      parts.push_back(Binding<Tensor>::take(exec, inputs, index));
    return parts;
  }
};

template <class Device>
struct Binding<AnyVariable<Device>> {
  static constexpr Slot slot = {ValueKind::tensor};
  static auto take(const Exec<Device>& /*exec*/, const Values<Device>& inputs, std::size_t index) {
    return inputs[index].variable();
  }
};

template <class Device>
struct Binding<CoordinateSet<Device>> {
  static constexpr Slot slot = {ValueKind::set};
  static auto take(const Exec<Device>& /*exec*/, const Values<Device>& inputs, std::size_t index) {
    return inputs[index].set();
  }
};

template <class Device>
struct Binding<RowMap<Device>> {
  static constexpr Slot slot = {ValueKind::map};
  static auto take(const Exec<Device>& /*exec*/, const Values<Device>& inputs, std::size_t index) {
    return inputs[index].map();
  }
};

template <class Device>
struct Binding<PointCloud<Device>> {
  static constexpr Slot slot = {ValueKind::cloud};
  static auto take(const Exec<Device>& /*exec*/, const Values<Device>& inputs, std::size_t index) {
    return inputs[index].cloud();
  }
};

/// It comes after all the inputs.
template <class Held>
struct Binding<Hint<Held>> {
  static constexpr Slot slot = {ValueKind::none};
  template <class Space, class Inputs>
  static Hint<Held> take(const Space& /*exec*/, const Inputs& /*inputs*/, std::size_t /*index*/) {
    return {};
  }
};

template <class Member>
struct Signature;

template <class Result, class O, class Space, class... Parameters>
struct Signature<Result (O::*)(const Space&, const Parameters&...) const> {
  static void describe(OpType& type) {
    for (const Slot& slot : std::initializer_list<Slot>{Binding<Parameters>::slot...}) {
      if (slot.kind != ValueKind::none) type.inputs.push_back(slot);
    }
    type.result = Binding<Result>::slot;
  }

  template <class T, class Device, std::size_t... indices>
  static Value<Device> call(const O& op, const Space& exec,
                            [[maybe_unused]] const Values<Device>& inputs,
                            std::index_sequence<indices...> /*unused*/) {
    return apply<T, Device>(exec, op, Binding<Parameters>::take(exec, inputs, indices)...);
  }
  using Indices = std::index_sequence_for<Parameters...>;
};

template <class O, class = void>
inline constexpr bool has_scalar_parameter = has_record<O>;
template <class O>
inline constexpr bool
    has_scalar_parameter<O, std::void_t<decltype(&O::template run<float, HostDevice>)>> = true;

template <class O, class = void>
inline constexpr bool has_own_scalar = false;
template <class O>
inline constexpr bool has_own_scalar<O, std::void_t<decltype(O::scalar)>> = true;

template <class O, class T, class Device>
constexpr auto member_of() {
  if constexpr (has_record<O>) {
    return &O::template record<T, Device>;
  } else if constexpr (has_scalar_parameter<O>) {
    return &O::template run<T, Device>;
  } else {
    return &O::template run<Device>;
  }
}

template <class O, class T, class Device>
Value<Device> call_in(const O& op, const Exec<Device>& exec, const Values<Device>& inputs) {
  using Member = Signature<decltype(member_of<O, T, Device>())>;
  return Member::template call<T, Device>(op, exec, inputs, typename Member::Indices());
}

template <class O, class Device>
void call_erased(const void* erased, const void* instance, const void* values,
                 [[maybe_unused]] ScalarType scalar, void* result) {
  const O& op = *static_cast<const O*>(erased);
  const auto& exec = *static_cast<const Exec<Device>*>(instance);
  const auto& inputs = *static_cast<const Values<Device>*>(values);
  auto& y = *static_cast<Value<Device>*>(result);
  if constexpr (has_scalar_parameter<O>) {
    y = with_scalar(
        scalar, [&](auto zero) { return call_in<O, decltype(zero), Device>(op, exec, inputs); });
  } else {
    y = call_in<O, void, Device>(op, exec, inputs);
  }
}

/// All of a row but its signature.
template <class O>
OpType basic_type() {
  OpType type{O::info, {}, {ValueKind::none}, nullptr, nullptr, nullptr};
  type.copy = [](const void* op) -> std::shared_ptr<void> {
    return op != nullptr ? std::make_shared<O>(*static_cast<const O*>(op)) : std::make_shared<O>();
  };
  type.fields = [](void* op, Fields& fields) { static_cast<O*>(op)->fields(fields); };
  type.infer = [](const void* op, const Forms& inputs) -> Form {
    return static_cast<const O*>(op)->infer(inputs);
  };
  if constexpr (has_own_scalar<O>) {
    type.own_scalar = [](void* op) -> ScalarType& { return static_cast<O*>(op)->scalar; };
  }
  return type;
}

template <class O>
OpType full_type() {
  OpType type = basic_type<O>();
  Signature<decltype(member_of<O, half, HostDevice>())>::describe(type);
  type.call_on_host = call_erased<O, HostDevice>;
  type.call_on_device = call_erased<O, DefaultDevice>;
  return type;
}

}  // namespace lacuna::detail

/// Goes once for each operation, in `lacuna::detail`.
#define LACUNA_DEFINE_OP(O)                    \
  const OpType& row_of(const O* /*op*/) {      \
    static const OpType type = full_type<O>(); \
    return type;                               \
  }

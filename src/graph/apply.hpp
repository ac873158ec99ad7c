#pragma once

#include <lacuna/coords/point_cloud.hpp>
#include <lacuna/core/detail/call_name.hpp>

#include "autodiff/rules.hpp"
#include "coords/checked_call.hpp"
#include "graph/tracer.hpp"

#include <type_traits>

/// The one way into an operation.
namespace lacuna::detail {

template <class>
inline constexpr bool is_tensor = false;
template <class T, class Device>
inline constexpr bool is_tensor<SparseTensor<T, Device>> = true;

template <class>
inline constexpr bool is_variable = false;
template <class T, class Device>
inline constexpr bool is_variable<Variable<T, Device>> = true;
template <class T, class Device>
inline constexpr bool is_variable<std::vector<Variable<T, Device>>> = true;

template <class Device>
inline constexpr bool is_variable<AnyVariable<Device>> = true;

template <class O, class = void>
inline constexpr bool has_record = false;
template <class O>
inline constexpr bool has_record<O, std::void_t<decltype(&O::template record<float, HostDevice>)>> =
    true;

/// Calls `visit` with each tensor, set, map or cloud in an argument, and with nullopt for one that
/// was left out.
template <class Argument, class Visit>
void each_input(const Argument& argument, const Visit& visit) {
  visit(argument);
}
template <class Held, class Visit>
void each_input(const Hint<Held>& /*argument*/, const Visit& /*visit*/) {}
template <class Tensor, class Visit>
void each_input(const std::optional<Tensor>& argument, const Visit& visit) {
  argument ? visit(*argument) : visit(std::nullopt);
}
template <class Tensor, class Visit>
void each_input(const std::vector<Tensor>& argument, const Visit& visit) {
  for (const Tensor& part : argument) visit(part);
}
template <class... Tensors, class Visit>
void each_input(const std::variant<Tensors...>& argument, const Visit& visit) {
  std::visit(visit, argument);
}

/// An argument as run() takes it.
template <class Argument>
const Argument& untaped(const Argument& argument) {
  return argument;
}
template <class T, class Device>
const SparseTensor<T, Device>& untaped(const Variable<T, Device>& x) {
  return x.tensor();
}
template <class T, class Device>
std::optional<SparseTensor<T, Device>> untaped(const std::optional<Variable<T, Device>>& x) {
  return x ? std::optional(x->tensor()) : std::nullopt;
}
template <class T, class Device>
std::vector<SparseTensor<T, Device>> untaped(const std::vector<Variable<T, Device>>& parts) {
  std::vector<SparseTensor<T, Device>> tensors;
  tensors.reserve(parts.size());
  for (const auto& part : parts) tensors.push_back(part.tensor());
  return tensors;
}

/// run(), and on Variables also the record of its gradient. A rule numbers its inputs among the
/// tensors alone.
template <class T, class Device, class O, class... Arguments>
auto evaluate(const Exec<Device>& exec, const O& op, const Arguments&... arguments) {
  constexpr bool is_taped = (is_variable<Arguments> || ...);
  if constexpr (std::is_void_v<T>) {
    return op.template run<Device>(exec, arguments...);
  } else if constexpr (is_taped && has_record<O>) {
    return op.template record<T, Device>(exec, arguments...);
  } else {
    auto y = op.template run<T, Device>(exec, untaped(arguments)...);
    if constexpr (is_taped && is_tensor<decltype(y)>) {
      std::vector<Operand<Device>> operands;
      bool is_needed = is_recomputing<Device>();
      const auto take = [&](const auto& input) {
        using Given = std::decay_t<decltype(input)>;
        if constexpr (std::is_same_v<Given, std::nullopt_t>) {
          operands.emplace_back(std::optional<Variable<T, Device>>());
        } else if constexpr (is_variable<Given>) {
          operands.emplace_back(input);
          is_needed = is_needed || input.needs_gradient();
        }
      };
      if (is_recording()) (each_input(arguments, take), ...);
      using Result = Variable<typename decltype(y)::value_type, Device>;
      if (!is_needed) return Result(exec, y);
      return record_new(
          exec, O::info.function, y, operands,
          op.template gradient<T, Device>(own_result(exec, y), arguments...),
          O::info.has(OpInfo::first_derivatives_only) ? Derivatives::first : Derivatives::higher);
    } else {
      return y;
    }
  }
}

/// Runs `op` on tensors or on Variables. `T` is its scalar type, or void if it has no tensors.
///
/// An error names the user's call, and one on any rank is thrown on all. The ranks compare the
/// operation, its settings and the form of its inputs. The pool learns that `exec` reads those. The
/// tape and any trace take note.
template <class T, class Device, class O, class... Arguments, class = decltype(O::info)>
auto apply(const Exec<Device>& exec, const O& op, const Arguments&... arguments) {
  const CallName name(O::info.function);
  InputList<Device> inputs;
  [[maybe_unused]] const auto list = [&](const auto& input) { inputs.add(untaped(input)); };
  (each_input(arguments, list), ...);
  const Communicator& ranks = inputs.ranks();
  return collective_call(ranks, [&] {
    std::vector<Setting> settings;
    if (ranks.is_distributed()) {
      Fields fields = Fields::logging_to(settings);
      O(op).fields(fields);
    }
    const Call<Device> call(exec, O::info.function, inputs, settings);

    // What the operation does inside is no part of the trace.
    const typename Tracer<Device>::Scope pause(nullptr);
    Tracer<Device>* const tracer = pause.outer();
    std::vector<int> values;
    [[maybe_unused]] const auto find = [&](const auto& input) {
      values.push_back(tracer->value_of(input));
    };
    if (tracer != nullptr) (each_input(arguments, find), ...);
    auto result = evaluate<T, Device>(exec, op, arguments...);
    if (tracer != nullptr) tracer->mark(result, tracer->add(op, values));
    return result;
  });
}

}  // namespace lacuna::detail

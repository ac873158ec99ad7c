#pragma once

#include <lacuna/autodiff/variable.hpp>

#include <cstddef>
#include <functional>
#include <string>
#include <variant>
#include <vector>

/// Defining an operation. The library's own are made this way too.
namespace lacuna {

namespace detail {
template <class Device>
using AnyVariable = std::variant<Variable<double, Device>, Variable<float, Device>,
                                 Variable<half, Device>, Variable<bfloat16, Device>>;

struct TapeAccess {
  template <class Handle>
  static auto& node(Handle& handle) {
    return handle.node_;
  }
  template <class Handle>
  static auto& instance(Handle& handle) {
    return handle.exec_;
  }
  template <class Handle>
  static auto& value(Handle& handle) {
    return handle.value_;
  }
  template <class Handle>
  static auto& memory(Handle& handle) {
    return handle.memory_;
  }
  template <class Handle>
  static auto& slots(Handle& handle) {
    return handle.slots_;
  }
};
}  // namespace detail

/// An input of an operation: a Variable of any scalar type, or an optional one.
template <class Device = DefaultDevice>
class Operand {
 public:
  template <class T>
  Operand(const Variable<T, Device>& x) : node_(detail::TapeAccess::node(x)) {}
  template <class T>
  Operand(const std::optional<Variable<T, Device>>& x)
      : node_(x ? detail::TapeAccess::node(*x) : nullptr) {}

 private:
  friend struct detail::TapeAccess;
  std::shared_ptr<detail::TapeNode<Device>> node_;
};

/// Where a rule puts the gradients of its inputs, by their position. One left unset counts as zero.
template <class Device = DefaultDevice>
class InputGradients {
 public:
  [[nodiscard]] bool wants(std::size_t input) const { return slots_.at(input).is_wanted; }

  /// It must have the input's scalar type, set and channels.
  template <class T>
  void set(std::size_t input, const Variable<T, Device>& gradient) {
    slots_.at(input).gradient = gradient;
  }

 private:
  friend struct detail::TapeAccess;
  struct Slot {
    bool is_wanted = false;
    std::optional<detail::AnyVariable<Device>> gradient;
    /// The gradient may be given as this rank's part, for the pass to sum over `parts_of`.
    bool takes_part = false;
    Communicator parts_of;
    /// What the input has received so far. A rule that adds it to `gradient` itself says so.
    const detail::AnyVariable<Device>* earlier = nullptr;
    bool includes_earlier = false;
  };
  std::vector<Slot> slots_;
};

/// A vector-Jacobian product. It captures the Variables or tensors that it needs by value. They
/// keep the values that they had in record(), and are freed as soon as the rule has run.
template <class T, class Device = DefaultDevice>
using Rule = std::function<void(const Exec<Device>& exec, const Variable<T, Device>& upstream,
                                InputGradients<Device>& gradients)>;

enum class Derivatives {
  first,   ///< asking for a gradient of the gradient throws
  higher,  ///< the rule is made of operations on Variables, and so has a gradient itself
};

/// Makes `result` the outcome of an operation on `inputs`. It is a constant if none of them needs a
/// gradient, or within NoGradient.
template <class T, class Device>
Variable<T, Device> record(const Exec<Device>& exec, const std::string& name,
                           const SparseTensor<T, Device>& result,
                           const detail::NonDeduced<std::vector<Operand<Device>>>& inputs,
                           detail::NonDeduced<Rule<T, Device>> rule,
                           Derivatives derivatives = Derivatives::first);

}  // namespace lacuna

#pragma once

#include <lacuna/autodiff/variable.hpp>
#include <lacuna/matrix/batch_algebra.hpp>

#include <optional>

/// The operations of `matrix/batch_algebra.hpp` on Variables, with derivatives of any order. A
/// dense operand is a Variable whose features are the stacked matrix. Its set must not be
/// distributed, and all its rows must be active.
namespace lacuna::batched {

/// A pattern whose values are a Variable.
template <class T, class Device = DefaultDevice>
class VariableMatrices {
 public:
  using value_type = T;
  using device_type = Device;

  /// `values` lies on row_list(), with the features that Matrices::values() would have. It may be
  /// a leaf, a module's parameter or the result of other operations.
  VariableMatrices(const Pattern<Device>& pattern, const Variable<T, Device>& values);
  /// A constant, which shares the values of `a`.
  VariableMatrices(const Exec<Device>& exec, const Matrices<T, Device>& a);
  /// The same, for values whose gradient is wanted.
  static VariableMatrices leaf(const Exec<Device>& exec, const Matrices<T, Device>& a);

  // The matrices follow the values, which a rule that captures them may copy.
  VariableMatrices(const VariableMatrices& other);
  VariableMatrices& operator=(const VariableMatrices& other) = default;
  ~VariableMatrices() = default;

  [[nodiscard]] const Matrices<T, Device>& matrices() const { return matrices_; }
  [[nodiscard]] const Pattern<Device>& pattern() const { return matrices_.pattern(); }
  [[nodiscard]] const Variable<T, Device>& values() const { return values_; }

 private:
  Variable<T, Device> values_;
  Matrices<T, Device> matrices_;
};

/// The result lies on `target`, or without one on row_list().
template <class T, class Device>
Variable<T, Device> multiply(
    const Exec<Device>& exec, const VariableMatrices<T, Device>& a, const Variable<T, Device>& x,
    const detail::NonDeduced<std::optional<CoordinateSet<Device>>>& target = std::nullopt);

template <class T, class Device>
VariableMatrices<T, Device> outer_product(const Exec<Device>& exec, const Variable<T, Device>& left,
                                          const Variable<T, Device>& right,
                                          const Pattern<Device>& pattern);

/// The first backward pass makes the plans of the gradients, which `plan` then keeps.
template <class T, class Device>
VariableMatrices<T, Device> multiply(const Exec<Device>& exec, const ProductPlan<Device>& plan,
                                     const VariableMatrices<T, Device>& a,
                                     const VariableMatrices<T, Device>& b);

template <class T, class Device>
VariableMatrices<T, Device> multiply(const Exec<Device>& exec, const VariableMatrices<T, Device>& a,
                                     const VariableMatrices<T, Device>& b) {
  return batched::multiply(exec, ProductPlan<Device>(exec, a.pattern(), b.pattern()), a, b);
}

template <class T, class Device>
VariableMatrices<T, Device> transpose(const Exec<Device>& exec,
                                      const VariableMatrices<T, Device>& a);

template <class T, class Device>
VariableMatrices<T, Device> add(const Exec<Device>& exec, const VariableMatrices<T, Device>& a,
                                const VariableMatrices<T, Device>& b,
                                detail::NonDeduced<T> alpha = 1, detail::NonDeduced<T> beta = 1);

template <class T, class Device>
VariableMatrices<T, Device> with_pattern(const Exec<Device>& exec,
                                         const VariableMatrices<T, Device>& a,
                                         const Pattern<Device>& pattern,
                                         detail::NonDeduced<T> alpha = 1);

}  // namespace lacuna::batched

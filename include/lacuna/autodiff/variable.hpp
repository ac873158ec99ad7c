#pragma once

#include <lacuna/ops/sparse_tensor.hpp>

#include <cstdint>
#include <memory>
#include <optional>

namespace lacuna {

namespace detail {
template <class Device>
struct TapeNode;
struct TapeAccess;
}  // namespace detail

/// A tensor that remembers how it was made. Operations on Variables record what their gradients
/// will need, for as long as a result lives. Copies share the values and the record.
///
/// A Variable also remembers the instance that it was made on. Only the operators use that, since
/// they can take no other: they launch on the instance of their first Variable that has one. A
/// module's parameters have none, since the module may run on any.
template <class T, class Device = DefaultDevice>
class Variable {
 public:
  using value_type = T;
  using device_type = Device;

  /// A constant, which shares the features of `value`. An operation whose gradient needs them
  /// copies them as it is recorded, so they may be refilled at any time. `Memory::share` spares the
  /// copy.
  Variable(const Exec<Device>& exec, const SparseTensor<T, Device>& value,
           Memory memory = Memory::copy);
  /// The same, for a value whose gradient is wanted.
  static Variable leaf(const Exec<Device>& exec, const SparseTensor<T, Device>& value,
                       Memory memory = Memory::copy);

  // Moving copies, so that no handle is ever empty.
  Variable(const Variable& other);
  Variable& operator=(const Variable& other);
  ~Variable();

  [[nodiscard]] const SparseTensor<T, Device>& tensor() const { return value_; }
  [[nodiscard]] const CoordinateSet<Device>& coords() const { return value_.coords(); }
  [[nodiscard]] const Matrix<T, Device>& features() const { return value_.features(); }
  [[nodiscard]] std::int32_t channels() const { return value_.channels(); }
  [[nodiscard]] bool has_instance() const { return exec_.has_value(); }
  /// Throws InvalidArgument if there is none.
  [[nodiscard]] const Exec<Device>& instance() const;

  /// The same values as a constant.
  [[nodiscard]] Variable detached() const;
  /// Whether this is a leaf that is not frozen, or was recorded from one.
  [[nodiscard]] bool needs_gradient() const;

  /// What backward() has added up for this leaf, or nothing if it has not reached it.
  [[nodiscard]] std::optional<SparseTensor<T, Device>> gradient() const;
  void clear_gradient() const;
  /// A frozen leaf counts as a constant. Throws InvalidArgument if this is no leaf.
  void freeze(bool is_frozen = true) const;

 private:
  friend struct detail::TapeAccess;

  std::optional<Exec<Device>> exec_;
  SparseTensor<T, Device> value_;
  std::shared_ptr<detail::TapeNode<Device>> node_;
  Memory memory_;  ///< what a rule that captures it does with its features
};

/// While one of these lives, its thread records nothing, and all results are constants.
class NoGradient {
 public:
  NoGradient();
  ~NoGradient();
  NoGradient(const NoGradient&) = delete;
  NoGradient& operator=(const NoGradient&) = delete;

 private:
  bool was_recording_;
};

/// False within a NoGradient.
bool is_recording();

}  // namespace lacuna

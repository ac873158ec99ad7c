#pragma once

#include <lacuna/autodiff/record.hpp>
#include <lacuna/coords/row_map.hpp>

#include "graph/form.hpp"

#include <memory>
#include <variant>
#include <vector>

namespace lacuna {
template <class Device>
class PointCloud;
}  // namespace lacuna

namespace lacuna::detail {

template <class Device>
using AnyTensor = std::variant<SparseTensor<double, Device>, SparseTensor<float, Device>,
                               SparseTensor<half, Device>, SparseTensor<bfloat16, Device>>;

/// Whatever an operation takes or gives, with its kind and scalar type known only at run time.
/// Asking for another kind than it has is a fault of the caller.
template <class Device>
class Value {
 public:
  Value() = default;
  Value(const AnyVariable<Device>& x);
  Value(const Variable<double, Device>& x);
  Value(const Variable<float, Device>& x);
  Value(const Variable<half, Device>& x);
  Value(const Variable<bfloat16, Device>& x);
  Value(const CoordinateSet<Device>& set);
  Value(const RowMap<Device>& map);
  Value(const PointCloud<Device>& cloud);

  [[nodiscard]] ValueKind kind() const { return kind_; }
  [[nodiscard]] const AnyVariable<Device>& variable() const;
  [[nodiscard]] ScalarType scalar() const;
  /// As Form::set says.
  [[nodiscard]] CoordinateSet<Device> set() const;
  [[nodiscard]] const RowMap<Device>& map() const;
  [[nodiscard]] const PointCloud<Device>& cloud() const;

 private:
  ValueKind kind_ = ValueKind::none;
  std::shared_ptr<const void> held_;
};

template <class Device>
using Values = std::vector<Value<Device>>;

/// The tensor in `value`, converted if it has another scalar type.
template <class T, class Device>
Variable<T, Device> variable_in(const Exec<Device>& exec, const Value<Device>& value);

}  // namespace lacuna::detail

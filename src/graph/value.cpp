#include "graph/value.hpp"

#include <lacuna/autodiff/operations.hpp>
#include <lacuna/coords/point_cloud.hpp>

#include "core/instantiate.hpp"

namespace lacuna::detail {

template <class Device>
Value<Device>::Value(const AnyVariable<Device>& x)
    : kind_(ValueKind::tensor), held_(std::make_shared<AnyVariable<Device>>(x)) {}
template <class Device>
Value<Device>::Value(const Variable<double, Device>& x) : Value(AnyVariable<Device>(x)) {}
template <class Device>
Value<Device>::Value(const Variable<float, Device>& x) : Value(AnyVariable<Device>(x)) {}
template <class Device>
Value<Device>::Value(const Variable<half, Device>& x) : Value(AnyVariable<Device>(x)) {}
template <class Device>
Value<Device>::Value(const Variable<bfloat16, Device>& x) : Value(AnyVariable<Device>(x)) {}

template <class Device>
Value<Device>::Value(const CoordinateSet<Device>& set)
    : kind_(ValueKind::set), held_(std::make_shared<CoordinateSet<Device>>(set)) {}

template <class Device>
Value<Device>::Value(const RowMap<Device>& map)
    : kind_(ValueKind::map), held_(std::make_shared<RowMap<Device>>(map)) {}

template <class Device>
Value<Device>::Value(const PointCloud<Device>& cloud)
    : kind_(ValueKind::cloud), held_(std::make_shared<PointCloud<Device>>(cloud)) {}

template <class Device>
const AnyVariable<Device>& Value<Device>::variable() const {
  return *static_cast<const AnyVariable<Device>*>(held_.get());
}

template <class Device>
ScalarType Value<Device>::scalar() const {
  return std::visit(
      [](const auto& x) { return scalar_type_of<typename std::decay_t<decltype(x)>::value_type>; },
      variable());
}

template <class Device>
CoordinateSet<Device> Value<Device>::set() const {
  if (kind_ == ValueKind::set) return *static_cast<const CoordinateSet<Device>*>(held_.get());
  if (kind_ == ValueKind::map) return map().output();
  if (kind_ == ValueKind::cloud) return cloud().voxels();
  return std::visit([](const auto& x) { return x.coords(); }, variable());
}

template <class Device>
const RowMap<Device>& Value<Device>::map() const {
  return *static_cast<const RowMap<Device>*>(held_.get());
}

template <class Device>
const PointCloud<Device>& Value<Device>::cloud() const {
  return *static_cast<const PointCloud<Device>*>(held_.get());
}

template <class T, class Device>
Variable<T, Device> variable_in(const Exec<Device>& exec, const Value<Device>& value) {
  if (const auto* const x = std::get_if<Variable<T, Device>>(&value.variable())) return *x;
  return std::visit([&](const auto& x) { return convert<T>(exec, x); }, value.variable());
}

#define INSTANTIATE_VALUE(Device) template class Value<Device>;
#define INSTANTIATE(T, Device) LACUNA_COMPILE(variable_in<T, Device>)
LACUNA_EACH_DEVICE(INSTANTIATE_VALUE)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail

// Between handles and the values that operations take.

#pragma once

#include <lacuna/coords/row_list.hpp>

#include "coords/set_state.hpp"
#include "graph/value.hpp"
#include "on_device.hpp"
#include "sets.hpp"

namespace lacuna::python {

Domain domain_of(const Axes& axes);

template <class Space>
Handle handle_of(const Space& exec, const detail::Value<DeviceOf<Space>>& value, Place place) {
  const auto set = value.set();
  Handle handle{{std::make_shared<detail::Value<DeviceOf<Space>>>(value), place},
                reinterpret_cast<std::uintptr_t>(detail::Access::state(set).get()),
                set.rows(exec),
                set.batch_size(),
                detail::is_list(set)};
  const Domain domain = set.domain();
  for (int axis = 0; axis < domain.axes(); ++axis) {
    handle.axes.emplace_back(static_cast<int>(domain[axis].boundary), domain[axis].extent);
    handle.stride.push_back(set.stride_4d()[axis]);
    handle.refinement.push_back(set.refinement_4d()[axis]);
  }
  return handle;
}

template <class Device>
const detail::Value<Device>& value_in(const char* operation, const Handle& handle, Place place) {
  return held_in<detail::Value<Device>>(operation, handle, place);
}

template <class T, class Device>
SparseTensor<T, Device> tensor_of(const char* operation, const Array& features,
                                  const CoordinateSet<Device>& set, Place place) {
  const auto values = matrix_of<T, Device>(operation, "features", features, place);
  if (features.shape[0] != set.capacity()) {
    fail(operation, "got ", features.shape[0], " rows of features, expected ", set.capacity(),
         ", one for each cell");
  }
  return {set, values};
}

}  // namespace lacuna::python

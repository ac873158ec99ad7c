#pragma once

#include <lacuna/core/device.hpp>

#include "core/execution.hpp"
#include "core/owning_view.hpp"

#include <algorithm>
#include <cstdint>

namespace lacuna::detail {

/// An uninitialised row-major View from the pool. `purpose` names the operation if memory runs out.
template <class View, class... Extents>
View allocate(const typename View::execution_space& exec, const char* purpose, std::int64_t rows,
              Extents... inner) {
  const auto values =
      (static_cast<double>(std::max<std::int64_t>(rows, 1)) * ... * static_cast<double>(inner));
  const double bytes = values * sizeof(typename View::value_type);
  return owning_view<View>(lease<DeviceOf<typename View::execution_space>>(exec, purpose, bytes),
                           rows, inner...);
}

template <class T, class Device>
Vector<T, Device> allocate_vector(const Exec<Device>& exec, const char* purpose,
                                  std::int64_t count) {
  return allocate<Vector<T, Device>>(exec, purpose, count);
}

template <class T, class Device>
Matrix<T, Device> allocate_matrix(const Exec<Device>& exec, const char* purpose, std::int64_t rows,
                                  std::int64_t columns) {
  return allocate<Matrix<T, Device>>(exec, purpose, rows, columns);
}

}  // namespace lacuna::detail

#pragma once

#include <lacuna/ops/sparse_tensor.hpp>

#include "coords/set_access.hpp"
#include "core/fail.hpp"

namespace lacuna::detail {

/// With features from the pool, uninitialised. Checks the number of channels.
template <class T, class Device>
SparseTensor<T, Device> new_tensor(const Exec<Device>& exec, const char* operation,
                                   const CoordinateSet<Device>& coords, std::int64_t channels);

/// The same, filled with zeros.
template <class T, class Device>
SparseTensor<T, Device> zero_tensor(const Exec<Device>& exec, const char* operation,
                                    const CoordinateSet<Device>& coords, std::int64_t channels);

template <class T, class Device, class Body>
auto together(const SparseTensor<T, Device>& x, const Body& body) {
  return together(x.coords(), body);
}

template <class A, class B>
void check_same_set(const char* operation, const A& a, const B& b) {
  if (!same_coords(a.coords(), b.coords())) {
    fail(operation, "got tensors on different coordinate sets, expected one shared set");
  }
}

template <class A, class B>
void check_same_shape(const char* operation, const A& a, const B& b) {
  check_same_set(operation, a, b);
  if (a.channels() != b.channels()) {
    fail(operation, "got ", a.channels(), " and ", b.channels(),
         " channels, expected equal counts");
  }
}

}  // namespace lacuna::detail

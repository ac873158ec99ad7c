#pragma once

#include <lacuna/nn/state.hpp>

#include "ops/support.hpp"

/// Between the arrays of a State and tensors on the device. Both ways wait.
namespace lacuna::detail {

template <class T, class Device>
nn::Array to_array(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                   const nn::Shape& shape) {
  nn::Array array(nn::element_type_of<T>(), shape);
  download_bytes<Device>(exec, x.features().data(), array.data(), array.byte_count());
  return array;
}

template <class T, class Device>
void overwrite(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
               const std::vector<T>& values) {
  upload_bytes<Device>(exec, values.data(), x.features().data(), values.size() * sizeof(T));
}

}  // namespace lacuna::detail

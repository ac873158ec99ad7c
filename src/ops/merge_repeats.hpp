#pragma once

#include <lacuna/ops/sparse_tensor.hpp>

namespace lacuna::detail {

/// A tensor with one row for each distinct coordinate. On one rank, it shares the Views if none is
/// repeated.
template <class T, class Device>
SparseTensor<T, Device> merge_repeats(const Exec<Device>& exec,
                                      const CoordinateView<Device>& coordinates,
                                      const Matrix<T, Device>& features, const SetOptions& options,
                                      Repeats repeats);

}  // namespace lacuna::detail

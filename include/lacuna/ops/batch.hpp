#pragma once

#include <lacuna/ops/sparse_tensor.hpp>

#include <cstdint>
#include <vector>

namespace lacuna {

/// Joins tensors into one batch, in order. Each one's batch indices are shifted past those before
/// it. They must agree in channels, domain and stride. Waits for `exec`.
template <class T, class Device>
SparseTensor<T, Device> collate(const Exec<Device>& exec,
                                const std::vector<SparseTensor<T, Device>>& samples);

/// One sample, as a tensor of batch size 1 with its rows in their order. Where they are adjacent
/// in `x`, as after collate() and any convolution of its result, the features are a view of `x`'s;
/// otherwise they are a copy. Tensors that share a set give samples that share one. Waits for
/// `exec`.
template <class T, class Device>
SparseTensor<T, Device> sample(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                               std::int32_t batch);

}  // namespace lacuna

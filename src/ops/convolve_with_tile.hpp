#pragma once

#include <lacuna/ops/convolution.hpp>

#include <cstddef>
#include <optional>

namespace lacuna::detail {

/// convolve_into(), with an index into tiles_of() that lets tests and benchmarks reach every
/// compiled kernel at any size.
template <class T, class Device>
void convolve_with_tile(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                        const RowMajor<Weights<const T, Device>>& weights, const Geometry& geometry,
                        const SparseTensor<T, Device>& y, const ConvOptions<T, Device>& options,
                        std::optional<std::size_t> tile);

}  // namespace lacuna::detail

#pragma once

#include <lacuna/ops/structured.hpp>

#include <cstddef>
#include <optional>

namespace lacuna::detail {

/// The weights of a convolution, laid out as Weights or as Panels.
struct FilterBank {
  const void* data;
  std::int64_t bytes;
  std::int64_t outputs;
  Index3 kernel;
  std::int64_t inputs;  ///< per group
  bool are_panels = false;
};

/// What every form of convolve() comes down to. See convolve_with_tile().
template <class T, class Device>
void convolve_with_bank(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                        const FilterBank& weights, const Geometry& geometry,
                        const SparseTensor<T, Device>& y, const ConvOptions<T, Device>& options,
                        std::optional<std::size_t> tile);

/// The same for 2:4 weights.
template <class T, class Device>
void convolve_packed(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                     const PackedMatrix<T, Device>& weights, const Geometry& geometry,
                     const SparseTensor<T, Device>& y, const ConvOptions<T, Device>& options,
                     std::optional<std::size_t> tile);

}  // namespace lacuna::detail

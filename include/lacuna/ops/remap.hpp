#pragma once

#include <lacuna/coords/row_map.hpp>
#include <lacuna/ops/sparse_tensor.hpp>

#include <cstdint>
#include <optional>

namespace lacuna {

namespace detail {
/// The values of a SparseTensor or a Variable.
template <class T, class Device>
const SparseTensor<T, Device>& values_of(const SparseTensor<T, Device>& x) {
  return x;
}
template <class Tensor>
auto values_of(const Tensor& x) -> decltype(x.tensor()) {
  return x.tensor();
}
}  // namespace detail

/// Each row of `map.output()` becomes the weighted sum of its rows of `x`, which lies on
/// `map.input()`. Sums run in a fixed order. A row that has no such rows gets `background`, which
/// must be zero for a transposed map, a sample_map() and `Divisor::window`.
template <class T, class Device>
SparseTensor<T, Device> remap(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                              const RowMap<Device>& map, double background = 0);

/// For each output row and channel, the input row that had the maximum, or `not_found`. Those of
/// other ranks have numbers that only remap_max_gradient() understands.
template <class Device = DefaultDevice>
using Winners = Matrix<std::int32_t, Device>;

/// The maximum instead, ignoring the map's weights. `initial` takes part in it, if given; otherwise
/// the maximum of no rows is zero. NaN wins, and of equal values the first does. A
/// transposed map that moves rows between ranks is refused.
template <class T, class Device>
SparseTensor<T, Device> remap_max(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                                  const RowMap<Device>& map,
                                  std::optional<double> initial = std::nullopt,
                                  detail::NonDeduced<Winners<Device>>* winners = nullptr);

/// The gradient of remap_max(): each value goes back to its winner. This is also max unpooling.
template <class T, class Device>
SparseTensor<T, Device> remap_max_gradient(const Exec<Device>& exec,
                                           const SparseTensor<T, Device>& upstream,
                                           const RowMap<Device>& map,
                                           const detail::NonDeduced<Winners<Device>>& winners);

}  // namespace lacuna

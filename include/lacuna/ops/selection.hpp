#pragma once

#include <lacuna/coords/kernel_map.hpp>
#include <lacuna/core/detail/call_name.hpp>
#include <lacuna/ops/remap.hpp>

#include <cstdint>

/// Choosing rows. `Tensor` is SparseTensor or Variable. All but reindex() wait for `exec`.
namespace lacuna {

/// `x` on the rows of `target`, with `background` where it has none. On distributed sets this moves
/// each row to the rank that has its cell in `target`.
template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> reindex(const Exec<Device>& exec, const Tensor<T, Device>& x,
                          const CoordinateSet<Device>& target, double background = 0) {
  const detail::CallName call("reindex");
  if (detail::are_always_same(x.coords(), target)) return x;
  return remap(exec, x, reindex_map(exec, x.coords(), target), background);
}

/// `x` on every cell that `target` reads under `geometry`, with `background` in those that it
/// lacks. Beyond a bounded domain there are no cells, and windows still read nothing.
template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> surround(const Exec<Device>& exec, const Tensor<T, Device>& x,
                           const Geometry& geometry, const CoordinateSet<Device>& target,
                           double background) {
  const detail::CallName call("surround");
  return reindex(exec, x, window_coords(exec, x.coords(), geometry, target), background);
}

/// See SparseTensor::with_coords().
template <class T, class Device>
SparseTensor<T, Device> with_coords(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                                    const CoordinateSet<Device>& coords) {
  return x.with_coords(exec, coords);
}

template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> prune(const Exec<Device>& exec, const Tensor<T, Device>& x,
                        const RowMask<Device>& keep) {
  const detail::CallName call("prune");
  return remap(exec, x, prune_map(exec, x.coords(), keep));
}

/// Onto the rows where a tensor of one channel is not zero.
template <class T, class Device>
RowMap<Device> mask_map(const Exec<Device>& exec, const SparseTensor<T, Device>& mask);

/// The same with a mask that is a tensor on the set of `x`, which a model can hold.
template <template <class, class> class Tensor, class T, class Device,
          template <class, class> class Mask, class U,
          class = decltype(std::declval<Mask<U, Device>>().coords())>
Tensor<T, Device> prune(const Exec<Device>& exec, const Tensor<T, Device>& x,
                        const Mask<U, Device>& keep) {
  const detail::CallName call("prune");
  return remap(exec, x, mask_map(exec, detail::values_of(keep)));
}

/// The rows with `low <= position < high`.
template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> crop(const Exec<Device>& exec, const Tensor<T, Device>& x, Index3 low,
                       Index3 high) {
  const detail::CallName call("crop");
  return remap(exec, x, crop_map(exec, x.coords(), low, high));
}

/// Onto the `k` rows of each sample with the highest scores, in their old order. `scores` has one
/// channel. Ties go to the earlier row, and NaN ranks highest.
template <class T, class Device>
RowMap<Device> top_k_map(const Exec<Device>& exec, const SparseTensor<T, Device>& scores,
                         std::int32_t k);

/// `scores` lies on the set of `x`.
template <template <class, class> class Tensor, class T, class Score, class Device,
          template <class, class> class Scores>
Tensor<T, Device> top_k(const Exec<Device>& exec, const Tensor<T, Device>& x,
                        const Scores<Score, Device>& scores, std::int32_t k) {
  const detail::CallName call("top_k");
  return remap(exec, x, top_k_map(exec, detail::values_of(scores), k));
}

}  // namespace lacuna

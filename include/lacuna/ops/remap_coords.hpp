#pragma once

#include <lacuna/core/detail/call_name.hpp>
#include <lacuna/ops/remap.hpp>

#include <optional>

/// Moving cells to new coordinates. `Tensor` is SparseTensor or Variable. Cells that then coincide
/// are merged as `repeats` says, in row order, and take the place of the first. All of these wait
/// for `exec`.
namespace lacuna {

/// On each axis a position `p` becomes `floor(p * scale / divisor) + shift`. A 3D set ignores the
/// fourth values. The stride tag is multiplied by `divisor / scale`.
///
/// Positions wrap round a periodic axis of the result. A cell that lands outside a bounded axis is
/// left out, as at the edge of a convolution; to keep it, give a larger `domain`.
struct CoordinateRemapping {
  Index4 scale = 1;    ///< at least 1
  Index4 divisor = 1;  ///< at least 1
  Index4 shift = 0;    ///< in cells of the result
  /// An axis to drop. A 4D set becomes a 3D one of its other axes. In a 3D set the
  /// axis stays, with an extent and a stride tag of 1, which makes a 2D grid.
  std::optional<std::int32_t> dropped_axis = {};
  /// That of the result. By default each extent is multiplied by `scale / divisor`, and rounded up.
  std::optional<Domain> domain = {};
};

/// The map that remap_coords() uses. For `Repeats::max` it is that of `sum`, for remap_max().
template <class Device>
RowMap<Device> remapping_map(const Exec<Device>& exec, const CoordinateSet<Device>& input,
                             const CoordinateRemapping& remapping, Repeats repeats = Repeats::sum);

/// `x` on a new set, of the cells that `remapping` moves its own to.
template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> remap_coords(const Exec<Device>& exec, const Tensor<T, Device>& x,
                               const CoordinateRemapping& remapping,
                               Repeats repeats = Repeats::sum) {
  const detail::CallName call("remap_coords");
  const RowMap<Device> map = remapping_map(exec, x.coords(), remapping, repeats);
  return repeats == Repeats::max ? remap_max(exec, x, map) : remap(exec, x, map);
}

/// Multiplies the first three coordinates by `factor`, which puts `x` on a finer level.
template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> scale_coords(const Exec<Device>& exec, const Tensor<T, Device>& x,
                               Index3 factor) {
  const detail::CallName call("scale_coords");
  return remap_coords(exec, x, {Index4(factor, 1)});
}

/// Adds `shift` to the first three coordinates, within the same domain.
template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> shift_coords(const Exec<Device>& exec, const Tensor<T, Device>& x, Index3 shift) {
  const detail::CallName call("shift_coords");
  return remap_coords(exec, x, {1, 1, Index4(shift, 0)});
}

/// Merges the cells that differ only on `axis`. See CoordinateRemapping::dropped_axis.
template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> drop_axis(const Exec<Device>& exec, const Tensor<T, Device>& x, std::int32_t axis,
                            Repeats repeats = Repeats::sum) {
  const detail::CallName call("drop_axis");
  return remap_coords(exec, x, {1, 1, 0, axis}, repeats);
}

}  // namespace lacuna

#pragma once

#include <lacuna/coords/kernel_map.hpp>
#include <lacuna/core/detail/call_name.hpp>
#include <lacuna/ops/pad.hpp>
#include <lacuna/ops/remap.hpp>

#include <optional>

/// Pooling and resampling, channel by channel. `Tensor` is SparseTensor or Variable. Windows and
/// output sets follow from a Geometry, as for convolution; for any other target, pass a
/// window_map() to remap() or remap_max(). Cells that the walls or the background give a value
/// count as active inputs; see pad().
namespace lacuna {

/// The true maximum of the active inputs. `initial` = 0 gives spconv's, which is never negative.
template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> max_pool(const Exec<Device>& exec, const Tensor<T, Device>& x,
                           const Geometry& geometry, std::optional<double> initial = std::nullopt,
                           const Walls& walls = {}, const Background& background = {}) {
  const detail::CallName call("max_pool");
  const auto target = output_coords(exec, x.coords(), geometry);
  const auto input = pad(exec, x, geometry, target, walls, background);
  return remap_max(exec, input, window_map(exec, input.coords(), geometry, target, Divisor::none),
                   initial);
}

template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> average_pool(const Exec<Device>& exec, const Tensor<T, Device>& x,
                               const Geometry& geometry, Divisor divisor = Divisor::active,
                               const Walls& walls = {}, const Background& background = {}) {
  const detail::CallName call("average_pool");
  const auto target = output_coords(exec, x.coords(), geometry);
  const auto input = pad(exec, x, geometry, target, walls, background);
  return remap(exec, input, window_map(exec, input.coords(), geometry, target, divisor));
}

template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> sum_pool(const Exec<Device>& exec, const Tensor<T, Device>& x,
                           const Geometry& geometry, const Walls& walls = {},
                           const Background& background = {}) {
  const detail::CallName call("sum_pool");
  return average_pool(exec, x, geometry, Divisor::none, walls, background);
}

/// Undoes the striding of `geometry`: each row of `target` gets the mean of the windows it lay in.
template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> unpool(const Exec<Device>& exec, const Tensor<T, Device>& x,
                         const Geometry& geometry, const CoordinateSet<Device>& target,
                         Divisor divisor = Divisor::active, const Walls& walls = {},
                         const Background& background = {}) {
  const detail::CallName call("unpool");
  const auto input = pad(exec, x, geometry.inverse(), target, walls, background);
  return remap(exec, input, window_map(exec, input.coords(), geometry.inverse(), target, divisor));
}

/// Each cell floor(position / factor) gets the mean of its active cells.
template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> downsample(const Exec<Device>& exec, const Tensor<T, Device>& x, Index3 factor) {
  const detail::CallName call("downsample");
  return average_pool(exec, x, Geometry::strided(factor, factor, 0, 1, Support::floor));
}

/// Onto the rows of `target`, whose cells are `factor` times finer.
template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> upsample(const Exec<Device>& exec, const Tensor<T, Device>& x, Index3 factor,
                           const CoordinateSet<Device>& target,
                           Interpolation interpolation = Interpolation::nearest,
                           const Walls& walls = {}, const Background& background = {}) {
  const detail::CallName call("upsample");
  const auto windows = [&] {
    return interpolation == Interpolation::nearest ? Geometry::transposed(factor, factor)
                                                   : detail::trilinear_windows(factor);
  };
  const bool is_plain = walls.is_zero() && background.is_zero();
  const auto input = is_plain ? x : pad(exec, x, windows(), target, walls, background);
  return remap(exec, input, upsampling_map(exec, input.coords(), factor, target, interpolation));
}

/// Onto all the finer cells within the active ones.
template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> upsample(const Exec<Device>& exec, const Tensor<T, Device>& x, Index3 factor,
                           Interpolation interpolation = Interpolation::nearest,
                           const Walls& walls = {}, const Background& background = {}) {
  const detail::CallName call("upsample");
  const auto target = output_coords(exec, x.coords(), Geometry::transposed(factor, factor));
  return upsample(exec, x, factor, target, interpolation, walls, background);
}

/// The global pools give one row for each sample, on sample_list(). An empty sample gets zeros.
/// They wait for `exec` if `x.rows(exec)` would.
template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> global_sum_pool(const Exec<Device>& exec, const Tensor<T, Device>& x) {
  const detail::CallName call("global_sum_pool");
  return remap(exec, x, sample_map(exec, x.coords(), Divisor::none));
}

template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> global_average_pool(const Exec<Device>& exec, const Tensor<T, Device>& x) {
  const detail::CallName call("global_average_pool");
  return remap(exec, x, sample_map(exec, x.coords(), Divisor::active));
}

template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> global_max_pool(const Exec<Device>& exec, const Tensor<T, Device>& x) {
  const detail::CallName call("global_max_pool");
  return remap_max(exec, x, sample_map(exec, x.coords(), Divisor::none));
}

/// Gives each row of `target` the row of its sample in `pooled`.
template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> broadcast(const Exec<Device>& exec, const Tensor<T, Device>& pooled,
                            const CoordinateSet<Device>& target) {
  const detail::CallName call("broadcast");
  return remap(exec, pooled, sample_map(exec, target, Divisor::none).transposed());
}

}  // namespace lacuna

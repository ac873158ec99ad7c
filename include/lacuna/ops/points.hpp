#pragma once

#include <lacuna/coords/point_cloud.hpp>
#include <lacuna/coords/row_list.hpp>
#include <lacuna/core/detail/call_name.hpp>
#include <lacuna/ops/remap.hpp>

/// Between points and voxels. `Tensor` is SparseTensor or Variable.
namespace lacuna {

/// A tensor on row_list(), for a View of [rows, channels] such as the features of points. It shares
/// or copies the View as make_sparse_tensor() does.
template <class Space, class Features>
auto make_row_tensor(const Space& exec, const Features& features) {
  const detail::CallName call("make_row_tensor");
  return make_sparse_tensor(exec, row_list<detail::DeviceOf<Space>>(exec, features.extent(0)),
                            features);
}

namespace detail {
template <class T, class Device>
PointCloud<Device> cloud_of(const Exec<Device>& exec, const SparseTensor<T, Device>& points,
                            const VoxelGrid& grid);
}  // namespace detail

/// The PointCloud of one sample, whose positions are the first three channels of a tensor on
/// row_list(). Unlike the constructor it can be traced, so a model can take points as its input.
/// The ranks are those of the tensor. Positions take no gradient. Waits for `exec`.
template <template <class, class> class Tensor, class T, class Device>
PointCloud<Device> point_cloud(const Exec<Device>& exec, const Tensor<T, Device>& points,
                               const VoxelGrid& grid) {
  return detail::cloud_of(exec, detail::values_of(points), grid);
}

/// From features on `cloud.points()` to `cloud.voxels()`.
template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> voxelize(const Exec<Device>& exec, const Tensor<T, Device>& features,
                           const PointCloud<Device>& cloud, Reduction reduction = Reduction::mean) {
  const detail::CallName call("voxelize");
  const RowMap<Device> map = cloud.to_voxels(exec, reduction);
  return reduction == Reduction::max ? remap_max(exec, features, map) : remap(exec, features, map);
}

/// Reads `x` at each point. See PointCloud::to_points().
template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> devoxelize(const Exec<Device>& exec, const Tensor<T, Device>& x,
                             const PointCloud<Device>& cloud,
                             Interpolation interpolation = Interpolation::nearest) {
  const detail::CallName call("devoxelize");
  return remap(exec, x, cloud.to_points(exec, x.coords(), interpolation));
}

}  // namespace lacuna

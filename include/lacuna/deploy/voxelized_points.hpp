#pragma once

#include <lacuna/coords/point_cloud.hpp>
#include <lacuna/deploy/preprocessing.hpp>
#include <lacuna/ops/sparse_tensor.hpp>

#include <cstdint>
#include <memory>

namespace lacuna {

namespace detail {
struct VoxelizedState;
}  // namespace detail

/// How VoxelizedPoints takes its points.
struct VoxelizeOptions {
  /// Skips the check that the points are like those of training.
  bool allows_unlike = false;
  /// Each rank gives any of the points, and all calls are collective.
  Communicator communicator = {};
  std::int32_t batch_size = 1;
  /// Each point's sample, or empty for one sample.
  Vector<const std::int32_t> batches = {};
};

/// Raw points as the input of a segmentation network, and the way back from the network's scores to
/// a class for each point. The work is done on the default device. Copies share the result.
class VoxelizedPoints {
 public:
  /// `points` is a float or double View of [N, preprocessing.columns()], in any layout. Points that
  /// are not finite fall in no voxel. Map coordinates need double. If their cells would not fit
  /// int32, all cells are moved by one multiple of 65,536.
  ///
  /// Throws InvalidArgument for other columns, for points that lie over 2^30 voxels apart and do
  /// not fit a grid, and for *unlike* points: those whose measures break the preprocessing's
  /// bounds, or whose positions are floats too large to tell one voxel from the next. That is
  /// judged on 512 points of each rank. Waits for `exec`.
  template <class View>
  VoxelizedPoints(const Exec<DefaultDevice>& exec, const Preprocessing& preprocessing,
                  const View& points, const VoxelizeOptions& options = {})
      : VoxelizedPoints(exec, preprocessing, detail::any_positions<DefaultDevice>(points),
                        options) {}
  /// The same for points whose type and layout are known only at run time.
  VoxelizedPoints(const Exec<DefaultDevice>& exec, const Preprocessing& preprocessing,
                  const detail::AnyPositions<DefaultDevice>& points,
                  const VoxelizeOptions& options);

  // Moving copies, so that no handle is ever empty.
  VoxelizedPoints(const VoxelizedPoints&) = default;
  VoxelizedPoints& operator=(const VoxelizedPoints&) = default;
  ~VoxelizedPoints() = default;

  /// The network's input, on an unbounded grid.
  [[nodiscard]] const SparseTensor<float>& voxels() const;
  /// Which point lies in which voxel. devoxelize() with it gives the scores of each point.
  [[nodiscard]] const PointCloud<>& cloud() const;

  /// The class id of each point: that of its voxel's highest score. `scores` has a channel for each
  /// class, and lies on the cells of voxels(), in any order and on any of the ranks. Throws
  /// InvalidArgument if a score is not finite. Waits for `exec`.
  template <class T>
  [[nodiscard]] Vector<std::int32_t> classes(const Exec<DefaultDevice>& exec,
                                             const SparseTensor<T>& scores) const;

 private:
  std::shared_ptr<const detail::VoxelizedState> state_;
};

}  // namespace lacuna

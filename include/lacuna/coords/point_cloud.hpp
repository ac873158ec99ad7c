#pragma once

#include <lacuna/coords/row_map.hpp>
#include <lacuna/core/detail/any_matrix.hpp>

#include <array>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <vector>

namespace lacuna {

namespace detail {
template <class Device>
struct CloudState;
struct ToVoxelsOp;
struct ToPointsOp;

/// A caller's positions: one of the two has data, unless there are no rows.
template <class Device>
struct AnyPositions {
  AnyMatrix<double, Device> doubles;
  AnyMatrix<float, Device> floats;
};

template <class Device, class View>
AnyPositions<Device> any_positions(const View& view) {
  using Real = typename View::non_const_value_type;
  static_assert(std::is_same_v<Real, double> || std::is_same_v<Real, float>,
                "lacuna: positions are float or double");
  AnyPositions<Device> positions;
  if constexpr (std::is_same_v<Real, double>) {
    positions.doubles = any_matrix<Device>(view);
  } else {
    positions.floats = any_matrix<Device>(view);
  }
  return positions;
}
}  // namespace detail

/// A point lies in the cell floor((position - origin) / voxel_size), computed in double.
struct VoxelGrid {
  std::array<double, 3> voxel_size = {1, 1, 1};
  std::array<double, 3> origin = {0, 0, 0};
  Domain domain = {};
  std::int32_t batch_size = 1;
  /// Each rank gives any of the points. A voxel goes to the lowest rank that has a point in it.
  Communicator communicator = {};
};

/// How a voxel's features follow from those of its points.
enum class Reduction { mean, sum, max, first };

/// Points, and the voxels that they fall in. Copies share both.
template <class Device = DefaultDevice>
class PointCloud {
 public:
  /// Reads the first three columns of a float or double View, in any layout. `batches` has each
  /// point's sample, or is empty for one sample. Points that are not finite or lie outside a
  /// bounded axis belong to no voxel; a periodic axis wraps. Throws InvalidArgument, naming the
  /// point, for a batch index out of range or a cell past int32. Waits for `exec`.
  template <class View>
  PointCloud(const Exec<Device>& exec, const View& positions, const VoxelGrid& grid,
             const detail::RowMajor<Vector<const std::int32_t, Device>>& batches = {})
      : state_(create(exec, detail::any_positions<Device>(positions), grid, batches)) {}

  /// The row_list() on which features of the points lie.
  [[nodiscard]] CoordinateSet<Device> points() const;
  /// In the order of their first points.
  [[nodiscard]] CoordinateSet<Device> voxels() const;
  /// Each point's row in voxels(), or `not_found`, as when another rank has that voxel.
  [[nodiscard]] Vector<const std::int32_t, Device> voxel_of_point() const;

  /// From points() to voxels(). For `Reduction::max`, pass it to remap_max().
  [[nodiscard]] RowMap<Device> to_voxels(const Exec<Device>& exec, Reduction reduction) const;
  /// To points() from any set on this grid, or on a coarser level of it, as its stride tag says.
  /// Points that read no voxel get zeros.
  [[nodiscard]] RowMap<Device> to_points(const Exec<Device>& exec,
                                         const CoordinateSet<Device>& from,
                                         Interpolation interpolation) const;

 private:
  friend struct detail::TraceAccess;
  friend struct detail::ToVoxelsOp;
  friend struct detail::ToPointsOp;
  using State = std::shared_ptr<const detail::CloudState<Device>>;
  static State create(const Exec<Device>& exec, const detail::AnyPositions<Device>& positions,
                      const VoxelGrid& grid, const Vector<const std::int32_t, Device>& batches);
  [[nodiscard]] RowMap<Device> link_voxels(const Exec<Device>& exec, Reduction reduction) const;
  [[nodiscard]] RowMap<Device> link_points(const Exec<Device>& exec,
                                           const CoordinateSet<Device>& from,
                                           Interpolation interpolation) const;

  State state_;
  detail::TraceId trace_id_ = 0;
};

/// The settings of spconv's PointToVoxel. Each list has one entry per axis, in the order of the
/// columns; there may be 1 to 8 axes.
struct CappedGrid {
  std::vector<double> voxel_size;
  std::vector<double> low;
  std::vector<double> high;
  std::int32_t max_voxels = 0;
  std::int32_t max_points_per_voxel = 0;
};

/// Voxels are in the order of their first points, and keep their first points. The maps end on row
/// lists; with_coords() puts their results on a set made from `coordinates`.
template <class Device = DefaultDevice>
struct CappedVoxels {
  /// [voxels, 1 + axes]: a batch index of 0, and then the cell with its axes reversed.
  Matrix<std::int32_t, Device> coordinates;
  Vector<std::int32_t, Device> point_counts;    ///< after the cap
  Vector<std::int32_t, Device> voxel_of_point;  ///< `not_found` outside the range or past the cap
  /// From the points' row_list() to `max_points_per_voxel` rows for each voxel, filled up with
  /// zeros.
  RowMap<Device> to_slots;
  /// From the same to the mean of each voxel's kept points.
  RowMap<Device> to_means;
  /// From the slots to their voxels, leaving out the padding: for pooling after a point encoder.
  RowMap<Device> from_slots;
};

namespace detail {
template <class Device>
CappedVoxels<Device> cap_voxels(const Exec<Device>& exec, const AnyPositions<Device>& positions,
                                const CappedGrid& grid);
}  // namespace detail

/// Voxelises as spconv does on a CPU, and computes cells in the type of the positions. Those of
/// float get spconv's very cells, which trained models expect. Waits for `exec`.
template <class Space, class View>
CappedVoxels<detail::DeviceOf<Space>> capped_voxels(const Space& exec, const View& positions,
                                                    const CappedGrid& grid) {
  using Device = detail::DeviceOf<Space>;
  return detail::cap_voxels<Device>(exec, detail::any_positions<Device>(positions), grid);
}

}  // namespace lacuna

// The operations between points and voxels.

#include <lacuna/ops/points.hpp>

#include "graph/define.hpp"
#include "ops/support.hpp"

#include <algorithm>

namespace lacuna {
namespace detail {

struct PointCloudOp {
  static constexpr OpInfo info = {"PointCloud", "point_cloud", OpInfo::waits};
  VoxelGrid grid;

  void fields(Fields& field) {
    for (auto [name, axes] :
         {std::pair("voxel_size", &grid.voxel_size), {"origin", &grid.origin}}) {
      std::vector<double> values(axes->begin(), axes->end());
      field(name, values);
      if (values.size() != axes->size()) {
        fail("Model", "the attribute '", name, "' has ", values.size(), " values, expected 3");
      }
      std::copy(values.begin(), values.end(), axes->begin());
    }
    std::optional<Domain> domain = grid.domain;
    field(domain);
    grid.domain = domain.value_or(Domain());
  }
  [[nodiscard]] Form infer(const Forms& inputs) const {
    return {ValueKind::cloud, SetForm::grid(grid.domain), inputs[0].set};
  }
  template <class T, class Device>
  PointCloud<Device> run(const Exec<Device>& exec, const SparseTensor<T, Device>& points) const {
    if (!is_list(points.coords()) || points.coords().batch_size() != 1 || grid.batch_size != 1) {
      fail(info.function, "got positions on a grid or in a batch, expected those of one sample on ",
           "row_list(); a PointCloud can be made of any View");
    }
    VoxelGrid shared = grid;
    shared.communicator = points.coords().communicator();
    return {exec, convert<Accumulator<T>>(exec, points).features(), shared};
  }
};

struct ToVoxelsOp {
  static constexpr OpInfo info = {"ToVoxels", "voxelize", OpInfo::waits};
  Reduction reduction = Reduction::mean;

  void fields(Fields& field) { field("reduction", reduction, {"mean", "sum", "max", "first"}); }
  [[nodiscard]] static Form infer(const Forms& inputs) {
    return Form::map(inputs[0].source, inputs[0].set);
  }
  template <class Device>
  RowMap<Device> run(const Exec<Device>& exec, const PointCloud<Device>& cloud) const {
    return cloud.link_voxels(exec, reduction);
  }
};

struct ToPointsOp {
  static constexpr OpInfo info = {"ToPoints", "devoxelize", OpInfo::waits};
  Interpolation interpolation = Interpolation::nearest;

  void fields(Fields& field) {
    field("interpolation", interpolation, {"nearest", "trilinear", "trilinear_zeros"});
  }
  [[nodiscard]] static Form infer(const Forms& inputs) {
    return Form::map(inputs[1].set, inputs[0].source);
  }
  template <class Device>
  RowMap<Device> run(const Exec<Device>& exec, const PointCloud<Device>& cloud,
                     const CoordinateSet<Device>& from) const {
    return cloud.link_points(exec, from, interpolation);
  }
};

LACUNA_DEFINE_OP(PointCloudOp)
LACUNA_DEFINE_OP(ToVoxelsOp)
LACUNA_DEFINE_OP(ToPointsOp)

template <class T, class Device>
PointCloud<Device> cloud_of(const Exec<Device>& exec, const SparseTensor<T, Device>& points,
                            const VoxelGrid& grid) {
  return apply<T, Device>(exec, PointCloudOp{grid}, points);
}

#define INSTANTIATE_DETAIL(T, Device) LACUNA_COMPILE(cloud_of<T, Device>)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE_DETAIL)

}  // namespace detail

template <class Device>
RowMap<Device> PointCloud<Device>::to_voxels(const Exec<Device>& exec, Reduction reduction) const {
  return detail::apply<void, Device>(exec, detail::ToVoxelsOp{reduction}, *this);
}

template <class Device>
RowMap<Device> PointCloud<Device>::to_points(const Exec<Device>& exec,
                                             const CoordinateSet<Device>& from,
                                             Interpolation interpolation) const {
  return detail::apply<void, Device>(exec, detail::ToPointsOp{interpolation}, *this, from);
}

#define INSTANTIATE(Device)                                                                    \
  template RowMap<Device> PointCloud<Device>::to_voxels(const Exec<Device>&, Reduction) const; \
  template RowMap<Device> PointCloud<Device>::to_points(                                       \
      const Exec<Device>&, const CoordinateSet<Device>&, Interpolation) const;
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna

#include "ops/merge_repeats.hpp"

#include <lacuna/ops/remap.hpp>

#include "coords/cell_groups.hpp"
#include "coords/set_state.hpp"
#include "core/instantiate.hpp"

namespace lacuna::detail {

template <class T, class Device>
SparseTensor<T, Device> merge_repeats(const Exec<Device>& exec,
                                      const CoordinateView<Device>& coordinates,
                                      const Matrix<T, Device>& features, const SetOptions& options,
                                      Repeats repeats) {
  const SparseTensor<T, Device> given(set_with_repeats<Device>(exec, coordinates, options),
                                      features);
  agree_on("make_sparse_tensor", options);
  const auto groups = group_across_ranks<Device>(exec, options.communicator, "make_sparse_tensor",
                                                 as_rows(coordinates.data()), given.capacity());
  if (!groups.route && groups.cells.extent(0) == coordinates.extent(0)) return given;

  const auto map =
      group_map(exec, groups, given.coords(), trusted_set<Device>(exec, groups.cells, options),
                repeats == Repeats::first ? 1 : no_limit, repeats == Repeats::mean);
  return repeats == Repeats::max ? remap_max(exec, given, map) : remap(exec, given, map);
}

#define INSTANTIATE(T, Device) LACUNA_COMPILE(merge_repeats<T, Device>)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail

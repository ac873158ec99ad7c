#pragma once

#include <lacuna/ops/sparse_tensor.hpp>

#include "coords/links.hpp"
#include "distributed/collectives.hpp"

/// A transposed map adds up each rank's terms for a row, and then the ranks' results. So for
/// reproducible sums, it must not round in between.
namespace lacuna::detail {

/// A lone term comes out the same either way.
template <class Device>
bool needs_exact_adjoint(const RowMap<Device>& map, const Links& links) {
  using State = RowMapState<Device>;
  return State::is_transposed(map) && sum_block_rows(map.output().communicator()) != 0 &&
         (links.most_links > 1 || State::route_after(map) != nullptr);
}

/// remap() along the `links` of a transposed map, or with `winners`, remap_max_gradient().
template <class T, class Device>
SparseTensor<T, Device> exact_adjoint(const Exec<Device>& exec, const char* operation,
                                      const SparseTensor<T, Device>& x, const RowMap<Device>& map,
                                      const Links& links, const std::int32_t* winners);

}  // namespace lacuna::detail

#include <lacuna/coords/row_list.hpp>
#include <lacuna/ops/distribution.hpp>

#include "coords/set_state.hpp"
#include "core/instantiate.hpp"
#include "distributed/collectives.hpp"
#include "ops/support.hpp"

namespace lacuna {
namespace detail {
namespace {

constexpr const char* name = "gather_to_all";

template <class Device>
void gather_rows(const Exec<Device>& exec, const CoordinateSet<Device>& set, const void* own,
                 std::int64_t row_bytes, void* all) {
  agree(set.communicator(), name, "the channels or scalar type", {row_bytes});
  const auto part =
      download<Device>(exec, static_cast<const char*>(own), set.rows(exec) * row_bytes);
  const auto whole = all_gather(set.communicator(), name, part.data(), part.size());
  upload_bytes<Device>(exec, whole.data(), all, whole.size());
}

template <class Device>
CoordinateSet<Device> gather_cells(const Exec<Device>& exec, const CoordinateSet<Device>& set) {
  const std::int64_t rows = set.global_rows(exec);
  if (rows > CoordinateSet<Device>::max_rows) {
    fail(name, "got ", rows, " rows on all ranks, expected at most ",
         CoordinateSet<Device>::max_rows);
  }
  if (Access::state(set)->is_list) return row_list<Device>(exec, rows);
  const auto coordinates = allocate_matrix<std::int32_t, Device>(exec, name, rows, 4);
  gather_rows(exec, set, cells_of(exec, set), sizeof(Coordinate), coordinates.data());
  return trusted_set<Device>(exec, coordinates, {set.domain(), set.batch_size(), set.stride()});
}

}  // namespace
}  // namespace detail

template <class T, class Device>
SparseTensor<T, Device> gather_to_all(const Exec<Device>& exec, const SparseTensor<T, Device>& x) {
  using namespace detail;
  if (!x.coords().communicator().is_distributed()) return x;
  return together(x, [&] {
    const auto whole = new_tensor<T>(exec, name, gather_cells(exec, x.coords()), x.channels());
    gather_rows(exec, x.coords(), x.features().data(), x.channels() * sizeof(T),
                whole.features().data());
    return whole;
  });
}

#define INSTANTIATE(T, Device) LACUNA_COMPILE(gather_to_all<T, Device>)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna

#include <lacuna/coords/row_list.hpp>
#include <lacuna/ops/distribution.hpp>

#include "coords/set_state.hpp"
#include "core/copy_rows.hpp"
#include "core/instantiate.hpp"
#include "distributed/collectives.hpp"
#include "distributed/sum_over_ranks.hpp"
#include "ops/support.hpp"

namespace lacuna {
namespace detail {
namespace {

constexpr const char* name = "gather_to_all";

template <class Device>
void gather_rows(const Exec<Device>& exec, const CoordinateSet<Device>& set, const void* own,
                 std::int64_t row_bytes, void* all) {
  compare(set.communicator(), name, "the channels or scalar type", {row_bytes});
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
  return trusted_set<Device>(exec, coordinates, on_this_rank(set));
}

}  // namespace
}  // namespace detail

template <class T, class Device>
SparseTensor<T, Device> gather_to_all(const Exec<Device>& exec, const SparseTensor<T, Device>& x) {
  using namespace detail;
  const Communicator& ranks = x.coords().communicator();
  // One rank's result must lose its blocks too, or its sums would differ from those of several.
  if (!ranks.is_distributed() && sum_block_rows(ranks) == 0) return x;
  return checked_call<Device>(exec, name, {x}, {}, [&] {
    const auto whole = new_tensor<T>(exec, name, gather_cells(exec, x.coords()), x.channels());
    gather_rows(exec, x.coords(), x.features().data(), x.channels() * sizeof(T),
                whole.features().data());
    return whole;
  });
}

template <class Real, class Device>
SparseTensor<Real, Device> sum_of_ranks(const Exec<Device>& exec, const Communicator& ranks,
                                        const SparseTensor<Real, Device>& x) {
  using namespace detail;
  constexpr const char* operation = "sum_of_ranks";
  return ranks.together([&] {
    if (x.coords().communicator().is_distributed())
      fail(operation, "got a distributed tensor, expected one whole on each rank");
    const auto sum = new_tensor<Real>(exec, operation, x.coords(), x.channels());
    copy_rows<Device>(exec, {x.features().data()}, {sum.features().data()}, x.rows(exec),
                      x.channels() * sizeof(Real));
    sum_over_ranks<Device>(exec, ranks, operation, sum.features().data(),
                           std::int64_t{x.rows(exec)} * x.channels());
    return sum;
  });
}

#define INSTANTIATE_SUM(Real, Device) LACUNA_COMPILE(sum_of_ranks<Real, Device>)
LACUNA_EACH_REAL_AND_DEVICE(INSTANTIATE_SUM)
#define INSTANTIATE(T, Device) LACUNA_COMPILE(gather_to_all<T, Device>)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna

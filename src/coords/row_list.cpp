#include <lacuna/coords/row_list.hpp>

#include "coords/set_state.hpp"
#include "core/fail.hpp"
#include "core/instantiate.hpp"
#include "distributed/transport.hpp"

namespace lacuna {
namespace detail {
namespace {

template <class Device>
CoordinateSet<Device> new_list(const Exec<Device>& exec, std::int32_t rows, bool is_of_samples,
                               const Communicator& ranks, const RowsOfRanks& layout) {
  const auto coordinates = allocate_matrix<std::int32_t, Device>(exec, "row_list", rows, 4);
  Coordinate* const cells = as_rows(coordinates.data());
  const std::int64_t first = layout.first;
  for_each_index(
      exec, "lacuna::row_list", rows, KOKKOS_LAMBDA(std::int64_t row) {
        const auto low = static_cast<std::int32_t>((first + row) & 0x7fffffff);
        const auto high = static_cast<std::int32_t>((first + row) >> 31);
        cells[row] = {is_of_samples ? low : 0, {is_of_samples ? 0 : low, high, 0}};
      });
  const auto list = trusted_set<Device>(exec, coordinates, {{}, is_of_samples ? rows : 1});
  SetState<Device>& state = *Access::state(list);
  state.is_list = true;
  state.options.communicator = ranks;
  state.ranks = layout;
  return list;
}

template <class Device>
CoordinateSet<Device> shared_list(const Exec<Device>& exec, std::int32_t rows, bool is_of_samples,
                                  const Communicator& ranks = {}) {
  using Key = std::tuple<std::int32_t, bool, const Transport*, std::uint64_t>;
  static std::mutex mutex;
  static std::map<Key, std::weak_ptr<SetState<Device>>> living;
  static SweepBudget budget;
  const RowsOfRanks layout = ranks.is_distributed() ? count_rows(ranks, rows, rows) : RowsOfRanks();
  const Key key(rows, is_of_samples && rows > 1, Transport::behind(ranks), layout.digest);
  const std::lock_guard<std::mutex> lock(mutex);
  if (auto state = living[key].lock()) return Access::handle(std::move(state));

  if (budget.allows_sweep_of(living.size())) {
    for (auto entry = living.begin(); entry != living.end();) {
      entry = entry->second.expired() ? living.erase(entry) : std::next(entry);
    }
  }
  const auto list = new_list<Device>(exec, rows, std::get<bool>(key), ranks, layout);
  living[key] = Access::state(list);
  return list;
}

}  // namespace
}  // namespace detail

template <class Device>
CoordinateSet<Device> row_list(const Exec<Device>& exec, std::int64_t rows,
                               const Communicator& ranks) {
  return detail::collective_call(ranks, [&] {
    if (rows < 0 || rows > CoordinateSet<Device>::max_rows) {
      detail::fail("row_list", "got ", rows, " rows, expected 0 to ",
                   CoordinateSet<Device>::max_rows);
    }
    return detail::shared_list<Device>(exec, static_cast<std::int32_t>(rows), false, ranks);
  });
}

template <class Device>
CoordinateSet<Device> row_list(const Exec<Device>& exec, std::int64_t rows) {
  return row_list<Device>(exec, rows, Communicator());
}

template <class Device>
CoordinateSet<Device> sample_list(const Exec<Device>& exec, std::int32_t batch_size) {
  if (batch_size < 1 || batch_size > CoordinateSet<Device>::max_rows) {
    detail::fail("sample_list", "got batch size ", batch_size, ", expected 1 to ",
                 CoordinateSet<Device>::max_rows);
  }
  return detail::shared_list<Device>(exec, batch_size, true);
}

#define INSTANTIATE(Device)                                                           \
  template CoordinateSet<Device> row_list<Device>(const Exec<Device>&, std::int64_t); \
  template CoordinateSet<Device> row_list<Device>(const Exec<Device>&, std::int64_t,  \
                                                  const Communicator&);               \
  LACUNA_COMPILE(sample_list<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna

#include "coords/sharding/ownership.hpp"

#include <lacuna/coords/partition.hpp>

#include "coords/bricks.hpp"
#include "coords/builders.hpp"
#include "coords/folded_rows.hpp"
#include "coords/set_state.hpp"
#include "coords/sharding/curve.hpp"
#include "core/fail.hpp"
#include "core/instantiate.hpp"
#include "distributed/collectives.hpp"

#include <algorithm>

namespace lacuna {
namespace detail {

template <class Device>
const Directory& directory_of(const Exec<Device>& exec, const char* operation,
                              const CoordinateSet<Device>& set) {
  SetState<Device>& state = state_on(exec, set);
  const std::lock_guard<std::recursive_mutex> lock(state.mutex);
  // An error may have left some ranks with one and others without.
  if (on_any_rank(set.communicator(), operation, !state.directory)) {
    auto made = std::make_shared<Directory>(
        set.communicator(), operation, list_bricks<Device>(exec, state.rows(), set.rows(exec)));
    if (!state.directory) state.directory = std::move(made);
  }
  return *state.directory;
}

template <class Device>
void check_one_owner(const Exec<Device>& exec, const char* operation,
                     const CoordinateSet<Device>& set) {
  std::vector<BrickCells> lost = directory_of(exec, operation, set).lost().records();
  if (lost.empty()) return;
  sort_bricks(lost);
  fail(operation, describe(list_cells({lost.front()}).front(), Access::state(set)->options),
       " is a repeated coordinate, on ranks ", lost.front().owner, " and ",
       set.communicator().rank(),
       "; expected one owner, or make_sparse_tensor can merge such rows");
}

template <class Device>
CoordinateSet<Device> claim_cells(const Exec<Device>& exec, const char* operation,
                                  const Coordinate* cells, std::int32_t rows,
                                  const SetOptions& options) {
  const auto directory = std::make_shared<Directory>(options.communicator, operation,
                                                     list_bricks<Device>(exec, cells, rows));
  std::vector<Coordinate> kept = download<Device>(exec, cells, rows);
  const auto is_lost = [&](const Coordinate& cell) {
    return directory->lost().owner_of(cell) != not_found;
  };
  kept.erase(std::remove_if(kept.begin(), kept.end(), is_lost), kept.end());
  const auto set = set_of<Device>(exec, operation, kept, options);
  Access::state(set)->directory = directory;
  return set;
}

template <class Device>
MeetingRows meet_by_cell(const Exec<Device>& exec, const Communicator& ranks, const char* operation,
                         const Coordinate* cells, std::int32_t rows) {
  const Directory directory(ranks, operation, list_bricks<Device>(exec, cells, rows));
  std::vector<Coordinate> keys = download<Device>(exec, cells, rows);
  std::map<int, std::vector<std::int32_t>> leaving;
  AllToAll<Coordinate> moved_keys(ranks);
  for (std::int32_t row = 0; row < rows; ++row) {
    const std::int32_t owner = directory.lost().owner_of(keys[row]);
    if (owner == not_found) continue;
    leaving[owner].push_back(row);
    moved_keys.add(owner, keys[row]);
    keys[row].batch = -1;
  }
  const std::vector<Coordinate> arrived = moved_keys.exchange(operation);
  keys.insert(keys.end(), arrived.begin(), arrived.end());

  std::vector<PeerRows> sends;
  std::vector<std::int32_t> sent_rows;
  AllToAll<PeerRows> receives(ranks);
  for (const auto& [owner, list] : leaving) {
    sends.push_back({owner, 0, static_cast<std::int64_t>(list.size())});
    receives.add(owner, {ranks.rank(), 0, sends.back().count});
    sent_rows.insert(sent_rows.end(), list.begin(), list.end());
  }
  Route route = make_route(ranks, operation, rows, sends, receives.exchange(operation));
  route.sent_rows = upload<Device>(exec, operation, sent_rows);
  return {std::make_shared<Route>(std::move(route)), upload<Device>(exec, operation, keys)};
}

template <class Device>
CoordinateSet<Device> set_of(const Exec<Device>& exec, const char* operation,
                             const std::vector<Coordinate>& cells, const SetOptions& options) {
  if (cells.size() > CoordinateSet<Device>::max_rows) {
    fail(operation, "a rank would have ", cells.size(), " rows, expected at most ",
         CoordinateSet<Device>::max_rows);
  }
  const auto coordinates = allocate_matrix<std::int32_t, Device>(exec, operation, cells.size(), 4);
  upload_bytes<Device>(exec, cells.data(), coordinates.data(), cells.size() * sizeof(Coordinate));
  return trusted_set<Device>(exec, coordinates, options);
}

template <class Device>
Buffer<std::int32_t> rows_at(const Exec<Device>& exec, const char* operation,
                             const CoordinateSet<Device>& set,
                             const std::vector<Coordinate>& cells) {
  const auto storage = allocate_buffer<std::int32_t, Device>(exec, operation, cells.size());
  if (cells.empty()) return storage;
  const auto key_storage = upload<Device>(exec, operation, cells);
  const Coordinate* const keys = key_storage.data;
  std::int32_t* const rows = storage.data;
  const HashIndex index = hash_index(exec, set);
  for_each_index(
      exec, "lacuna::rows_at", storage.size,
      KOKKOS_LAMBDA(std::int64_t i) { rows[i] = index.find(keys[i]); });
  wait_for(exec);
  return storage;
}

#define INSTANTIATE_DETAIL(Device)        \
  LACUNA_COMPILE(directory_of<Device>)    \
  LACUNA_COMPILE(check_one_owner<Device>) \
  LACUNA_COMPILE(claim_cells<Device>)     \
  LACUNA_COMPILE(meet_by_cell<Device>)    \
  LACUNA_COMPILE(set_of<Device>)          \
  LACUNA_COMPILE(rows_at<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE_DETAIL)

}  // namespace detail

template <class Device>
CoordinateSet<Device> detail::balance_set(const Exec<Device>& exec,
                                          const CoordinateSet<Device>& coords) {
  constexpr const char* name = "balance";
  const SetState<Device>& state = state_on(exec, coords);
  if (state.is_list) fail(name, "got a list of rows, expected a set on a grid");
  const auto own = list_bricks<Device>(exec, state.rows(), coords.rows(exec));
  return set_of<Device>(exec, name,
                        share_along_curve(coords.communicator(), name, own, fold_of(state.options)),
                        state.options);
}

#define INSTANTIATE(Device) LACUNA_COMPILE(detail::balance_set<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna

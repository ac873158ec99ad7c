#include <lacuna/coords/row_list.hpp>

#include "coords/set_state.hpp"
#include "core/fail.hpp"
#include "core/instantiate.hpp"

namespace lacuna {
namespace detail {
namespace {

template <class Device>
CoordinateSet<Device> new_list(const Exec<Device>& exec, std::int32_t rows, bool is_of_samples) {
  const auto coordinates = allocate_matrix<std::int32_t, Device>(exec, "row_list", rows, 4);
  Coordinate* const cells = as_rows(coordinates.data());
  for_each_index(
      exec, "lacuna::row_list", rows, KOKKOS_LAMBDA(std::int64_t row) {
        const auto index = static_cast<std::int32_t>(row);
        cells[row] = {is_of_samples ? index : 0, {is_of_samples ? 0 : index, 0, 0}};
      });
  const auto list = trusted_set<Device>(exec, coordinates, {{}, is_of_samples ? rows : 1});
  Access::state(list)->is_list = true;
  return list;
}

template <class Device>
CoordinateSet<Device> shared_list(const Exec<Device>& exec, std::int32_t rows, bool is_of_samples) {
  static std::mutex mutex;
  static std::map<std::pair<std::int32_t, bool>, std::weak_ptr<SetState<Device>>> living;
  const std::pair key(rows, is_of_samples && rows > 1);
  const std::lock_guard<std::mutex> lock(mutex);
  if (auto state = living[key].lock()) return Access::handle(std::move(state));

  for (auto entry = living.begin(); entry != living.end();) {
    entry = entry->second.expired() ? living.erase(entry) : std::next(entry);
  }
  const auto list = new_list<Device>(exec, rows, key.second);
  living[key] = Access::state(list);
  return list;
}

}  // namespace
}  // namespace detail

template <class Device>
CoordinateSet<Device> row_list(const Exec<Device>& exec, std::int64_t rows) {
  if (rows < 0 || rows > CoordinateSet<Device>::max_rows) {
    detail::fail("row_list", "got ", rows, " rows, expected 0 to ",
                 CoordinateSet<Device>::max_rows);
  }
  return detail::shared_list<Device>(exec, static_cast<std::int32_t>(rows), false);
}

template <class Device>
CoordinateSet<Device> sample_list(const Exec<Device>& exec, std::int32_t batch_size) {
  if (batch_size < 1 || batch_size > CoordinateSet<Device>::max_rows) {
    detail::fail("sample_list", "got batch size ", batch_size, ", expected 1 to ",
                 CoordinateSet<Device>::max_rows);
  }
  return detail::shared_list<Device>(exec, batch_size, true);
}

#define INSTANTIATE(Device)        \
  LACUNA_COMPILE(row_list<Device>) \
  LACUNA_COMPILE(sample_list<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna

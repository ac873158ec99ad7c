#include <lacuna/coords/coordinate_set.hpp>
#include <lacuna/coords/coordinate_table.hpp>

#include "coords/hash_build.hpp"
#include "core/fail.hpp"
#include "core/fill.hpp"
#include "core/instantiate.hpp"
#include "core/reductions.hpp"

namespace lacuna {
namespace detail {
namespace {

constexpr const char* insert_name = "CoordinateTable::insert";

/// Keys and their values. Without values, an entry's value is its position in the table.
struct Entries {
  const Coordinate* keys;
  const std::int32_t* values;
  std::int64_t count;
};

template <class Space>
void check_values(const Space& exec, const std::int32_t* values, std::int64_t count) {
  const std::int64_t negative = sum_over(
      exec, "lacuna::CoordinateTable::check", count,
      KOKKOS_LAMBDA(std::int64_t i) { return values[i] < 0 ? 1 : 0; });
  if (negative > 0) fail(insert_name, "got ", negative, " negative values, expected none");
}

template <class Space>
void concatenate(const Space& exec, Entries old, Entries added, Coordinate* keys,
                 std::int32_t* values) {
  for_each_index(
      exec, "lacuna::CoordinateTable::append", old.count + added.count,
      KOKKOS_LAMBDA(std::int64_t i) {
        const Entries from = i < old.count ? old : added;
        const std::int64_t row = i < old.count ? i : i - old.count;
        keys[i] = from.keys[row];
        if (values == nullptr) return;
        values[i] = from.values != nullptr ? from.values[row] : static_cast<std::int32_t>(i);
      });
}

template <class Space>
std::int64_t insert_and_count(const Space& exec, HashIndex index, std::int64_t count) {
  return sum_over(
      exec, "lacuna::CoordinateTable::insert", count, KOKKOS_LAMBDA(std::int64_t row) {
        return insert_row(index, static_cast<std::int32_t>(row)) == not_found ? 1 : 0;
      });
}

template <class Space>
void find_all(const Space& exec, CoordinateLookup lookup, const Coordinate* keys,
              std::int64_t count, std::int32_t* found) {
  for_each_index(
      exec, "lacuna::CoordinateTable::query", count, KOKKOS_LAMBDA(std::int64_t i) {
        const Coordinate key = keys[i];
        found[i] = lookup.find(key);
      });
}

}  // namespace
}  // namespace detail

template <class Device>
void CoordinateTable<Device>::insert_rows(
    const Exec<Device>& exec, const CoordinateView<Device>& keys,
    const std::optional<Vector<const std::int32_t, Device>>& values) {
  using namespace detail;
  const Entries old{as_rows(keys_.data()), values_.data(),
                    static_cast<std::int64_t>(keys_.extent(0))};
  const Entries added{as_rows(keys.data()), values ? values->data() : nullptr,
                      static_cast<std::int64_t>(keys.extent(0))};
  const std::int64_t count = old.count + added.count;
  if (values && values->extent(0) != keys.extent(0)) {
    fail(insert_name, "got ", values->extent(0), " values, expected one for each of ", added.count,
         " keys");
  }
  if (count > CoordinateSet<Device>::max_rows) {
    fail(insert_name, "got ", count, " keys in all, expected at most ",
         CoordinateSet<Device>::max_rows);
  }
  if (values) check_values(exec, added.values, added.count);

  // Built aside, so that a failure changes nothing and copies of this table stay as they are.
  CoordinateTable grown;
  grown.keys_ = allocate_matrix<std::int32_t, Device>(exec, insert_name, count, 4);
  if (old.values != nullptr || added.values != nullptr) {
    grown.values_ = allocate_vector<std::int32_t, Device>(exec, insert_name, count);
  }
  Coordinate* const all_keys = as_rows(grown.keys_.data());
  const auto owned = allocate_index<Device>(exec, insert_name, all_keys, count);
  grown.slots_ = owned.slots;
  grown.index_ = owned.index;

  fill<Device>(exec, {with_ones(owned.slots)});
  concatenate(exec, old, added, all_keys, grown.values_.data());
  grown.size_ = insert_and_count(exec, owned.index, count);
  *this = grown;
}

template <class Device>
Vector<std::int32_t, Device> CoordinateTable<Device>::query_rows(
    const Exec<Device>& exec, const CoordinateView<Device>& keys) const {
  using namespace detail;
  const auto count = static_cast<std::int64_t>(keys.extent(0));
  const auto found = allocate_vector<std::int32_t, Device>(exec, "CoordinateTable::query", count);
  find_all(exec, lookup(), as_rows(keys.data()), count, found.data());
  return found;
}

#define INSTANTIATE(Device) template class CoordinateTable<Device>;
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna

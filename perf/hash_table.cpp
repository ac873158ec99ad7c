// CoordinateTable beside Kokkos::UnorderedMap: building from nothing, and looking up each voxel's
// neighbour along the first axis, which both hits and misses.

#include "workloads.hpp"

#include <Kokkos_UnorderedMap.hpp>

#include <algorithm>

namespace lacuna::perf {
namespace {

struct Key {
  std::int32_t values[4];
};
using KokkosMap = Kokkos::UnorderedMap<Key, std::int32_t, DefaultDevice>;

KOKKOS_INLINE_FUNCTION Key key_of(const Matrix<std::int32_t>& cells, int row) {
  return {{cells(row, 0), cells(row, 1), cells(row, 2), cells(row, 3)}};
}

void insert_all(KokkosMap map, const Matrix<std::int32_t>& cells) {
  Kokkos::parallel_for(
      "insert", cells.extent(0), KOKKOS_LAMBDA(int row) { map.insert(key_of(cells, row), row); });
  require(!map.failed_insert(), "the map was large enough");
}

void query_all(const KokkosMap& map, const Matrix<std::int32_t>& cells,
               const Vector<std::int32_t>& found) {
  Kokkos::parallel_for(
      "query", cells.extent(0), KOKKOS_LAMBDA(int row) {
        const auto index = map.find(key_of(cells, row));
        found(row) = map.valid_at(index) ? map.value_at(index) : not_found;
      });
}

Matrix<std::int32_t> shifted(const Matrix<std::int32_t>& cells) {
  Matrix<std::int32_t> moved("moved", cells.extent(0), 4);
  Kokkos::deep_copy(moved, cells);
  Kokkos::parallel_for(
      "shift", cells.extent(0), KOKKOS_LAMBDA(int row) { ++moved(row, 1); });
  return moved;
}

void run_tables(benchmark::State& state, const std::string& name, bool is_ours, bool is_query) {
  const Instance exec;
  const Matrix<std::int32_t> cells = workload(name).coordinates;
  const Matrix<std::int32_t> queries = shifted(cells);
  CoordinateTable<> table;
  KokkosMap map(2 * cells.extent(0));  // allocated once, as our pool does
  Vector<std::int32_t> ours;
  const Vector<std::int32_t> theirs("found", cells.extent(0));

  const std::function<void()> steps[2][2] = {{[&] {
                                                map.clear();
                                                insert_all(map, cells);
                                              },
                                              [&] { query_all(map, queries, theirs); }},
                                             {[&] {
                                                table = {};
                                                table.insert(exec, cells);
                                              },
                                              [&] { ours = table.query(exec, queries); }}};
  for (const auto& library : steps) {
    for (const auto& step : library) step();
  }
  measure(state, steps[is_ours ? 1 : 0][is_query ? 1 : 0]);

  const auto a = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), ours);
  const auto b = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), theirs);
  require(std::equal(a.data(), a.data() + a.size(), b.data()), "both tables find the same rows");
  state.counters["keys"] =
      benchmark::Counter(static_cast<double>(a.size()), benchmark::Counter::kIsRate);
}

}  // namespace

void add_table_benchmarks() {
  for (const std::string name : {"shell", "lidar"}) {
    for (const bool is_query : {false, true}) {
      for (const bool is_ours : {true, false}) {
        add_benchmark("table/" + name + (is_query ? "/query" : "/insert") +
                          (is_ours ? "/lacuna" : "/UnorderedMap"),
                      [=](benchmark::State& state) { run_tables(state, name, is_ours, is_query); });
      }
    }
  }
}

}  // namespace lacuna::perf

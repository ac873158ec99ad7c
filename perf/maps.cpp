// Kernel maps from raw coordinates: checks, hash table, lookups and row sorting.

#include "workloads.hpp"

namespace lacuna::perf {
namespace {

void add_map(const std::string& name, bool defers_checks) {
  add_benchmark("map/" + name + (defers_checks ? "/deferred" : ""), [=](benchmark::State& state) {
    Workload voxels = workload(name);
    voxels.options.defer_checks = defers_checks;
    const auto build = [&] {
      return KernelMap(Instance(), voxels.new_set(), Geometry::submanifold(3));
    };
    measure(state, build);
    require(build().pairs(Instance()) == voxels.pairs, "the map has the known number of pairs");
  });
}

/// The output set is derived in each run too.
void add_map(const std::string& name, const std::string& suffix, const Geometry& geometry) {
  add_benchmark("map/" + name + "/" + suffix, [=](benchmark::State& state) {
    const Instance exec;
    const Workload& voxels = workload(name);
    measure(state, [&] { return KernelMap(exec, voxels.new_set(), geometry); });
    // The inverse has the same pairs, and finds them from the other side.
    const KernelMap map(exec, voxels.new_set(), geometry);
    const KernelMap inverse(exec, map.output(), geometry.inverse(), map.input());
    require(map.pairs(exec) == inverse.pairs(exec), "the map has the pairs of its inverse");
  });
}

}  // namespace

void add_map_benchmarks() {
  add_map("shell", false);
  add_map("lidar", false);
  add_map("lidar", true);
  add_map("band", "kernel_5", Geometry::submanifold(5));
  add_map("shell", "strided_3", Geometry::strided(3, 2, 1));
  add_map("shell", "transposed_2", Geometry::transposed(2, 2));
}

}  // namespace lacuna::perf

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

}  // namespace

void add_map_benchmarks() {
  add_map("shell", false);
  add_map("lidar", false);
  add_map("lidar", true);
}

}  // namespace lacuna::perf

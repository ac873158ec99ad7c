// Kernel maps from raw coordinates: checks, hash table, lookups and row sorting.

#include "workloads.hpp"

namespace lacuna::perf {

void add_map_benchmarks() {
  for (const std::string name : {"shell", "lidar"}) {
    add_benchmark("map/" + name, [name](benchmark::State& state) {
      const Workload& voxels = workload(name);
      const auto build = [&] {
        return KernelMap(Instance(), voxels.new_set(), Geometry::submanifold(3));
      };
      measure(state, build);
      require(build().pairs(Instance()) == voxels.pairs, "the map has the known number of pairs");
    });
  }
}

}  // namespace lacuna::perf

#include "support.hpp"

#include <cstdio>
#include <cstdlib>

namespace lacuna::perf {
namespace {

constexpr const char* usage = R"(mpirun -n 2 lacuna_perf_ranks layer [channels [radius [repeats]]]
                               step [radius [steps [slabs | balanced | reproducible [block rows]]]]
                               traffic [side [steps]]
                               checkpoint [radius [path]])";

int run(int argc, char** argv) {
  const Communicator ranks = make_communicator(MPI_COMM_WORLD);
  const Kokkos::ScopeGuard kokkos(argc, argv);
  const auto number = [&](int index, int otherwise) {
    return index < argc ? std::max(std::atoi(argv[index]), 1) : otherwise;
  };
  const std::string name = argc > 1 ? argv[1] : "";
  try {
    if (name == "layer") {
      measure_layer(ranks, number(2, 64), number(3, 254), number(4, 7));
    } else if (name == "step") {
      const std::string owners = argc > 4 ? argv[4] : "slabs";
      CommunicatorOptions options;
      options.reproducible_sums = owners == "reproducible";
      options.block_rows = number(5, options.block_rows);
      if (owners != "slabs" && owners != "balanced" && !options.reproducible_sums)
        throw Error(usage);
      measure_step(make_communicator(MPI_COMM_WORLD, options), number(2, 254), number(3, 5),
                   owners != "slabs");
    } else if (name == "traffic") {
      measure_traffic(ranks, number(2, 64), number(3, 12));
    } else if (name == "checkpoint") {
      measure_checkpoint(ranks, number(2, 254), argc > 3 ? argv[3] : "fields.h5");
    } else {
      throw Error(usage);
    }
    return 0;
  } catch (const std::exception& error) {
    if (ranks.rank() == 0) std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}

}  // namespace
}  // namespace lacuna::perf

int main(int argc, char** argv) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  const int status = lacuna::perf::run(argc, argv);
  MPI_Finalize();
  return status;
}

// One layer on a shell that all ranks share. Google Benchmark picks its iterations for each process
// alone, so this is a program of its own.
//
//     mpirun -n 2 lacuna_perf_ranks [channels [radius [repeats]]]

#include <lacuna/lacuna.hpp>

#include <sys/resource.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>

namespace lacuna::perf {
namespace {

using Instance = Exec<DefaultDevice>;

double over_ranks(double value, MPI_Op combine) {
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, combine, MPI_COMM_WORLD);
  return value;
}

/// The slowest rank's, and the median of the repeats.
template <class Work>
double milliseconds(int repeats, const Work& work) {
  std::vector<double> samples(repeats);
  for (double& sample : samples) {
    Kokkos::fence();
    MPI_Barrier(MPI_COMM_WORLD);
    const Kokkos::Timer timer;
    work();
    Kokkos::fence();
    sample = 1e3 * over_ranks(timer.seconds(), MPI_MAX);
  }
  std::sort(samples.begin(), samples.end());
  return samples[samples.size() / 2];
}

/// This rank's slab of the cells at `radius` to `radius + 1.25` from the grid's centre.
CoordinateSet<> slab_of_shell(const Communicator& ranks, int radius) {
  const int half = radius + 2;
  const double inner = 1.0 * radius * radius;
  const double outer = (radius + 1.25) * (radius + 1.25);
  std::vector<std::int32_t> cells;
  for (int x = 2 * half * ranks.rank() / ranks.size();
       x < 2 * half * (ranks.rank() + 1) / ranks.size(); ++x) {
    for (int y = 0; y < 2 * half; ++y) {
      const double flat = std::pow(x - half + 0.5, 2) + std::pow(y - half + 0.5, 2);
      int z = std::max(static_cast<int>(std::sqrt(std::max(inner - flat, 0.0))) - 1, 0);
      for (; flat + (z + 0.5) * (z + 0.5) < outer; ++z) {
        if (flat + (z + 0.5) * (z + 0.5) >= inner)
          cells.insert(cells.end(), {0, x, y, half + z, 0, x, y, half - 1 - z});
      }
    }
  }
  const Matrix<std::int32_t> copy("shell", cells.size() / 4, 4);
  Kokkos::deep_copy(copy, Matrix<std::int32_t, HostDevice>(cells.data(), cells.size() / 4, 4));
  SetOptions options{Domain::bounded(2 * half)};
  options.communicator = ranks;
  return {Instance(), copy, options};
}

double peak_mebibytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) / 1024;
}

/// The three products are derivatives of one sum, so each gives that sum again.
void check_products(const Instance& exec, const SparseTensor<float>& x,
                    const Weights<float>& weights, const SparseTensor<float>& y,
                    const SparseTensor<float>& dx, const Weights<float>& dw) {
  const auto flat = [&](const Weights<float>& values) {
    return make_row_tensor(exec, Matrix<float>(values.data(), values.size(), 1));
  };
  const double expected = item(exec, dot(exec, y, y));
  for (const double found :
       {item(exec, dot(exec, x, dx)), item(exec, dot(exec, flat(weights), flat(dw)))}) {
    if (!(expected > 0 && std::abs(found / expected - 1) < 1e-4))
      throw Error("a gradient is not the layer's adjoint");
  }
}

void measure(const Communicator& ranks, int channels, int radius, int repeats) {
  const Instance exec;
  const Geometry geometry = Geometry::submanifold(3);
  const double memory_before = peak_mebibytes();
  std::vector<CoordinateSet<>> fresh;  // each has no map, hash table or directory yet
  CoordinateSet<> set = slab_of_shell(ranks, radius);
  const double balancing =
      milliseconds(repeats, [&] { fresh.push_back(balanced_coords(exec, set)); });
  HaloSize halo;
  const double mapping = milliseconds(repeats, [&] {
    set = fresh.back();
    fresh.pop_back();
    halo = KernelMap<>(exec, set, geometry).halo();
  });
  release_cached_memory();

  const SparseTensor<float> x(set, Matrix<float>("x", set.capacity(), channels));
  const Weights<float> weights("weights", channels, 3, 3, 3, channels);
  fill_random(exec, x.features(), ranks.rank());
  fill_random(exec, weights, 1000000, 0.05);

  {
    const auto y = convolve(exec, x, weights, geometry);
    check_products(exec, x, weights, y, convolve_input_gradient(exec, y, weights, geometry, set),
                   convolve_weight_gradient(exec, x, y, geometry));
  }
  const double forward = milliseconds(repeats, [&] { convolve(exec, x, weights, geometry); });
  const auto y = convolve(exec, x, weights, geometry);
  const double backward = milliseconds(repeats, [&] {
    convolve_input_gradient(exec, y, weights, geometry, set);
    convolve_weight_gradient(exec, x, y, geometry);
  });

  const double memory = over_ranks(peak_mebibytes() - memory_before, MPI_MAX);
  // Counting pairs takes a second table, so it comes after the memory is read.
  if (radius == 254 && KernelMap<>(exec, set, geometry).pairs(exec) != 12'910'488)
    throw Error("the shell has the wrong pairs");
  const double ghosts = over_ranks(halo.received_rows, MPI_MAX);
  const double rim = over_ranks(halo.rim_rows, MPI_MAX);
  const double peers = over_ranks(halo.peers, MPI_MAX);
  if (ranks.rank() != 0) return;
  std::printf(
      "ranks %d threads %d voxels %ld channels %d | ms: forward %.2f backward %.2f map %.1f "
      "balance %.1f | "
      "most on a rank: MiB %.0f ghosts %.0f rim %.0f peers %.0f\n",
      ranks.size(), Exec<HostDevice>().concurrency(), static_cast<long>(set.global_rows(exec)),
      channels, forward, backward, mapping, balancing, memory, ghosts, rim, peers);
}

int run(int argc, char** argv) {
  const Communicator ranks = make_communicator(MPI_COMM_WORLD);
  const Kokkos::ScopeGuard kokkos(argc, argv);
  const auto argument = [&](int index, int otherwise) {
    return index < argc ? std::atoi(argv[index]) : otherwise;
  };
  try {
    measure(ranks, argument(1, 64), std::max(argument(2, 254), 1), std::max(argument(3, 7), 1));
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

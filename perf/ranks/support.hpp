#pragma once

#include <lacuna/lacuna.hpp>

#include <algorithm>

/// Google Benchmark picks its iterations for each process alone, so these are a program of their
/// own.
namespace lacuna::perf {

using Instance = Exec<DefaultDevice>;

double over_ranks(double value, MPI_Op combine);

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

Matrix<std::int32_t> upload_cells(std::vector<std::int32_t> cells);

/// This rank's slab of the cells at `radius` to `radius + 1.25` from a centre, which is `shift`
/// cells along the second axis from (radius + 2, radius + 2, radius + 2).
Matrix<std::int32_t> slab_of_shell(const Communicator& ranks, int radius, int shift = 0);

SetOptions shared_by(const Communicator& ranks, const Domain& domain = {});

/// This process's largest resident size so far.
double peak_mebibytes();

void measure_layer(const Communicator& ranks, int channels, int radius, int repeats);
void measure_step(const Communicator& ranks, int radius, int steps, bool balances);
void measure_traffic(const Communicator& ranks, int side, int steps);
void measure_checkpoint(const Communicator& ranks, int radius, const std::string& path);

}  // namespace lacuna::perf

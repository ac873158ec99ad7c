#include "support.hpp"

#include <sys/resource.h>

#include <cmath>

namespace lacuna::perf {

double over_ranks(double value, MPI_Op combine) {
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, combine, MPI_COMM_WORLD);
  return value;
}

Matrix<std::int32_t> upload_cells(std::vector<std::int32_t> cells) {
  const Matrix<std::int32_t> copy("cells", cells.size() / 4, 4);
  Kokkos::deep_copy(copy, Matrix<std::int32_t, HostDevice>(cells.data(), cells.size() / 4, 4));
  return copy;
}

Matrix<std::int32_t> slab_of_shell(const Communicator& ranks, int radius, int shift) {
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
          cells.insert(cells.end(), {0, x, y + shift, half + z, 0, x, y + shift, half - 1 - z});
      }
    }
  }
  return upload_cells(std::move(cells));
}

SetOptions shared_by(const Communicator& ranks, const Domain& domain) {
  SetOptions options{domain};
  options.communicator = ranks;
  return options;
}

double peak_mebibytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) / 1024;
}

}  // namespace lacuna::perf

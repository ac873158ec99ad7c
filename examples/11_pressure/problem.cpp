#include "problem.hpp"

namespace pressure {

using namespace lacuna;

Field describe_cells(const Instance& exec, const Problem& problem) {
  const Field air(CoordinateSet<>(exec, problem.cells, problem.options), problem.air);
  return stack_channels(exec, std::vector<Field>{scale(exec, air, 0, 1), air});
}

// An absent neighbour reads as zero, so a convolution finds the faces to water.
Field pressure_stencils(const Instance& exec, const Field& description) {
  const auto weights = tabulate<double>(taps * taps, 2, [](int row, int channel) {
    const int output = row / taps;
    const int tap = row % taps;
    if (output == centre) return (tap == centre) == (channel == 1) ? 1 : 0;
    return tap == output && channel == 0 ? -1 : 0;
  });
  return convolve(exec, description, Weights<double>(weights.data(), taps, 1, 1, taps, 2),
                  Geometry::cross());
}

SparseRows assemble(const Instance& exec, const Field& stencils) {
  const KernelMap<> map(exec, stencils.coords(), Geometry::cross());
  const auto neighbors = map.neighbors(exec);
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): the kernel captures it.
  const auto coefficients = stencils.features();
  const int rows = stencils.rows(exec);

  const Vector<int> offsets("offsets", rows + 1);
  Kokkos::parallel_scan(
      "offsets", Kokkos::RangePolicy<Instance>(exec, 0, rows),
      KOKKOS_LAMBDA(int row, int& entries, bool is_final) {
        for (int tap = 0; tap < taps; ++tap) entries += neighbors(row, tap) != not_found ? 1 : 0;
        if (is_final) offsets(row + 1) = entries;
      });
  int entries = 0;
  Kokkos::deep_copy(entries, Kokkos::subview(offsets, rows));

  const Vector<int> columns(Kokkos::ViewAllocateWithoutInitializing("columns"), entries);
  const Vector<double> values(Kokkos::ViewAllocateWithoutInitializing("values"), entries);
  Kokkos::parallel_for(
      "entries", Kokkos::RangePolicy<Instance>(exec, 0, rows), KOKKOS_LAMBDA(int row) {
        int entry = offsets(row);
        for (int tap = 0; tap < taps; ++tap) {
          if (neighbors(row, tap) == not_found) continue;
          columns(entry) = neighbors(row, tap);
          values(entry++) = coefficients(row, tap);
        }
      });
  SparseRows matrix{offsets, columns, values, std::nullopt};
  if (stencils.coords().communicator().is_distributed()) matrix.ghosts = ghost_map(exec, map);
  return matrix;
}

}  // namespace pressure

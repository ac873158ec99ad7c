// Each cell of a flow has a reaction network of its own, known only at run time. One thread per
// cell takes an implicit step, (I - dt K) c' = c, by Gauss-Seidel on that cell's sparse matrix.
#include <lacuna/matrix/batch_build.hpp>

#include <cstdio>

namespace {

namespace batched = lacuna::batched;

constexpr int cells = 10'000;
constexpr int species = 12;
constexpr double time_step = 0.1;

/// Each species decays into one other, which depends on the cell. The triplets of a diagonal
/// element are repeats, and so are summed.
batched::Matrices<double> make_systems(const Kokkos::DefaultExecutionSpace& exec) {
  const Kokkos::View<int* [3]> indices("matrix, row, column", 3 * cells * species);
  const Kokkos::View<double*> values("values", indices.extent(0));
  Kokkos::parallel_for(
      "reactions", cells * species, KOKKOS_LAMBDA(int reaction) {
        const int cell = reaction / species;
        const int from = reaction % species;
        const int to = (from + 1 + reaction % (species - 1)) % species;
        const double turnover = time_step * (1 + reaction % 7);
        const int rows[] = {from, from, to};
        const double terms[] = {1, turnover, -turnover};
        for (int k = 0; k < 3; ++k) {
          const int triplet = 3 * reaction + k;
          indices(triplet, 0) = cell;
          indices(triplet, 1) = rows[k];
          indices(triplet, 2) = from;
          values(triplet) = terms[k];
        }
      });
  return batched::from_triplets(exec, {cells, species, species}, indices, values);
}

/// Starts from one unit of each species. Returns how many cells solved their system.
int take_step(const batched::Matrices<double>& systems, const lacuna::Matrix<double>& amounts) {
  int solved = 0;
  Kokkos::parallel_reduce(
      "step", cells,
      KOKKOS_LAMBDA(int cell, int& count) {
        const batched::Handle<double> a = systems(cell);
        double c[species] = {};
        for (int sweep = 0; sweep < 40; ++sweep) {
          for (int i = 0; i < species; ++i) {
            double residual = 1;
            for (const auto [column, value] : a.row(i)) residual -= value * c[column];
            c[i] += residual / a(i, i);
          }
        }

        double before[species];
        a.multiply(c, before);
        double misfit = 0;
        double mass = 0;
        for (int i = 0; i < species; ++i) {
          amounts(cell, i) = c[i];
          misfit += (before[i] - 1) * (before[i] - 1);
          mass += c[i];
        }
        if (misfit < 1e-24 && mass > species - 1e-11 && mass < species + 1e-11) ++count;
      },
      solved);
  return solved;
}

}  // namespace

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  const Kokkos::DefaultExecutionSpace exec;
  const int solved =
      take_step(make_systems(exec), lacuna::Matrix<double>("amounts", cells, species));
  std::printf("%d of %d cells solved their system and kept their mass\n", solved, cells);
  return solved == cells ? 0 : 1;
}

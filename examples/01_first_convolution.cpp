// Convolves Views of your own: each voxel of a short line gets the sum of its neighbourhood.
#include <lacuna/lacuna.hpp>

#include <cstdio>

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  const Kokkos::DefaultExecutionSpace exec;

  // One row per voxel: (batch, a0, a1, a2), and its channels.
  const Kokkos::View<int* [4], Kokkos::LayoutRight> cells("cells", 3);
  const Kokkos::View<float**, Kokkos::LayoutRight> values("values", 3, 1);
  Kokkos::parallel_for(
      "fill", 3, KOKKOS_LAMBDA(int row) {
        cells(row, 1) = row;
        values(row, 0) = static_cast<float>(1 << row);
      });
  const auto x = lacuna::make_sparse_tensor(exec, cells, values);  // copies the cells

  const lacuna::Weights<float> weights("weights", 1, 3, 3, 3, 1);  // [out, k0, k1, k2, in]
  Kokkos::deep_copy(weights, 1.0F);
  const auto y = lacuna::convolve(exec, x, weights, lacuna::Geometry::submanifold(3));

  const auto sums = lacuna::to_host(exec, y).features();
  std::printf("%g %g %g\n", sums(0, 0), sums(1, 0), sums(2, 0));  // 3 7 6
}

// Calls into each library that Lacuna depends on, so that one missing from its target cannot link.
#include <lacuna/lacuna.hpp>

#if defined(LACUNA_ENABLE_KOKKOS_KERNELS) && !defined(ONLY_CORE)
#include <KokkosSparse_CrsMatrix.hpp>
#endif

#include <cstdio>
#include <exception>

namespace {

bool convolves() {
  const Kokkos::DefaultExecutionSpace exec;
  const Kokkos::View<int* [4], Kokkos::LayoutRight> cells("cells", 1);
  const Kokkos::View<float**, Kokkos::LayoutRight> values("values", 1, 1);
  const lacuna::Weights<float> weights("weights", 1, 3, 3, 3, 1);
  Kokkos::deep_copy(values, 2.0F);
  Kokkos::deep_copy(weights, 3.0F);
  const auto x = lacuna::make_sparse_tensor(exec, cells, values);
  const auto y = lacuna::convolve(exec, x, weights, lacuna::Geometry::submanifold(3));
  return lacuna::to_host(exec, y).features()(0, 0) == 6.0F;
}

#if !defined(ONLY_CORE)
bool compresses_a_matrix() {
  const Kokkos::DefaultExecutionSpace exec;
  const Kokkos::View<float***> dense("dense", 3, 2, 2);
  return lacuna::batched::from_dense(exec, {3, 2, 2}, dense).size() == 3;
}
#endif

template <class Action>
bool throws(const Action& action) {
  try {
    action();
  } catch (const std::exception&) {
    return true;
  }
  return false;
}

}  // namespace

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  bool works = convolves();
#if !defined(ONLY_CORE)
  works = works && compresses_a_matrix() && throws([] { lacuna::read_points("missing.pcd"); });
#endif
#if defined(LACUNA_ENABLE_HDF5)
  works = works && throws([] { lacuna::read_checkpoint("missing.h5"); });
#endif
#if defined(LACUNA_ENABLE_ONNX)
  works = works && throws([] { lacuna::load_onnx("missing.onnx"); });
#endif
#if defined(LACUNA_ENABLE_MPI)
  MPI_Init(&argc, &argv);
  works = works && lacuna::make_communicator(MPI_COMM_SELF).size() == 1;
  MPI_Finalize();
#endif
  std::printf("Lacuna %s on %s %s\n", LACUNA_VERSION, Kokkos::DefaultExecutionSpace::name(),
              works ? "works" : "FAILS");
  return works ? 0 : 1;
}

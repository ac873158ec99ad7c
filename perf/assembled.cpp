// What a solver would otherwise do with a stencil: multiply by its assembled matrix.

#include "block_diagonal.hpp"
#include "layers.hpp"

namespace lacuna::perf {
namespace {

template <class T>
void run_assembled(benchmark::State& state, const Geometry& geometry) {
  const Instance exec;
  const CoordinateSet<> set = workload("band").new_set();
  const SparseTensor<T> x(set, Matrix<T>("x", set.capacity(), 1));
  const Index3 k = geometry.filter_shape();
  const Weights<T> weights("weights", 1, k[0], k[1], k[2], 1);
  fill_random(exec, x.features(), 1);
  fill_random(exec, weights, 2);
  const auto matrix =
      batched::to_crs(exec, assemble_convolution(exec, KernelMap<>(exec, set, geometry), weights));
  const SparseTensor<T> y(set, Matrix<T>("y", set.capacity(), 1));
  const auto flat = [](const SparseTensor<T>& field) {
    return Vector<T>(field.features().data(), field.features().size());
  };
  measure(state, [&] { kokkos_kernels_spmv(matrix, flat(x), flat(y)); });
  const auto error = subtract(exec, y, convolve(exec, x, weights, geometry));
  require(item(exec, dot(exec, error, error, Total::mean)) < 1e-10, "both give the same product");
}

}  // namespace

void add_assembled_benchmarks() {
  const Geometry cube = Geometry::submanifold(3);
  add_forward<double>("cross/band/1/f64", {"band", 1, {}, Geometry::cross()});
  add_benchmark("assembled/band/1/f64/cross",
                [](benchmark::State& state) { run_assembled<double>(state, Geometry::cross()); });
  add_benchmark("assembled/band/1/f32",
                [=](benchmark::State& state) { run_assembled<float>(state, cube); });
  add_benchmark("assembled/band/1/f64",
                [=](benchmark::State& state) { run_assembled<double>(state, cube); });
}

}  // namespace lacuna::perf

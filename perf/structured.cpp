// One submanifold layer with 2:4 weights, in half and in int8, on the dense kernel and on sparse
// tensor cores. The portable kernel gives the expected output; the tests hold it to float64.

#include "kernels/make_panels.hpp"
#include "ops/run_convolution.hpp"
#include "workloads.hpp"

#include <cmath>

namespace lacuna::perf {
namespace {

using detail::ScalarType;

struct Layer {
  std::string workload;
  int channels;
  int kernel_size = 3;
  std::size_t rows = 0;  ///< the first of the workload, or 0 for all
};

template <class T>
Matrix<T> random_matrix(std::int64_t rows, std::int64_t columns, std::uint64_t seed) {
  const Matrix<half> values("values", rows, columns);
  fill_random(Instance(), values, seed);
  if constexpr (std::is_same_v<T, half>) {
    return values;
  } else {
    const Matrix<T> steps("steps", rows, columns);
    Kokkos::parallel_for(
        "steps", values.size(),
        KOKKOS_LAMBDA(std::size_t i) { steps.data()[i] = static_cast<T>(127 * values.data()[i]); });
    return steps;
  }
}

template <class T>
void check_close(const Matrix<T>& got, const Matrix<T>& expected) {
  const std::pair<std::size_t, std::size_t> last(
      got.extent(0) - std::min<std::size_t>(got.extent(0), 500), got.extent(0));
  const auto a = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(),
                                                     Kokkos::subview(got, last, Kokkos::ALL));
  const auto b = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(),
                                                     Kokkos::subview(expected, last, Kokkos::ALL));
  double size = 0;
  double error = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    size = std::max(size, std::abs(1.0 * b.data()[i]));
    error += std::abs(1.0 * a.data()[i] - b.data()[i]);
  }
  require(size > 0 && error <= (std::is_integral_v<T> ? 0 : 0x1p-14 * size * a.size()),
          "the output is right");
}

template <class T>
void run_layer(benchmark::State& state, const Layer& layer, bool is_sparse) {
  constexpr ScalarType scalar = detail::scalar_type_of<T>;
  const Instance exec;
  const Workload& voxels = workload(layer.workload);
  const auto rows = static_cast<std::int64_t>(layer.rows != 0 ? layer.rows : voxels.cells.size());
  const CoordinateSet<> set(exec, Matrix<std::int32_t>(voxels.coordinates.data(), rows, 4),
                            voxels.options);
  const Geometry geometry = Geometry::submanifold(layer.kernel_size);
  const int channels = layer.channels;
  const auto packed =
      prune_2_4(exec, random_matrix<T>(channels, std::int64_t{geometry.taps()} * channels, 1))
          .packed;
  const Matrix<T> weights = unpack(exec, packed);
  const Matrix<T> input = random_matrix<T>(rows, channels, 2);
  const Matrix<T> output("output", rows, channels);
  const Matrix<T> expected("expected", rows, channels);
  const Vector<float> scales("scales", channels);
  // A power of two, so that kernels agree exactly whether or not they fuse the rescaling.
  Kokkos::deep_copy(scales, 0x1p-13F);

  detail::ConvProblem problem;
  problem.scalar = scalar;
  problem.in_channels = problem.out_channels = channels;
  problem.input = input.data();
  problem.weights = weights.data();
  problem.output = expected.data();
  problem.rescale = {scales.data(), scales.data(), scalar, 1, scalar, 1};
  const auto run = [&](const detail::KernelPlan& plan) {
    return detail::run_convolution<DefaultDevice>(
        exec, {set, geometry, set, Algorithm::precomputed}, problem, plan);
  };
  run({Kernel::portable, false, std::nullopt});
  problem.output = output.data();
  detail::KernelPlan plan = detail::plan_kernel<DefaultDevice>(
      exec, detail::operands_of(problem, false), Kernel::automatic);
  if (is_sparse) plan.kernel = Kernel::wgmma_sparse;
  KernelChoice choice;
  measure(state, [&] {
    // convolve() lays its weights out anew in each call; an engine does that once.
    const auto panels =
        is_sparse ? detail::make_panels<DefaultDevice>(exec, {detail::packed_rows(packed), scalar,
                                                              channels, geometry.taps(), channels})
                  : detail::Buffer<char>();
    if (is_sparse) problem.weights = panels.data;
    choice = run(plan);
  });
  check_close(output, expected);
  const bool is_chosen = detail::takes_sparse_cores<DefaultDevice>(
      exec, {scalar, 1, channels, channels, geometry.taps(), rows}, Kernel::automatic);
  state.SetLabel(to_string(choice) + (is_chosen == is_sparse ? ", chosen" : ""));
}

void add(const std::string& family, const Layer& layer) {
  const std::string stem = family + "/" + layer.workload +
                           (layer.rows != 0 ? ":" + std::to_string(layer.rows) : "") + "/k" +
                           std::to_string(layer.kernel_size) + "/" + std::to_string(layer.channels);
  for (const bool is_sparse : {false, true}) {
    if (is_sparse && available_kernels<half>(Instance()).front() != Kernel::wgmma) continue;
    const std::string kind = is_sparse ? "/sparse" : "/dense";
    add_benchmark(stem + "/f16" += kind,
                  [=](benchmark::State& state) { run_layer<half>(state, layer, is_sparse); });
    add_benchmark(stem + "/int8" += kind, [=](benchmark::State& state) {
      run_layer<std::int8_t>(state, layer, is_sparse);
    });
  }
}

}  // namespace

void add_structured_benchmarks() {
  for (const int channels : {128, 256, 512}) {
    if (!on_cpu) add("structured", {"shell", channels});
    add("structured", {"lidar", channels});
  }
  // Around the edges of the dispatcher's rule.
  for (const int channels : {256, 512, 768}) {
    for (const std::size_t rows : {2000, 11000, 17000, 24000, 33000, 45000}) {
      add("structured_sweep", {"shell", channels, 3, rows});
      add("structured_sweep", {"lidar", channels, 3, rows});
    }
  }
  for (const int channels : {256, 512, 1024}) add("structured_sweep", {"lidar", channels, 2});
  for (const int channels : {256, 512, 1024, 2048, 4096})
    add("structured_sweep", {"lidar", channels, 1});
  add("structured_sweep", {"lidar", 1024, 1, 17000});
  add("structured_sweep", {"lidar", 2048, 1, 4200});
  add("structured_sweep", {"lidar", 256, 2, 33000});
}

}  // namespace lacuna::perf

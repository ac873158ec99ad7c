// One 3x3x3 submanifold layer with its map cached, checked against float64 sums on sample rows.

#include "kernels/dispatch.hpp"
#include "ops/convolve_with_tile.hpp"
#include "workloads.hpp"

#include <cmath>
#include <map>

namespace lacuna::perf {
namespace {

struct Layer {
  std::string workload;
  int channels = 0;
  bool tf32 = false;
  Kernel kernel = Kernel::automatic;
  Algorithm algorithm = Algorithm::precomputed;
  bool depthwise = false;
  std::optional<std::size_t> tile = std::nullopt;
};

const std::map<Cell, int>& rows_by_cell(const std::string& name) {
  static std::map<std::string, std::map<Cell, int>> indexes;
  auto& index = indexes[name];
  const auto& cells = workload(name).cells;
  for (std::size_t row = index.size(); row < cells.size(); ++row)
    index[cells[row]] = static_cast<int>(row);
  return index;
}

template <class T>
std::vector<double> read_row(const SparseTensor<T>& x, int row) {
  const auto host = Kokkos::create_mirror_view_and_copy(
      Kokkos::HostSpace(), Kokkos::subview(x.features(), row, Kokkos::ALL));
  return {host.data(), host.data() + host.size()};
}

template <class T>
void check_rows(const Layer& layer, const SparseTensor<T>& x, const Weights<T>& weights,
                const SparseTensor<T>& y) {
  const auto w = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), weights);
  const auto& index = rows_by_cell(layer.workload);
  const double rounding = std::is_same_v<T, bfloat16> ? 0x1p-8 : (sizeof(T) == 2 ? 0x1p-11 : 0);
  const double summing = layer.tf32 ? 0x1p-9 : (sizeof(T) == 8 ? 0x1p-46 : 0x1p-17);
  constexpr int samples = 12;
  for (int sample = 0; sample <= samples; ++sample) {
    const int row = (x.capacity() - 1) * sample / samples;
    const Cell at = workload(layer.workload).cells[row];
    std::vector<double> sums(layer.channels);
    std::vector<double> sizes(layer.channels);
    for (int tap = 0; tap < 27; ++tap) {
      const int t[3] = {tap / 9, tap / 3 % 3, tap % 3};
      const auto neighbor =
          index.find({at[0], at[1] + t[0] - 1, at[2] + t[1] - 1, at[3] + t[2] - 1});
      if (neighbor == index.end()) continue;
      const std::vector<double> input = read_row(x, neighbor->second);
      for (int o = 0; o < layer.channels; ++o) {
        for (int c = 0; c < w.extent_int(4); ++c) {
          const double term = input[layer.depthwise ? o : c] * w(o, t[0], t[1], t[2], c);
          sums[o] += term;
          sizes[o] += std::abs(term);
        }
      }
    }
    const std::vector<double> output = read_row(y, row);
    for (int o = 0; o < layer.channels; ++o) {
      require(std::abs(output[o] - sums[o]) <= rounding * std::abs(sums[o]) + summing * sizes[o],
              "row " + std::to_string(row) + " is right");
    }
  }
}

template <class T>
void run_layer(benchmark::State& state, const Layer& layer) {
  const Instance exec;
  const Workload& voxels = workload(layer.workload);
  const int channels = layer.channels;
  const SparseTensor<T> x(voxels.new_set(), Matrix<T>("x", voxels.cells.size(), channels));
  const SparseTensor<T> y = x.with_features(Matrix<T>("y", voxels.cells.size(), channels));
  const Weights<T> weights("weights", channels, 3, 3, 3, layer.depthwise ? 1 : channels);
  fill_random(exec, x.features(), 1);
  fill_random(exec, weights, 2);

  KernelChoice choice;
  ConvOptions<T> options;
  options.groups = layer.depthwise ? channels : 1;
  options.allow_tf32 = layer.tf32;
  options.kernel = layer.kernel;
  options.algorithm = layer.algorithm;
  options.report = &choice;
  const Geometry geometry = Geometry::submanifold(3);
  measure(state,
          [&] { detail::convolve_with_tile(exec, x, weights, geometry, y, options, layer.tile); });
  check_rows(layer, x, weights, y);

  state.SetLabel(to_string(choice));
  state.counters["FLOP"] =
      benchmark::Counter(2.0 * static_cast<double>(voxels.pairs) * channels * weights.extent_int(4),
                         benchmark::Counter::kIsRate);
}

template <class T>
void add(const std::string& family, const Layer& layer, const std::string& suffix = "") {
  add_benchmark(family + "/" + layer.workload + "/" + std::to_string(layer.channels) + "/" +
                    scalar_name<T>(layer.tf32) + suffix,
                [layer](benchmark::State& state) { run_layer<T>(state, layer); });
}

/// Each kernel forced, and each of its tiles.
template <class T>
void add_variants(Layer layer) {
  for (const Kernel kernel : available_kernels<T>(Instance(), layer.tf32)) {
    layer.kernel = kernel;
    layer.tile = std::nullopt;
    add<T>("forced", layer, "/" + to_string(kernel));
    const auto tiles = detail::tiles_of(kernel, detail::scalar_type_of<T>);
    for (std::size_t i = 0; i < tiles.size(); ++i) {
      if (4 * tiles[i].channels < layer.channels || tiles[i].channels >= 2 * layer.channels)
        continue;
      layer.tile = i;
      add<T>("tiles", layer, "/" + to_string(kernel) + "/" + std::to_string(i));
    }
  }
}

}  // namespace

void add_layer_benchmarks() {
  using Usual = std::conditional_t<on_cpu, float, half>;
  const std::vector<Layer> layers = {{"shell", 32}, {"shell", 64}, {"shell", 128}, {"shell", 256},
                                     {"lidar", 16}, {"lidar", 32}, {"lidar", 64},  {"lidar", 128}};
  for (const Layer& layer : layers) add<Usual>("layer", layer);
  for (const int awkward : {5, 129}) add<Usual>("layer", {"shell", awkward});
  add<std::conditional_t<on_cpu, half, float>>("layer", {"shell", 64});
  add<bfloat16>("layer", {"shell", 64});
  add<double>("layer", {"shell", 64});
  if (!on_cpu) add<float>("layer", {"shell", 64, true});

  for (Layer layer : {Layer{"shell", 64}, Layer{"lidar", 64}}) {
    layer.algorithm = Algorithm::on_the_fly;
    add<Usual>("on_the_fly", layer);
  }
  add<Usual>("depthwise", {"shell", 64, false, Kernel::automatic, Algorithm::precomputed, true});
  for (const Layer& layer : layers) add_variants<Usual>(layer);
  add_variants<Usual>({"shell", 129});
  if (!on_cpu) add_variants<double>({"shell", 64});
}

}  // namespace lacuna::perf

// One layer with its map cached, checked against float64 sums on sample rows.

#include "layers.hpp"

#include "kernels/dispatch.hpp"
#include "ops/convolve_with_tile.hpp"
#include "ops/weight_gradient.hpp"
#include "save.hpp"

#include <cmath>
#include <map>

namespace lacuna::perf {
namespace {

template <class View>
std::vector<double> read_row(const View& matrix, std::int64_t row) {
  using T = typename View::non_const_value_type;
  std::vector<T> values(matrix.extent(1));
  Kokkos::deep_copy(Vector<T, HostDevice>(values.data(), values.size()),
                    Vector<const T>(matrix.data() + row * values.size(), values.size()));
  return {values.begin(), values.end()};
}

/// The input cell that `output` reads at `tap`, if there is one.
std::optional<Cell> input_cell(const Geometry& geometry, const std::vector<double>& output,
                               int tap) {
  Cell cell{static_cast<int>(output[0])};
  for (int axis = 0; axis < 3; ++axis) {
    const auto at = static_cast<int>(output[axis + 1]);
    const int stride = geometry.stride()[axis];
    const int offset =
        geometry.tap(tap)[axis] * geometry.dilation()[axis] - geometry.padding()[axis];
    if (geometry.is_transposed() && (at - offset) % stride != 0) return std::nullopt;
    cell[axis + 1] = geometry.is_transposed() ? (at - offset) / stride : at * stride + offset;
  }
  return cell;
}

/// For some output rows, the input row of each tap that has one. It uses none of the library's
/// maps.
std::map<std::int64_t, std::map<int, std::int64_t>> sample_pairs(const Layer& layer,
                                                                 const CoordinateSet<>& output) {
  constexpr int samples = 12;
  std::map<std::int64_t, std::map<int, std::int64_t>> pairs;
  std::multimap<Cell, std::pair<std::int64_t, int>> readers;
  for (std::int64_t sample = 0; sample <= samples; ++sample) {
    const std::int64_t row = (output.capacity() - 1) * sample / samples;
    const std::vector<double> at = read_row(output.coordinates(), row);
    pairs[row] = {};
    for (int tap = 0; tap < layer.geometry.taps(); ++tap) {
      if (const auto cell = input_cell(layer.geometry, at, tap))
        readers.insert({*cell, {row, tap}});
    }
  }
  const std::vector<Cell>& cells = workload(layer.workload).cells;
  for (std::size_t source = 0; source < cells.size(); ++source) {
    const auto found = readers.equal_range(cells[source]);
    for (auto reader = found.first; reader != found.second; ++reader)
      pairs[reader->second.first][reader->second.second] = source;
  }
  return pairs;
}

template <class T>
void check_rows(const Layer& layer, const SparseTensor<T>& x, const Weights<T>& weights,
                const SparseTensor<T>& y) {
  const auto w = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), weights);
  const double rounding = std::is_same_v<T, bfloat16> ? 0x1p-8 : (sizeof(T) == 2 ? 0x1p-11 : 0);
  const double summing = layer.settings.allow_tf32 ? 0x1p-9 : (sizeof(T) == 8 ? 0x1p-46 : 0x1p-17);
  const int depth = layer.group_channels();
  for (const auto& [row, sources] : sample_pairs(layer, y.coords())) {
    std::vector<double> sums(layer.channels);
    std::vector<double> sizes(layer.channels);
    for (const auto& [tap, source] : sources) {
      const std::vector<double> input = read_row(x.features(), source);
      for (int o = 0; o < layer.channels; ++o) {
        const T* const filter = w.data() + (o * layer.geometry.taps() + tap) * depth;
        for (int c = 0; c < depth; ++c) {
          const double term = input[o / depth * depth + c] * filter[c];
          sums[o] += term;
          sizes[o] += std::abs(term);
        }
      }
    }
    const std::vector<double> output = read_row(y.features(), row);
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
  const Geometry& geometry = layer.geometry;
  const SparseTensor<T> x(voxels.new_set(), Matrix<T>("x", voxels.cells.size(), channels));
  const CoordinateSet<> target = output_coords(exec, x.coords(), geometry);
  const SparseTensor<T> y(target, Matrix<T>("y", target.capacity(), channels));
  const Index3 kernel = geometry.filter_shape();
  const Weights<T> weights("weights", channels, kernel[0], kernel[1], kernel[2],
                           layer.group_channels());
  fill_random(exec, x.features(), 1);
  fill_random(exec, weights, 2);

  KernelChoice choice;
  const auto options = detail::options_from<T, DefaultDevice>(layer.settings_for_run(choice));
  measure(state,
          [&] { detail::convolve_with_tile(exec, x, weights, geometry, y, options, layer.tile); });
  check_rows(layer, x, weights, y);
  state.SetLabel(to_string(choice));
  count_work(state, layer, x.coords(), sizeof(T), 1);

  save(voxels);
  save_view("features", x.features());
  save_view("weights", weights);
  save_view("output", y.features());
}

template <class T>
void add(const std::string& family, const Layer& layer, const std::string& suffix = "") {
  add_forward<T>(family + "/" + layer.name<T>() + suffix, layer);
}

/// Each kernel forced, and each of its tiles.
template <class T>
void add_variants(Layer layer) {
  for (const Kernel kernel : available_kernels<T>(Instance(), layer.settings.allow_tf32)) {
    layer.settings.kernel = kernel;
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

ConvSettings Layer::settings_for_run(KernelChoice& report) const {
  ConvSettings chosen = settings;
  if (chosen.kernel == Kernel::automatic) chosen.kernel = flags().kernel;
  chosen.report = &report;
  return chosen;
}

void count_work(benchmark::State& state, const Layer& layer, const CoordinateSet<>& input,
                std::size_t scalar_bytes, int passes) {
  const Instance exec;
  const KernelMap<> map(exec, input, layer.geometry);
  const auto pairs = static_cast<double>(map.pairs(exec));
  const double rows = 1.0 * input.capacity() + map.output().capacity();
  const double values = layer.channels * (rows + layer.geometry.taps() * layer.group_channels());
  state.counters["FLOP"] = benchmark::Counter(
      2 * passes * pairs * layer.channels * layer.group_channels(), benchmark::Counter::kIsRate);
  state.counters["bytes"] = benchmark::Counter(passes * values * static_cast<double>(scalar_bytes),
                                               benchmark::Counter::kIsRate);
}

template <class T>
void add_forward(const std::string& name, const Layer& layer) {
  add_benchmark(name, [layer](benchmark::State& state) { run_layer<T>(state, layer); });
}
template void add_forward<double>(const std::string&, const Layer&);
template void add_forward<float>(const std::string&, const Layer&);
template void add_forward<half>(const std::string&, const Layer&);
template void add_forward<bfloat16>(const std::string&, const Layer&);

void add_layer_benchmarks() {
  const std::vector<Layer> layers = {{"shell", 32}, {"shell", 64}, {"shell", 128}, {"shell", 256},
                                     {"lidar", 16}, {"lidar", 32}, {"lidar", 64},  {"lidar", 128}};
  for (const Layer& layer : layers) add<Usual>("layer", layer);
  for (const int awkward : {5, 129}) add<Usual>("layer", {"shell", awkward});
  add<Other>("layer", {"shell", 64});
  add<bfloat16>("layer", {"shell", 64});
  add<double>("layer", {"shell", 64});
  for (const int channels : {1, 3, 4, 8, 16}) {
    add<float>("layer", {"band", channels});
    add<double>("layer", {"band", channels});
  }
  if (!on_cpu) {
    add<float>("layer", {"shell", 64, {1, true}});
    for (const Layer& layer : {Layer{"lidar", 64}, Layer{"kitti1", 256}})
      add<float>("layer", layer);
    for (const int channels : {8, 16}) add<half>("layer", {"band", channels});
    add<half>("layer", {"shuffled_1000000", 64});
  }

  for (Layer layer : {Layer{"shell", 64}, Layer{"lidar", 64}}) {
    layer.settings.algorithm = Algorithm::on_the_fly;
    add<Usual>("on_the_fly", layer);
  }
  add<Usual>("depthwise", {"shell", 64, {64}});
  for (const Layer& layer : layers) add_variants<Usual>(layer);
  add_variants<Usual>({"shell", 129});
  if (!on_cpu) add_variants<double>({"shell", 64});
}

}  // namespace lacuna::perf

// What a training step adds: both gradients of a layer, the passes between layers, and a whole
// step.

#include "kernels/gradient_dispatch.hpp"
#include "layers.hpp"
#include "ops/weight_gradient.hpp"
#include "save.hpp"

#include <cmath>

namespace lacuna::perf {
namespace {

template <class T>
SparseTensor<T> random_features(const CoordinateSet<>& set, int channels, std::uint64_t seed) {
  const Matrix<T> features("features", set.capacity(), channels);
  fill_random(Instance(), features, seed);
  return {set, features};
}

/// By the definition of an adjoint, the three kernels must agree on one number.
template <class T>
void require_adjoint(double got, const SparseTensor<T>& y, const SparseTensor<T>& upstream,
                     bool tf32) {
  const Instance exec;
  const double rounding =
      tf32 ? 0x1p-9 : std::max<double>(std::numeric_limits<T>::epsilon(), 0x1p-16);
  const double expected = item(exec, dot(exec, y, upstream));
  require(std::abs(got - expected) <= 2 * rounding * std::abs(expected),
          "the gradient is the adjoint");
}

template <class T>
void run_layer(benchmark::State& state, const Layer& layer, bool is_whole) {
  const Instance exec;
  const Workload& voxels = workload(layer.workload);
  const int channels = layer.channels;
  const int inputs = layer.group_channels();
  const Geometry& geometry = layer.geometry;
  const Index3 kernel = geometry.kernel();
  const auto x = random_features<T>(voxels.new_set(), channels, 1);
  const auto weight_rows =
      random_features<T>(row_list(exec, geometry.taps() * channels), inputs, 2);
  const Weights<T> weights(weight_rows.features().data(), channels, kernel[0], kernel[1], kernel[2],
                           inputs);
  const auto by_weight = convert<Accumulator<T>>(exec, weight_rows);
  KernelChoice choice;
  const ConvSettings settings = layer.settings_for_run(choice);
  const auto options = detail::options_from<T, DefaultDevice>(settings);
  // The output is its own upstream gradient, so that the checks add up squares and do not cancel.
  const auto upstream = convolve(exec, x, weights, geometry, options);

  SparseTensor<T> y = upstream;
  SparseTensor<T> by_input = x;
  measure(state, [&] {
    if (is_whole) {
      y = convolve(exec, x, weights, geometry, options);
      by_input = convolve_input_gradient(exec, upstream, weights, geometry, x.coords(), settings);
    }
    detail::write_weight_gradient(exec, x, upstream, geometry, settings,
                                  by_weight.features().data(), layer.tile);
  });
  if (is_whole)
    require_adjoint(item(exec, dot(exec, by_input, x)), y, upstream, settings.allow_tf32);
  require_adjoint(item(exec, dot(exec, by_weight, convert<Accumulator<T>>(exec, weight_rows))), y,
                  upstream, settings.allow_tf32);
  state.SetLabel(to_string(choice));
  count_work(state, layer, x.coords(), sizeof(T), is_whole ? 3 : 1);

  if (!is_whole) return;
  save(voxels);
  save_view("features", x.features());
  save_view("weights", weights);
  save_view("output", y.features());
  save_view("input_gradient", by_input.features());
  save_view("weight_gradient", by_weight.features());
}

template <class T>
void add(const std::string& family, const Layer& layer, const std::string& suffix = "") {
  add_gradient<T>(family + "/" + layer.name<T>() + suffix, layer, family == "with_gradients");
}

void add_tiles(Layer layer) {
  for (const Kernel kernel : available_kernels<Usual>(Instance())) {
    const auto tiles = detail::gradient_tiles_of(kernel, detail::scalar_type_of<Usual>);
    for (std::size_t i = 0; i < tiles.size() && !on_cpu; ++i) {
      if (4 * tiles[i].inputs < layer.channels || tiles[i].inputs >= 2 * layer.channels) continue;
      layer.settings.kernel = kernel;
      layer.tile = i;
      add<Usual>("gradient_tiles", layer, "/" + to_string(kernel) + "/" + std::to_string(i));
    }
  }
}

/// `pass` returns a tensor, whose mean square is known. It moves at least `copies` times the input.
template <class Pass>
void add_pass(const std::string& name, int copies, double mean_square, Pass pass) {
  add_benchmark("pass/shell/64/" + name, [=](benchmark::State& state) {
    const Instance exec;
    const auto x = random_features<Usual>(workload("shell").new_set(), 64, 1);
    const auto other = random_features<Usual>(x.coords(), 64, 2);
    const auto statistics = norm_statistics(exec, x, Norm::batch());
    SparseTensor<Usual> y = x;
    measure(state, [&] { y = pass(exec, x, other, statistics); });
    require(std::abs(item(exec, dot(exec, y, y, Total::mean)) / mean_square - 1) < 0.01,
            "the output has the right size");
    state.counters["bytes"] =
        benchmark::Counter(1.0 * copies * sizeof(Usual) * static_cast<double>(x.features().size()),
                           benchmark::Counter::kIsRate);
  });
}

template <class T>
void run_step(benchmark::State& state, const std::string& name, double loss_scale) {
  const Instance exec;
  const Workload& voxels = workload(name);
  nn::UNet<T> network({4, 20});
  network.reset_parameters(exec, 1);
  nn::OptimizerConfig config;
  config.loss_scale = loss_scale;
  nn::AdamW optimizer(network.parameters(), config);
  const auto features = random_features<T>(voxels.new_set(), 4, 1);
  const auto labels = argmax(exec, features);
  if (!flags().save_folder.empty()) {
    save(voxels);
    save(network.state(exec));
    save_view("features", features.features());
    save_view("labels", labels);
    save_view("output", network(exec, features).features());
  }
  std::vector<double> losses;
  measure(state, [&] {
    const auto loss = cross_entropy(
        exec, network(exec, SparseTensor<T>(voxels.new_set(), features.features())), labels);
    optimizer.minimize(exec, loss);
    losses.push_back(item(exec, loss));
  });
  require(losses.back() < losses.front(), "the loss falls");
  state.counters["rows"] = static_cast<double>(voxels.cells.size());
}

/// The same in a TrainingStep. Its frames take turns, and lack their last 0 to 3 rows.
void run_replayed_step(benchmark::State& state, const std::string& name) {
  const Instance exec;
  const Workload& voxels = workload(name);
  nn::UNet<Usual> network({4, 20});
  network.reset_parameters(exec, 1);
  nn::AdamW optimizer(network.parameters());
  const auto x = random_features<Usual>(voxels.new_set(), 4, 1);
  const auto labels = argmax(exec, x);
  nn::TrainingStep<Usual> step(network, optimizer, {x.coords().domain(), x.coords().batch_size()});
  std::vector<nn::TrainingReport> reports;
  const auto run = [&] {
    const std::pair rows(0, x.capacity() - static_cast<int>(reports.size() % 4));
    reports.push_back(step.run(
        exec, {Kokkos::subview(voxels.coordinates, rows, Kokkos::ALL),
               Kokkos::subview(x.features(), rows, Kokkos::ALL), Kokkos::subview(labels, rows)}));
  };
  run();
  run();
  measure(state, run);
  require(step.obstacle().empty(), step.obstacle());
  require(reports.back().was_replayed, "the step is replayed");
  require(reports.back().loss < reports.front().loss, "the loss falls");
  state.counters["rows"] = static_cast<double>(voxels.cells.size());
}

}  // namespace

template <class T>
void add_gradient(const std::string& name, const Layer& layer, bool is_whole) {
  add_benchmark(name, [=](benchmark::State& state) { run_layer<T>(state, layer, is_whole); });
}
template void add_gradient<double>(const std::string&, const Layer&, bool);
template void add_gradient<float>(const std::string&, const Layer&, bool);
template void add_gradient<half>(const std::string&, const Layer&, bool);
template void add_gradient<bfloat16>(const std::string&, const Layer&, bool);

void add_training_benchmarks() {
  for (const Layer& layer : std::vector<Layer>{{"shell", 32},
                                               {"shell", 64},
                                               {"shell", 128},
                                               {"shell", 256},
                                               {"lidar", 16},
                                               {"lidar", 64},
                                               {"lidar", 128}}) {
    add<Usual>("with_gradients", layer);
    add<Usual>("weight_gradient", layer);
    add_tiles(layer);
  }
  for (const int channels : {1, 4, 8}) add<float>("weight_gradient", {"band", channels});
  add<Other>("weight_gradient", {"shell", 64});
  add<double>("weight_gradient", {"shell", 64});
  if (!on_cpu) add<float>("weight_gradient", {"shell", 64, {1, true}});
  add<Usual>("weight_gradient", {"shell", 64, {64}}, "/depthwise");
  add<Usual>("weight_gradient", {"shell", 64, {1, false, Algorithm::on_the_fly}}, "/on_the_fly");

  using Tensor = const SparseTensor<Usual>&;
  using Statistics = const NormStatistics<float>&;
  add_pass("relu", 2, 1.0 / 6, [](const Instance& exec, Tensor x, Tensor, Statistics) {
    return activate(exec, x, Activation::relu());
  });
  add_pass("batch_norm", 3, 1, [](const Instance& exec, Tensor x, Tensor, Statistics) {
    return normalize(exec, x, Norm::batch(), norm_statistics(exec, x, Norm::batch()));
  });
  add_pass("batch_norm_gradients", 5, 1,
           [](const Instance& exec, Tensor x, Tensor upstream, Statistics statistics) {
             return norm_gradients(exec, upstream, x, Norm::batch(), statistics).input;
           });
  for (const std::string name : {"lidar", "kitti"}) {
    add_benchmark("training_step/minkunet/" + name,
                  [name](benchmark::State& state) { run_step<Usual>(state, name, 0); });
    if (on_cpu) continue;
    add_benchmark("replayed_step/minkunet/" + name,
                  [name](benchmark::State& state) { run_replayed_step(state, name); });
    add_benchmark("given_loss_scale/minkunet/" + name,
                  [name](benchmark::State& state) { run_step<Usual>(state, name, 1024); });
  }
  if (on_cpu) return;
  add<float>("with_gradients", {"shell", 64});
  add_benchmark("training_step/minkunet/kitti/f32",
                [](benchmark::State& state) { run_step<float>(state, "kitti", 0); });
}

}  // namespace lacuna::perf

// Whole networks from coordinates on the device to their output, with every map built each time: in
// an Engine, and through the modules, one operation after another.

#include <lacuna/deploy/calibration.hpp>
#include <lacuna/deploy/engine.hpp>
#include <lacuna/deploy/trace.hpp>

#include "save.hpp"

#include <cmath>

namespace lacuna::perf {
namespace {

template <class T>
struct Detector {
  nn::CenterPointBackbone<T> backbone;
  Matrix<T> features{"features", workload("lidar").cells.size(), 5};

  Detector() {
    backbone.reset_parameters(Instance(), 1);
    backbone.fold_batch_norms(Instance());
    fill_random(Instance(), features, 1);
  }
  [[nodiscard]] SparseTensor<T> input() const { return {workload("lidar").new_set(), features}; }
  Dense<T> infer() {
    const NoGradient no_gradient;
    Dense<T> dense = to_dense(Instance(), backbone(Instance(), input()).tensor());
    Instance().fence();
    return dense;
  }
  template <class View>
  void save_with(const View& output) const {
    if (flags().save_folder.empty()) return;
    save(workload("lidar"));
    save(backbone.state(Instance()));
    save_view("features", features);
    save_view("output", output);
  }
};

/// The float64 kernels stand in for a reference; the tests hold them to an independent one.
template <class View, class Reference>
void check_against(const View& output, const Reference& in_double, double tolerance) {
  const auto got = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), output);
  const auto expected = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), in_double);
  require(got.size() == expected.size(), "the output has the right size");
  double error = 0;
  double size = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    error += std::pow(got.data()[i] - expected.data()[i], 2);
    size += std::pow(expected.data()[i], 2);
  }
  require(std::sqrt(error / size) < tolerance, "the output is right");
}

/// Each of 21 layers rounds its weights and its output.
template <class T>
constexpr double rounding = 42 *
                            (std::is_same_v<T, bfloat16> ? 0x1p-8
                                                         : (sizeof(T) == 2 ? 0x1p-11 : 0x1p-22));

double mebibytes(std::size_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

template <class T>
void run_modules(benchmark::State& state) {
  Detector<T> detector;
  release_cached_memory();
  const std::size_t before = memory_usage().live_bytes;
  measure(state, [&] { detector.infer(); });
  state.counters["MiB"] =
      mebibytes(memory_usage().live_bytes + memory_usage().cached_bytes - before);
  const Dense<T> output = detector.infer();
  check_against(output, Detector<double>().infer(), rounding<T>);
  detector.save_with(output);
}

template <class T>
void run_engine(benchmark::State& state, const EngineOptions& options) {
  const Instance exec;
  const bool is_int8 = options.quantization == Quantization::int8;
  Detector<float> source;
  Model model = trace(exec, source.backbone, source.input(), {true});
  if (is_int8) {
    Calibration calibration(model);
    calibration.add_frame(exec, {source.input()});
    model = calibration.result();
  }
  Engine<T> engine(exec, model, options);
  const std::size_t weight_bytes = engine.memory_bytes();
  const std::vector<EngineInput<T>> inputs = {
      {workload("lidar").coordinates, convert<T>(exec, source.input()).features()}};
  measure(state, [&] { engine.run(exec, inputs); });
  state.counters["MiB"] = mebibytes(engine.memory_bytes() - weight_bytes);
  const auto output = engine.run(exec, inputs).front().values;
  // In int8 that is a cosine of 0.998.
  check_against(output, Detector<double>().infer(), is_int8 ? std::sqrt(2 * 0.002) : rounding<T>);
  source.save_with(output);
}

template <class T>
void add_engine(const std::string& name, const EngineOptions& options = {}) {
  add_benchmark("centerpoint/engine/" + name,
                [options](benchmark::State& state) { run_engine<T>(state, options); });
}

void run_unet(benchmark::State& state) {
  const Instance exec;
  const Workload& scan = workload("kitti1");
  nn::UNet<double> network({4, 20});
  network.reset_parameters(exec, 1);
  network.eval();
  const SparseTensor<double> input(scan.new_set(),
                                   Matrix<double>("features", scan.cells.size(), 4));
  fill_random(exec, input.features(), 1);
  Engine<Usual> engine(exec, trace(exec, network, input));
  const std::size_t weight_bytes = engine.memory_bytes();
  const std::vector<EngineInput<Usual>> inputs = {
      {scan.coordinates, convert<Usual>(exec, input).features()}};
  measure(state, [&] { engine.run(exec, inputs); });
  state.counters["MiB"] = mebibytes(engine.memory_bytes() - weight_bytes);
  const NoGradient no_gradient;
  // It is about twice as deep as CenterPoint.
  check_against(engine.run(exec, inputs).front().values, network(exec, input).features(),
                2 * rounding<Usual>);
}

}  // namespace

void add_network_benchmarks() {
  add_benchmark(std::string("centerpoint/modules/") + scalar_name<Usual>(false),
                run_modules<Usual>);
  add_benchmark(std::string("minkunet/engine/") + scalar_name<Usual>(false), run_unet);
  add_engine<half>("f16");
  add_engine<half>("int8", {{}, {}, 1, Quantization::int8});
  if (on_cpu) add_engine<bfloat16>("bf16");
  if (on_cpu) return add_engine<float>("f32");
  EngineOptions options;
  options.overlaps_maps = false;
  add_engine<half>("f16/one_stream", options);
  options.overlaps_maps = true;
  options.uses_graph = false;
  add_engine<half>("f16/no_graph", options);
}

}  // namespace lacuna::perf

#include "cli/deployment.hpp"
#include "cli/equal_files.hpp"
#include "cli/output.hpp"
#include "cli/raw_points.hpp"
#include "cli/runner.hpp"
#include "cli/runtime.hpp"
#include "coords/describe.hpp"
#include "deploy/model_data.hpp"
#include "distributed/collectives.hpp"
#include "io/strings.hpp"

#include <lacuna/core/error.hpp>

#include <algorithm>
#include <array>
#include <cinttypes>
#include <cstdio>
#include <deque>
#include <random>

namespace lacuna::cli {
namespace {

using detail::ScalarType;

const char* truth(bool value) { return value ? "true" : "false"; }
const char* yes_or_no(bool value) { return value ? "yes" : "no"; }

/// For example "17748x5 [Float16] : path".
void print_source(const char* key, const detail::VoxelSource& source) {
  std::string type = to_string(source.type);
  const int capitals = type.front() == 'u' ? 2 : 1;
  std::transform(type.begin(), type.begin() + capitals, type.begin(),
                 [](char letter) { return static_cast<char>(letter - 'a' + 'A'); });
  std::printf("  %s: %" PRId64 "x%" PRId64 " [%s] : %s\n", key, source.shape[0], source.shape[1],
              type.c_str(), detail::printable(source.path).c_str());
}

/// For example "41x1440x1440", if all axes are bounded.
std::string grid_text(const Domain& grid) {
  std::string text;
  for (int axis = 0; axis < grid.axes(); ++axis) {
    if (grid[axis].boundary != Boundary::bounded) return detail::describe(grid);
    text += (axis == 0 ? "" : "x") + std::to_string(grid[axis].extent);
  }
  return text;
}

/// A name comes from the model, and must not lead out of the current directory or steer a terminal.
std::string tamed(std::string name) {
  const auto is_unsafe = [](unsigned char c) { return c == '/' || c == '\\' || c < ' '; };
  std::replace_if(name.begin(), name.end(), is_unsafe, '_');
  return name;
}

void print_layers(const std::vector<LayerReport>& layers) {
  if (layers.empty()) return;
  int width = 5;
  for (const LayerReport& layer : layers)
    width = std::max(width, static_cast<int>(layer.name.size()));
  std::printf("%-*s %9s %9s %12s %12s %8s %8s  %s\n", width, "layer", "rows in", "rows out",
              "channels", "precision", "map ms", "ms", "kernel");
  for (const LayerReport& layer : layers) {
    std::printf("%-*s %9" PRId64 " %9" PRId64 " %4d -> %4d %12s %8.3f %8.3f  %s\n", width,
                tamed(layer.name).c_str(), layer.input_rows, layer.output_rows,
                layer.input_channels, layer.output_channels, layer.precision.c_str(),
                layer.map_milliseconds, layer.milliseconds, layer.kernel.c_str());
  }
}

/// Unless asked, a model runs in a type that rounds none of its weights.
Precision precision_for(const InferArguments& arguments, const Model& model) {
  if (arguments.precision) return *arguments.precision;
  const detail::ModelData& data = detail::ModelAccess::data(model);
  if ((arguments.int8 && model.has_ranges()) || data.is_from_first_release) return Precision::f16;
  if (data.weight_type == WeightType::float64) return Precision::f64;
  return data.weight_type == WeightType::float32 ? Precision::f32 : Precision::f16;
}

class Inference {
 public:
  Inference(const InferArguments& arguments, const Frames& frames, const Communicator& ranks)
      : arguments_(arguments),
        frames_(frames),
        ranks_(ranks),
        name_(detail::printable(arguments.frame.onnx)),
        task_(name_.c_str()),
        is_int8_(arguments.int8 && frames.model().has_ranges()),
        precision_(precision_for(arguments, frames.model())),
        frame_(frames.read(0, scalar(), ranks)) {}

  void run() const {
    if (arguments_.int8 && !is_int8_)
      warn("--int8 is ignored, since the model has no ranges; see lacuna calibrate");
    std::optional<ClassFile> class_file;
    const bool saves = !arguments_.profiling && !arguments_.search_best_perf && !arguments_.stress;
    const auto& preprocessing = frames_.model().preprocessing();
    if (saves && preprocessing && frames_.are_raw_points())
      class_file.emplace(arguments_, *preprocessing, frames_.paths(), ranks_);
    auto runner = runner_for(arguments_.tuning);
    print_arguments();
    if (!arguments_.profiling && arguments_.search_best_perf) return search();
    std::printf("Run inference task: %s\n", task_);
    if (const void* const address = runner->row_count_address()) {
      std::printf("Set DDS num of points (%" PRId64 ") pointer to %p\n", frame_.front().rows,
                  address);
    }
    naming_model([&] { runner->run(1); });
    if (const std::int64_t repeats = runner->repeated_rows(); repeats > 0) {
      warn(std::to_string(repeats) + " rows repeat the site of an earlier one, and are left out");
    }
    if (arguments_.profiling) {
      const double latency = milliseconds_of(*runner);
      std::printf("Profiling task: %s:%s, latency: %f ms\n", task_, precision_name(), latency);
      return;
    }
    if (arguments_.stress) {
      stress();
    } else {
      const std::vector<HostOutput> outputs = runner->outputs();
      if (arguments_.verbose && !ranks_.is_distributed()) print_layers(runner->profile());
      if (class_file) {
        class_file->save(frame_.front(), outputs.front().values);
      } else {
        save(outputs);
      }
    }
    std::printf("Done inference task: %s\n", task_);
  }

 private:
  [[nodiscard]] ScalarType scalar() const {
    constexpr std::array<ScalarType, 5> scalars = {
        ScalarType::f16, ScalarType::bf16, ScalarType::f32, ScalarType::f32, ScalarType::f64};
    return scalars.at(static_cast<std::size_t>(precision_));
  }

  [[nodiscard]] const char* precision_name() const {
    constexpr std::array<const char*, 5> names = {"Float16", "BFloat16", "TF32", "Float32",
                                                  "Float64"};
    return is_int8_ ? "Int8" : names.at(static_cast<std::size_t>(precision_));
  }

  template <class Action>
  std::invoke_result_t<Action> naming_model(const Action& action) const {
    try {
      return action();
    } catch (const Error& error) {
      throw Error(arguments_.frame.onnx + ": " + error.what());
    }
  }

  void warn(const std::string& text) const {
    if (ranks_.rank() == 0) std::fprintf(stderr, "warning: %s\n", text.c_str());
  }

  [[nodiscard]] std::unique_ptr<Runner> runner_for(const Tuning& tuning) const {
    EngineOptions options{frames_.grids(), channels_of(frame_), batch_size_of(frame_)};
    if (frames_.are_raw_points()) options.channels.clear();
    options.allows_unlike = arguments_.frame.allows_unlike;
    if (arguments_.int8_weights) options.quantization = Quantization::weights;
    if (is_int8_) options.quantization = Quantization::int8;
    options.allow_tf32 = precision_ == Precision::tf32;
    options.uses_graph = tuning.cudagraph;
    options.overlaps_maps = tuning.auxiliary_stream;
    options.communicator = ranks_;
    return naming_model([&] {
      return std::make_unique<Runner>(frames_, frame_, scalar(), options,
                                      tuning.dds && !ranks_.is_distributed());
    });
  }

  void print_arguments() const {
    const std::string rule(69, '=');
    const Tuning& tuning = arguments_.tuning;
    std::printf("%s\nLoad inference task from arguments: %s\n  onnx: %s\n", rule.c_str(), task_,
                task_);
    for (std::size_t i = 0; i < frame_.size(); ++i) {
      if (frames_.are_raw_points()) {
        const detail::VoxelSource& scan = frame_[i].feature_source;
        std::printf("  points: %" PRId64 "x%" PRId64 " : %s\n", scan.shape[0], scan.shape[1],
                    detail::printable(scan.path).c_str());
        continue;
      }
      print_source("feature", frame_[i].feature_source);
      if (frame_[i].columns == 0) continue;
      print_source("indice", frame_[i].index_source);
      std::printf("  grid_size: %s\n", grid_text(frames_.grids()[i]).c_str());
    }
    std::printf("  fp16: %s\n  int8: %s\n  precision: %s\n", truth(arguments_.fp16),
                truth(arguments_.int8), precision_name());
    std::printf("  sortmask: %s\n  blackwell: %s\n", truth(arguments_.sortmask),
                truth(arguments_.blackwell));
    std::printf("  auxiliary_stream: %s\n  cudagraph: %s\n  fixed_points: %d\n",
                truth(tuning.auxiliary_stream), truth(tuning.cudagraph), arguments_.fixed_points);
    std::printf("  profiling: %s\n  use_dds: %s\n  verbose: %s\n  search_best_perf: %s\n",
                truth(arguments_.profiling), truth(tuning.dds), truth(arguments_.verbose),
                truth(arguments_.search_best_perf));
    std::printf("  backend: %s\n", Kokkos::DefaultExecutionSpace::name());
    if (ranks_.is_distributed()) std::printf("  ranks: %d\n", ranks_.size());
    std::puts(rule.c_str());
  }

  /// 1000, or as many as fit in 10 seconds. The runner has had its warm-up.
  [[nodiscard]] int runs_for(Runner& runner) const {
    if (arguments_.runs) return *arguments_.runs;
    const Kokkos::Timer timer;
    runner.run(1);
    const auto fitting = static_cast<std::int64_t>(std::clamp(10 / timer.seconds(), 1.0, 1000.0));
    return static_cast<int>(detail::all_reduce(ranks_, "infer", fitting, detail::Combine::max));
  }

  [[nodiscard]] double milliseconds_of(Runner& runner) const {
    const int runs = runs_for(runner);
    for (int i = 0; i < runs / 10; ++i) runner.run(1);
    const Kokkos::Timer timer;
    for (int i = 0; i < runs; ++i) runner.run(1);
    return 1e3 * timer.seconds() / runs;
  }

  /// Those that make a difference on this backend.
  [[nodiscard]] std::vector<Tuning> tunings() const {
    const bool dds = arguments_.tuning.dds;
    if (std::string(Kokkos::DefaultExecutionSpace::name()) != "Cuda" || ranks_.is_distributed()) {
      return {{false, false, dds}};
    }
    return {{true, true, dds}, {true, false, dds}, {false, true, dds}, {false, false, dds}};
  }

  [[nodiscard]] std::string describe(const Tuning& tuning) const {
    return std::string("Cudagraph: ") + yes_or_no(tuning.cudagraph) +
           ", Fixed Launch Points: " + std::to_string(arguments_.fixed_points) +
           ", Blackwell: " + yes_or_no(arguments_.blackwell) +
           ", Sortmask: " + yes_or_no(arguments_.sortmask) +
           ", Auxiliary Stream: " + yes_or_no(tuning.auxiliary_stream);
  }

  void search() const {
    std::printf("Search the best performance configuration for the model: %s\n", task_);
    const std::vector<Tuning> all = tunings();
    std::vector<std::pair<double, std::string>> results;
    for (const Tuning& tuning : all) {
      const auto runner = runner_for(tuning);
      runner->run(1);
      const double latency = milliseconds_of(*runner);
      results.emplace_back(latency, describe(tuning));
      std::sort(results.begin(), results.end());
      std::printf("  Iteration %zu / %zu: %s, Latency: %.3f ms. Best latency: %.3f ms\n",
                  results.size(), all.size(), describe(tuning).c_str(), latency,
                  results.front().first);
    }
    const auto print = [](const auto& result) {
      std::printf("  %s, Latency: %.3f ms\n", result.second.c_str(), result.first);
    };
    std::puts("Best configuration found:");
    print(results.front());
    std::printf("Sorted configuration list (%zu configurations):\n", results.size());
    std::for_each(results.begin(), results.end(), print);
  }

  /// After many smaller frames, the whole one must give the bytes that it gave at first.
  void stress() const {
    std::mt19937 random(1);
    for (const Tuning& tuning : tunings()) {
      const auto runner = runner_for(tuning);
      runner->run(1);
      const std::vector<HostOutput> first = runner->outputs();
      const int runs = runs_for(*runner);
      double share = 1;
      for (int left = runs; left > 0; --left) {
        share = std::max(0.0, share - 0x1p-31 * static_cast<double>(random()) * share / left);
        runner->run(share);
      }
      runner->run(1);
      const std::vector<HostOutput> last = runner->outputs();
      for (std::size_t i = 0; i < first.size(); ++i) {
        if (first[i].values != last[i].values)
          throw Error("output " + std::to_string(i) + " changed under --stress");
      }
      std::printf("Stress: %s, %d shrinking frames passed\n", describe(tuning).c_str(), runs);
    }
  }

  void save(const std::vector<HostOutput>& outputs) const {
    const std::vector<std::string> names = frames_.model().output_names();
    std::deque<Output> files;  // all are checked before any is written
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const std::string stem = "output" + std::to_string(i) + "_" + tamed(names[i]);
      for (const char* const ending : {".tensor", ".indices.tensor"}) {
        files.emplace_back("infer", stem + ending, frames_.paths(), Output::Kind::tensor, false,
                           ranks_);
        if (outputs[i].axes == 0) break;
      }
    }
    auto file = files.begin();
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const HostOutput& output = outputs[i];
      file->save([&] {
        detail::write_values(file->path(), output.shape, output.type, output.values, ranks_);
      });
      std::printf("Save output[%zu] to %s\n", i, file++->name());
      if (output.axes == 0) continue;
      file->save([&] { detail::write_indices(file->path(), output.cells, output.axes, ranks_); });
      std::printf("Save indices[%zu] to %s\n", i, file++->name());
    }
  }

  const InferArguments& arguments_;
  const Frames& frames_;
  const Communicator& ranks_;
  std::string name_;
  const char* task_;
  bool is_int8_;
  Precision precision_;
  Frame frame_;
};

}  // namespace

void infer(const InferArguments& arguments, const Communicator& ranks) {
  const Frames frames(arguments.frame, true);
  if (!arguments.out.empty() && !frames.are_raw_points()) {
    throw InvalidArgument(
        "--out is for the classes of a scan, from a model that carries its preprocessing; other "
        "outputs are saved in the current directory");
  }
  require_equal_files("infer", frames.paths(), ranks);
  const KokkosRuntime kokkos(ranks);
  Inference(arguments, frames, ranks).run();
}

}  // namespace lacuna::cli

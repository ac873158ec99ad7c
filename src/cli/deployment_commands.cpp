#include "cli/deployment_commands.hpp"

#include <lacuna/config.hpp>

#include "cli/arguments.hpp"
#include "cli/conversions.hpp"
#include "cli/deployment.hpp"
#include "cli/point_flags.hpp"

#include <CLI/CLI.hpp>

#include <cmath>
#include <limits>
#include <map>

namespace lacuna::cli {
namespace {

CLI::Range positive() { return {1, std::numeric_limits<int>::max(), "POSITIVE"}; }

/// An option whose value is one of a few words.
template <class Choice, class Target>
CLI::Option* add_choice(CLI::App& command, const std::string& flag, Target& choice,
                        const std::map<std::string, Choice>& words, const std::string& help) {
  const auto store = [&choice, words](const std::string& word) { choice = words.at(word); };
  return command.add_option_function<std::string>(flag, store, help)->check(CLI::IsMember(words));
}

/// An option whose value is a comma list. `settle` may complete it, and says whether it is valid.
template <class Number, class Settle>
CLI::Option* add_numbers(CLI::App& command, const std::string& flag, std::vector<Number>& numbers,
                         const std::string& expected, const Settle& settle,
                         const std::string& help) {
  const auto store = [=, &numbers](const std::string& text) {
    bool is_valid = !text.empty() && text.back() != ',';
    numbers.clear();
    for (const std::string& item : split_list(text)) {
      std::istringstream stream(item);
      is_valid = stream >> numbers.emplace_back() && stream.eof() && is_valid;
    }
    if (!is_valid || !settle(numbers))
      throw CLI::ValidationError(flag, "got '" + text + "', expected " + expected);
  };
  return command.add_option_function<std::string>(flag, store, help);
}

CLI::Option* add_grid(CLI::App& command, std::vector<std::int32_t>& grid, bool has_several,
                      const std::string& help) {
  const auto is_valid = [has_several](const std::vector<std::int32_t>& extents) {
    return extents.size() >= 2 && (has_several || extents.size() <= 3) &&
           *std::min_element(extents.begin(), extents.end()) >= 1;
  };
  return add_numbers(
             command, "--grid_size", grid,
             "three positive extents such as 41,1440,1440, or as many as the model has axes",
             is_valid, help)
      ->type_name("A,B,C");
}

void add_pointwise(CLI::App& command, std::optional<PointwiseWeights>& pointwise,
                   const std::string& help) {
  add_choice<PointwiseWeights>(
      command, "--pointwise_weights", pointwise,
      {{"spconv", PointwiseWeights::spconv}, {"as_shaped", PointwiseWeights::as_shaped}}, help);
}

void add_output(CLI::App& command, std::string& path, bool& overwrite,
                std::optional<WeightType>& weights) {
  command.add_option("--out", path, "The new model")->type_name("FILE")->required();
  command.add_flag("--overwrite", overwrite, "Replace --out, whatever it holds");
  add_choice<WeightType>(command, "--weights", weights,
                         {{"f16", WeightType::float16},
                          {"f32", WeightType::float32},
                          {"f64", WeightType::float64},
                          {"int8", WeightType::int8}},
                         "How to store the weights; default as they are. libspconv reads only f16");
}

void add_frames(CLI::App& command, FrameArguments& frames) {
  command.option_defaults()->take_last();
  command.add_option("--onnx", frames.onnx, "Model from Lacuna, or in libspconv's dialect")
      ->type_name("FILE")
      ->required();
  command
      .add_option("--feature", frames.feature,
                  "Tensor file [N, C]; a comma list for several inputs")
      ->type_name("FILE");
  command
      .add_option(
          "--indice", frames.indice,
          "Tensor file [N, 1 + axes], batch index first; one for each input with cells of its own")
      ->type_name("FILE");
  add_grid(command, frames.grid_size, true,
           "Extents, in the order of the indices; default the model's");
  add_pointwise(command, frames.pointwise,
                "For a model that does not say: 1x1x1 weights are [in, out], as from spconv 2, or "
                "[out, in], as from spconv 1");

  command.add_option("scan", frames.scans, "In place of the tensor files: a file of points")
      ->type_name("FILE")
      ->take_all();
  const auto settle_size = [](std::vector<double>& sizes) {
    if (sizes.size() == 1) sizes.resize(3, sizes.front());
    return sizes.size() == 3 && *std::min_element(sizes.begin(), sizes.end()) > 0;
  };
  add_numbers(command, "--voxel-size", frames.scan.voxel_size, "one or three sizes above 0",
              settle_size, "For a scan")
      ->type_name("X,Y,Z");
  const auto is_range = [](const std::vector<double>& r) {
    return r.size() == 6 && r[0] < r[3] && r[1] < r[4] && r[2] < r[5];
  };
  add_numbers(command, "--range", frames.scan.range,
              "three lower bounds and then three larger ones", is_range,
              "For a scan: the least x, y and z, and then the greatest")
      ->type_name("X,Y,Z,X,Y,Z");
  command
      .add_option("--max-points", frames.scan.max_points,
                  "For a scan: the points of a voxel's mean; default 5 for 4 channels, else 10")
      ->check(positive());
  add_choice<bool>(command, "--format", frames.scan.is_xyz, {{"zyx", false}, {"xyz", true}},
                   "For a scan: the order of the model's axes; default what it says, else zyx");
  add_feature_columns(command, frames.scan.feature_columns,
                      "For a scan: the channels after x, y and z; default those that the model "
                      "names, else intensity for 4 channels, else all others");
  add_column_numbers(command, "--scale", frames.scales,
                     "For a segmentation: multiply a column, as in intensity:1/255");
  add_column_numbers(command, "--shift", frames.shifts, "Then add to one, as in z:-1.73");
  for (const char* const flag : {"--scale", "--shift"}) command.get_option(flag)->take_all();
  command.add_flag("--allow-unlike", frames.allows_unlike,
                   "For a segmentation: take scans unlike those that it was trained on");
  add_point_flags(command, frames.scan.file);
}

/// A segmentation that cannot take scans gets its own message later.
bool needs_no_voxel_flags(const FrameArguments& frames) {
  const Model model = load_onnx(frames.onnx, {PointwiseWeights::as_shaped});
  const bool segments =
      model.preprocessing() || detail::ModelAccess::data(model).takes_segmentation_features;
  return (segments && !frames.scans.empty()) ||
         std::all_of(model.inputs().begin(), model.inputs().end(),
                     [](const ModelInput& input) { return input.is_list; });
}

void check_frames(const FrameArguments& frames) {
  const bool has_voxel_flags = !frames.scan.voxel_size.empty() && !frames.scan.range.empty();
  const bool lacks_voxel_flags = frames.scan.voxel_size.empty() && frames.scan.range.empty();
  const bool has_tensors =
      !frames.feature.empty() && !frames.indice.empty() && frames.scans.empty();
  const bool has_rows = frames.indice.empty() && frames.feature.empty() != frames.scans.empty();
  if ((has_tensors && lacks_voxel_flags) || (has_rows && has_voxel_flags) ||
      (has_rows && lacks_voxel_flags && needs_no_voxel_flags(frames))) {
    return;
  }
  throw CLI::ValidationError(
      "expected either --feature and --indice, or a scan with --voxel-size and --range, or a scan "
      "alone for a model that carries its preprocessing");
}

void add_infer(CLI::App& app, const Communicator& ranks) {
  const auto arguments = std::make_shared<InferArguments>();
  CLI::App& command = *app.add_subcommand("infer", "Run a sparse ONNX model on one frame");
  command.footer(
      "A switch is on alone or as --name=true, and off with any other value.\n"
      "Output i is saved as output<i>_<name>.tensor in the current directory, and the indices of "
      "a\n"
      "sparse one as output<i>_<name>.indices.tensor.\n"
      "A segmentation from lacuna train takes a scan alone, and saves each point's class.");
  add_frames(command, arguments->frame);
  command
      .add_option("--out", arguments->out,
                  "For a segmentation: the classes, in a format of predict; default "
                  "output0_classes.tensor")
      ->type_name("FILE");
  command.add_flag("--overwrite", arguments->overwrite, "Replace --out, whatever it holds");
  add_choice<Precision>(command, "--precision", arguments->precision,
                        {{"f16", Precision::f16},
                         {"bf16", Precision::bf16},
                         {"tf32", Precision::tf32},
                         {"f32", Precision::f32},
                         {"f64", Precision::f64}},
                        "Default that of the weights. f16 saves float16, and the others float32");
  command.add_flag("--int8", arguments->int8,
                   "Each layer follows its precision and ranges in the model");
  command.add_flag("--int8_weights", arguments->int8_weights,
                   "Hold weights in int8, beside float features");
  command.add_flag("--verbose", arguments->verbose,
                   "Print a table of the layers; on one rank only");
  command.add_flag("--profiling", arguments->profiling,
                   "Print the mean latency, with all maps rebuilt in each run, and save nothing");
  command.add_flag("--search_best_perf", arguments->search_best_perf,
                   "Profile each mix of the two CUDA switches below, and save nothing");
  command.add_flag("--stress", arguments->stress,
                   "Run ever fewer rows, check that the whole frame repeats, and save nothing");
  command
      .add_option("--runs", arguments->runs, "For those three; default 1000, or what fits in 10 s")
      ->check(positive());
  Tuning& tuning = arguments->tuning;
  const CLI::Option* const graph = command.add_flag("--cudagraph", tuning.cudagraph,
                                                    "Replay one CUDA graph; on unless turned off");
  command.add_flag("--auxiliary_stream", tuning.auxiliary_stream,
                   "Build maps on other CUDA streams; on unless turned off");
  command.add_flag("--dds", tuning.dds,
                   "Read the row count from device memory; --cudagraph implies it");
  command.add_flag("--fp16", arguments->fp16, "Only printed, as in libspconv; see --precision");
  command.add_flag("--sortmask", arguments->sortmask,
                   "No effect: rows are sorted wherever that pays");
  command.add_flag("--blackwell", arguments->blackwell, "No effect: kernels follow the hardware");
  command.add_option("--fixed_points", arguments->fixed_points,
                     "No effect: launches follow the largest frame");
  command.callback([arguments, graph, &ranks] {
    check_frames(arguments->frame);
    if (arguments->int8 && arguments->precision.value_or(Precision::f16) != Precision::f16) {
      throw CLI::ValidationError("--int8", "expected --precision=f16 beside it");
    }
    if (graph->count() > 0 && arguments->tuning.cudagraph) arguments->tuning.dds = true;
    if (arguments->profiling || arguments->search_best_perf) arguments->verbose = false;
    infer(*arguments, ranks);
  });
}

void add_calibrate(CLI::App& app, const Communicator& ranks) {
  const auto arguments = std::make_shared<CalibrateArguments>();
  CLI::App& command =
      *app.add_subcommand("calibrate", "Add int8 ranges to a model, from sample frames");
  command.footer(
      "Give several scans, or comma lists of tensor files with one frame after another.");
  add_frames(command, arguments->frames);
  add_output(command, arguments->out, arguments->overwrite, arguments->weights);
  command.callback([arguments, &ranks] {
    check_frames(arguments->frames);
    if (ranks.rank() == 0) calibrate(*arguments);
  });
}

#if defined(LACUNA_ENABLE_HDF5)
void add_export(CLI::App& app, const Communicator& ranks) {
  const auto arguments = std::make_shared<ExportArguments>();
  CLI::App& command =
      *app.add_subcommand("export", "Turn a checkpoint into an ONNX model, with batch norm folded");
  command.add_option("checkpoint", arguments->checkpoint, "Of any network that has a graph")
      ->type_name("FILE")
      ->required();
  add_output(command, arguments->out, arguments->overwrite, arguments->file.weights);
  add_pointwise(command, arguments->file.pointwise,
                "Store 1x1x1 weights as [in, out] (default), or as [out, in]");
  CLI::Option* const grid =
      add_grid(command, arguments->grid_size, false, "The grid to record in the model");
  command.add_flag("--dense", arguments->is_dense, "End with ScatterDense")->needs(grid);
  add_choice<bool>(command, "--format", arguments->is_xyz, {{"zyx", false}, {"xyz", true}},
                   "The order of the axes, for the model to record; default zyx");
  command.callback([arguments, &ranks] {
    if (ranks.rank() == 0) export_model(*arguments);
  });
}
#endif

}  // namespace

void add_deployment_commands(CLI::App& app, const Communicator& ranks) {
  add_infer(app, ranks);
  add_calibrate(app, ranks);
#if defined(LACUNA_ENABLE_HDF5)
  add_export(app, ranks);
#endif
}

void settle_switches(const CLI::App& app, std::vector<std::string>& words) {
  if (words.empty() || words.front() != "infer") return;
  for (std::string& word : words) {
    const std::size_t sign = word.find('=');
    if (word.rfind("--", 0) != 0 || sign == std::string::npos) continue;
    const CLI::Option* const option =
        app.get_subcommand("infer")->get_option_no_throw(word.substr(0, sign));
    if (option == nullptr || option->get_items_expected_max() != 0) continue;
    if (word.substr(sign + 1) != "true") word.replace(sign + 1, std::string::npos, "false");
  }
}

}  // namespace lacuna::cli

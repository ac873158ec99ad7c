#include <lacuna/config.hpp>

#include "cli/infer.hpp"

#include <CLI/CLI.hpp>

#include <cstdio>
#include <limits>
#include <map>

namespace {

using lacuna::cli::InferArguments;
using lacuna::cli::Precision;
using lacuna::detail::PointwiseWeights;

/// An option whose value is one of a few words.
template <class Choice>
CLI::Option* add_choice(CLI::App& command, const std::string& flag, Choice& choice,
                        const std::map<std::string, Choice>& words, const std::string& help) {
  const auto store = [&choice, words](const std::string& word) { choice = words.at(word); };
  return command.add_option_function<std::string>(flag, store, help)->check(CLI::IsMember(words));
}

void add_infer(CLI::App& app, InferArguments& arguments) {
  CLI::App& infer = *app.add_subcommand("infer", "Run a sparse ONNX model on one frame of voxels");
  infer.footer("Output i is saved as output<i>_<name>.tensor in the current directory.");
  infer.option_defaults()->take_last();
  const auto positive = CLI::Range(1, std::numeric_limits<int>::max(), "POSITIVE");

  infer.add_option("--onnx", arguments.onnx, "Model in libspconv's dialect")
      ->type_name("FILE")
      ->required();
  infer.add_option("--feature", arguments.feature, "Tensor file: float16 or float32 [N, C]")
      ->type_name("FILE")
      ->required();
  infer.add_option("--indice", arguments.indice, "Tensor file: int32 [N, 4], batch index first")
      ->type_name("FILE")
      ->required();
  const auto read_grid = [&arguments](const std::string& text) {
    std::istringstream stream(text);
    std::vector<std::int32_t> grid(3);
    std::string commas(2, ' ');
    stream >> grid[0] >> commas[0] >> grid[1] >> commas[1] >> grid[2];
    if (!stream.eof() || stream.fail() || commas != ",," ||
        std::min({grid[0], grid[1], grid[2]}) < 1) {
      throw CLI::ValidationError(
          "--grid_size",
          "got '" + text + "', expected three positive extents such as 41,1440,1440");
    }
    arguments.grid_size = grid;
  };
  infer
      .add_option_function<std::string>("--grid_size", read_grid,
                                        "Extents, in the order of the indices")
      ->type_name("A,B,C")
      ->required();
  add_choice(infer, "--precision", arguments.precision,
             {{"f16", Precision::f16},
              {"bf16", Precision::bf16},
              {"tf32", Precision::tf32},
              {"f32", Precision::f32},
              {"f64", Precision::f64}},
             "Default f16, which saves float16; the others save float32");
  add_choice(infer, "--pointwise_weights", arguments.pointwise,
             {{"spconv", PointwiseWeights::spconv}, {"as_shaped", PointwiseWeights::as_shaped}},
             "Read 1x1x1 weights as [in, out], like spconv (default), or as [out, in]");
  infer.add_flag("--profiling", arguments.profiling,
                 "Print the mean latency, with all maps rebuilt in each run, and save nothing");
  infer.add_option("--runs", arguments.runs, "Timed runs for --profiling")
      ->check(positive)
      ->capture_default_str();
  infer.callback([&arguments] { lacuna::cli::infer(arguments); });
}

int run(int argc, char** argv) {
  CLI::App app("Sparse voxel convolution on CPUs and GPUs", "lacuna");
  app.set_version_flag("--version", "lacuna " LACUNA_VERSION);
  app.require_subcommand(1);
  InferArguments infer_arguments;
  add_infer(app, infer_arguments);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return run(argc, argv);
  } catch (const std::bad_alloc&) {
    std::fputs("error: out of memory\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
  }
  return 1;
}

#include <lacuna/config.hpp>

#include "cli/arguments.hpp"
#include "cli/deployment_commands.hpp"
#include "cli/info.hpp"
#include "cli/point_flags.hpp"
#include "cli/predict.hpp"
#include "cli/runtime.hpp"
#include "cli/scan_flags.hpp"
#include "cli/train_flags.hpp"
#include "io/child_process.hpp"
#include "io/hdf5_quiet.hpp"
#include "io/strings.hpp"

#include <CLI/CLI.hpp>

#include <charconv>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <iostream>

namespace {

using lacuna::Communicator;
using lacuna::cli::PredictArguments;

#if defined(LACUNA_ENABLE_HDF5)
using lacuna::cli::add_scan_flags;

void add_predict(CLI::App& app, PredictArguments& arguments, const Communicator& ranks,
                 int& status) {
  CLI::App& predict = *app.add_subcommand("predict", "Label each point of scans of any size");
  predict.add_option("model", arguments.model, "A checkpoint from lacuna train")
      ->type_name("FILE")
      ->required();
  predict.add_option("scan", arguments.scans, "Files of points, folders, patterns or @lists")
      ->type_name("FILE")
      ->required();
  predict
      .add_option("--out", arguments.out,
                  "A .las, .laz, .ply or .csv with the labels, those alone as .label or .npy, or a "
                  "top view as .png. For many scans a folder, or a name such as out/{}.ply")
      ->type_name("FILE");
  predict.add_flag("--overwrite", arguments.overwrite, "Replace --out, whatever it holds");
  predict.add_flag("--json", arguments.as_json, "Print one JSON object in place of the table");
  predict.add_flag("--score", arguments.scores,
                   "Score against the labels beside the scans, as it does without --out");
  predict.add_option("--labels", arguments.labels, "A .label, .npy or text file for each scan")
      ->type_name("FILE[,FILE...]");
  add_scan_flags(predict, arguments.reading,
                 "In place of the columns that the model was trained on");
  predict
      .add_option("--tile-voxels", arguments.tile_voxels,
                  "Fewer take less memory and more time, and give the same labels; default 1000000")
      ->transform(lacuna::cli::at_least(1));
  predict.callback([&] { status = lacuna::cli::predict(arguments, ranks); });
}
#endif

void add_info(CLI::App& app, lacuna::cli::InfoArguments& arguments) {
  CLI::App& info = *app.add_subcommand(
      "info", "Describe a file of points, a checkpoint, a model or a tensor file");
  info.add_option("file", arguments.path)->type_name("FILE")->required();
  info.add_flag("--json", arguments.as_json,
                "Print one JSON object, with numbers at full precision");
  lacuna::cli::add_point_flags(info, arguments.points);
  info.callback([&] { lacuna::cli::print_info(arguments); });
}

int run(int argc, char** argv, const Communicator& ranks) {
  CLI::App app("Sparse voxel convolution on CPUs and GPUs", "lacuna");
  app.set_version_flag("--version", "lacuna " LACUNA_VERSION);
  app.footer("Under mpirun, the ranks share the grid, and rank 0 prints and writes.");
  app.require_subcommand(1);
  app.failure_message([](const CLI::App* /*app*/, const CLI::Error& error) {
    return lacuna::detail::printable(error.what()) + "\nRun with --help for more information.\n";
  });
  int status = 0;
  std::vector<std::string> words(argv + std::min(argc, 1), argv + argc);
#if defined(LACUNA_ENABLE_ONNX)
  lacuna::cli::add_deployment_commands(app, ranks);
  lacuna::cli::settle_switches(app, words);
#endif
#if defined(LACUNA_ENABLE_HDF5)
  lacuna::detail::hdf5::stay_quiet();
  lacuna::detail::allow_child_processes();
  PredictArguments predict_arguments;
  lacuna::cli::add_train(app, ranks, status);
  add_predict(app, predict_arguments, ranks, status);
#endif
  lacuna::cli::InfoArguments info_arguments;
  add_info(app, info_arguments);
  try {
    ranks.together([&] { app.parse(std::vector(words.rbegin(), words.rend())); });
  } catch (const CLI::ParseError& error) {
    return app.exit(error, std::cout, ranks.rank() == 0 ? std::cerr : std::cout) == 0 ? 0 : 2;
  }
  return status;
}

volatile std::sig_atomic_t has_lost_reader = 0;

/// Work that went well has still failed if its report could not be written.
int with_output_flushed(int status) {
  if ((std::fflush(stdout) == 0 && std::ferror(stdout) == 0) || status != 0) return status;
  if (has_lost_reader != 0) return 128 + SIGPIPE;
  throw lacuna::FileError("cannot write to the standard output");
}

}  // namespace

int main(int argc, char** argv) {
  std::signal(SIGXFSZ, SIG_IGN);  // a limit on file size is then an error like a full disk
  // Ctrl-C ends a `tee` before it ends us, and the results are still to be saved.
  std::signal(SIGPIPE, [](int /*signal*/) { has_lost_reader = 1; });
  std::optional<lacuna::cli::MpiRuntime> mpi;
  const auto report = [&mpi](const char* cause) {
    if (!mpi || mpi->ranks().rank() == 0)
      std::fprintf(stderr, "error: %s\n", lacuna::detail::printable(cause).c_str());
  };
  try {
    return with_output_flushed(run(argc, argv, mpi.emplace().ranks()));
  } catch (const std::bad_alloc&) {
    report("out of memory");
  } catch (const std::exception& error) {
    report(error.what());
  }
  return 1;
}

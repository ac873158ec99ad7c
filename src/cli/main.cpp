#include <lacuna/config.hpp>

#include "cli/arguments.hpp"
#include "cli/conversions.hpp"
#include "cli/deployment_commands.hpp"
#include "cli/info.hpp"
#include "cli/point_flags.hpp"
#include "cli/runtime.hpp"
#include "cli/segmentation.hpp"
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
using lacuna::cli::TrainArguments;

#if defined(LACUNA_ENABLE_HDF5)
using lacuna::cli::at_least;
using lacuna::cli::split_list;

void check_train(const TrainArguments& arguments) {
  if (!(arguments.voxel_size > 0) || !std::isfinite(arguments.voxel_size)) {
    throw CLI::ValidationError("--voxel-size", "expected a finite size above 0");
  }
  const auto& labels = arguments.labels;
  if (!arguments.reading.label_column.empty()) return;
  if (labels.size() != arguments.scans.size() || std::count(labels.begin(), labels.end(), "") > 0) {
    throw CLI::ValidationError("--labels", "expected one file for each of the " +
                                               std::to_string(arguments.scans.size()) +
                                               " scans, or --label-column");
  }
}

/// Follows --labels.
void add_scan_flags(CLI::App& command, lacuna::cli::ScanArguments& arguments,
                    const char* usual_features) {
  command.add_option("--label-column", arguments.label_column, "The scan's own column of labels")
      ->type_name("NAME")
      ->excludes("--labels");
  lacuna::cli::add_feature_columns(command, arguments.feature_columns, usual_features);
  lacuna::cli::add_column_numbers(command, "--scale", arguments.scales,
                                  "Multiply a position or feature column, as in intensity:1/255");
  lacuna::cli::add_column_numbers(command, "--shift", arguments.shifts,
                                  "Then add to one, as in z:-1.73");
  command.add_flag("--allow-unlike", arguments.allows_unlike,
                   "Take scans that are unlike those that the model was trained on");
  lacuna::cli::add_point_flags(command, arguments.file);
}

void add_train(CLI::App& app, TrainArguments& arguments, const Communicator& ranks, int& status) {
  CLI::App& train =
      *app.add_subcommand("train", "Train a U-Net to label the points of lidar scans");
  train.footer("Ctrl-C saves and stops. A resumed run gives the same bits as an unbroken one.");
  train
      .add_option("scan", arguments.scans,
                  "Files of points: .bin, .ply, .pcd, .las, .npy, .h5 or text")
      ->type_name("FILE")
      ->required();
  train
      .add_option_function<std::string>(
          "--labels",
          [&arguments](const std::string& text) { arguments.labels = split_list(text); },
          "A .label, .npy or text file for each scan")
      ->type_name("FILE[,FILE...]");
  add_scan_flags(train, arguments.reading,
                 "What the network sees of a point, or none; default intensity if there is one");
  train.add_flag("--sensor-frame", arguments.sensor_frame,
                 "Let it also see the height and the distance from a sensor at the origin");
  train.add_option("--voxel-size", arguments.voxel_size, "In the units of the scans")->required();
  train.add_option("--out", arguments.out, "The checkpoint, an HDF5 file")
      ->type_name("FILE")
      ->required();
  train.add_option("--steps", arguments.steps, "The step at which to stop")
      ->transform(at_least(1))
      ->capture_default_str();
  train
      .add_option("--checkpoint-every", arguments.checkpoint_every,
                  "Steps between saves; 0 saves only at the end")
      ->transform(at_least(0))
      ->capture_default_str();
  train.add_flag("--resume", arguments.resume, "Go on from --out");
  train.add_flag("--overwrite", arguments.overwrite, "Start afresh, and replace --out")
      ->excludes("--resume");
  train
      .add_option("--seed", arguments.seed, "For the first weights and the augmentation; default 0")
      ->transform(at_least(0));
  train
      .add_option_function<std::string>(
          "--ignore",
          [&arguments](const std::string& text) {
            for (const std::string& item : split_list(text)) {
              const char* const end = item.data() + item.size();
              const auto [stop, error] =
                  std::from_chars(item.data(), end, arguments.ignore.emplace_back());
              if (error != std::errc() || stop != end)
                throw CLI::ValidationError("--ignore", "got '" + item + "', expected a class id");
            }
          },
          "Class ids that are neither learnt nor scored")
      ->type_name("ID[,ID...]");
  train.callback([&] {
    check_train(arguments);
    status = lacuna::cli::train(arguments, ranks);
  });
}

void add_predict(CLI::App& app, PredictArguments& arguments, const Communicator& ranks) {
  CLI::App& predict = *app.add_subcommand("predict", "Label each point of a scan");
  predict.add_option("model", arguments.model, "A checkpoint from lacuna train")
      ->type_name("FILE")
      ->required();
  predict.add_option("scan", arguments.scan, "A file of points")->type_name("FILE")->required();
  predict
      .add_option("--out", arguments.out,
                  "Labels as .label, .npy or coloured .ply, or a top view as .png")
      ->type_name("FILE")
      ->required();
  predict.add_flag("--overwrite", arguments.overwrite, "Replace --out, whatever it holds");
  predict.add_option("--labels", arguments.labels, "A .label, .npy or text file to score against")
      ->type_name("FILE");
  add_scan_flags(predict, arguments.reading,
                 "In place of the columns that the model was trained on");
  predict.callback([&] { lacuna::cli::predict(arguments, ranks); });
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
  TrainArguments train_arguments;
  PredictArguments predict_arguments;
  add_train(app, train_arguments, ranks, status);
  add_predict(app, predict_arguments, ranks);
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

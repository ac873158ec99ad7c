#include "cli/train_flags.hpp"

#include "cli/scan_flags.hpp"
#include "cli/segmentation.hpp"

namespace lacuna::cli {
namespace {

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

}  // namespace

void add_train(CLI::App& app, const Communicator& ranks, int& status) {
  const auto held = std::make_shared<TrainArguments>();
  TrainArguments& arguments = *held;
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
  train.callback([&, held] {
    check_train(arguments);
    status = lacuna::cli::train(arguments, ranks);
  });
}

}  // namespace lacuna::cli

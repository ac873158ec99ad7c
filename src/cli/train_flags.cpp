#include "cli/train_flags.hpp"

#include "cli/config_file.hpp"
#include "cli/scan_flags.hpp"
#include "cli/train.hpp"

namespace lacuna::cli {
namespace {

using segment::TrainingPrecision;

/// Scans as they were typed.
struct ScanNames {
  std::vector<std::string> scans;
  std::vector<std::string> labels;
};

struct Flags {
  TrainArguments arguments;
  ScanNames training;
  ScanNames validation;
};

std::vector<segment::ScanFiles> scans_of(const ScanNames& names, const char* labels_flag,
                                         TrainArguments& arguments) {
  std::vector<segment::ScanFiles> scans = segment::find_scans(names.scans);
  for (const std::string& name : names.scans) {
    if (detail::starts_with(name, "@")) arguments.other_inputs.push_back(name.substr(1));
  }
  const std::vector<std::string>& labels = names.labels;
  if (labels.empty() && arguments.options.reading.label_column.empty()) find_labels(scans);
  if (labels.empty()) return scans;
  if (labels.size() != scans.size() || std::count(labels.begin(), labels.end(), "") > 0) {
    throw CLI::ValidationError(labels_flag, "expected one file for each of the " +
                                                std::to_string(scans.size()) +
                                                " scans, or --label-column");
  }
  for (std::size_t i = 0; i < scans.size(); ++i) scans[i].labels = labels[i];
  return scans;
}

CLI::Option* add_text(CLI::App& train, const std::string& flag, const char* form, const char* help,
                      const std::function<void(const std::string&)>& store) {
  const auto checked = [flag, store](const std::string& text) {
    try {
      store(text);
    } catch (const InvalidArgument& error) {
      throw CLI::ValidationError(flag, error.what());
    }
  };
  return train.add_option_function<std::string>(flag, checked, help)->type_name(form);
}

std::vector<std::int32_t> whole_numbers(const std::string& text, const std::string& expected) {
  std::vector<std::int32_t> numbers;
  for (const std::string& item : split_list(text)) {
    const char* const end = item.data() + item.size();
    const auto [stop, error] = std::from_chars(item.data(), end, numbers.emplace_back());
    if (error == std::errc() && stop == end) continue;
    throw InvalidArgument(detail::excerpt(item).append(" is no ").append(expected));
  }
  return numbers;
}

void add_data_flags(CLI::App& train, Flags& flags) {
  segment::TrainOptions& options = flags.arguments.options;
  train
      .add_option("scan", flags.training.scans,
                  "Files of points, folders or patterns of them, or @ and a file that lists them")
      ->type_name("PATH")
      ->required();
  add_text(train, "--labels", "FILE[,FILE...]", "One for each scan; default those beside them",
           [&](const std::string& text) { flags.training.labels = split_list(text); });
  add_scan_flags(train, options.reading,
                 "What the network sees of a point, or none; default intensity if there is one");
  train.add_option("--validate", flags.validation.scans, "Scans to score, and not to learn from")
      ->type_name("PATH");
  add_text(train, "--validate-labels", "FILE[,FILE...]", "As --labels, for those scans",
           [&](const std::string& text) { flags.validation.labels = split_list(text); })
      ->excludes("--label-column");
  train
      .add_option("--validate-every", flags.arguments.validate_every,
                  "Steps between scores, or 0 for only the last; default 100 per million points")
      ->transform(at_least(0));
  train
      .add_option("--scratch", options.scratch_directory,
                  "Where a copy of the points is kept meanwhile; default beside --out")
      ->type_name("FOLDER");
}

void add_class_flags(CLI::App& train, TrainArguments& arguments) {
  segment::TrainOptions& options = arguments.options;
  const auto input = [&arguments](const std::string& source) {
    return arguments.other_inputs.emplace_back(source);
  };
  for (CLI::Option* const option :
       {add_text(train, "--class-map", "LABEL:ID[,...]|FILE", "Merges or renumbers labels first",
                 [&, input](const std::string& text) {
                   options.class_map = segment::read_class_map(input(text));
                 }),
        add_text(train, "--ignore", "ID[,ID...]", "Class ids that are neither learnt nor scored",
                 [&](const std::string& text) {
                   options.ignored_ids = whole_numbers(text, "class id");
                 }),
        add_text(train, "--class-names", "ID:NAME[,...]|FILE", "For tables and pictures",
                 [&, input](const std::string& text) {
                   options.class_names = segment::read_class_names(input(text));
                 }),
        add_text(train, "--class-weights", "ID:WEIGHT[,...]|FILE",
                 "In the loss, or none; by default rare classes weigh more",
                 [&, input](const std::string& text) {
                   options.class_weights.emplace();
                   if (text != "none")
                     options.class_weights = segment::read_class_weights(input(text));
                 })}) {
    option->group("Classes");
  }
}

TrainingPrecision precision_named(const std::string& name) {
  if (name == "float32") return TrainingPrecision::float32;
  if (name == "float16") return TrainingPrecision::float16;
  if (name == "bfloat16") return TrainingPrecision::bfloat16;
  throw InvalidArgument("got '" + name + "', expected float32, float16 or bfloat16");
}

void add_learning_flags(CLI::App& train, segment::TrainOptions& options) {
  for (CLI::Option* const option :
       {train.add_option("--voxel-size", options.voxel_size,
                         "In the units of the scans; a new network needs it"),
        train.add_flag("--sensor-frame", options.sensor_frame,
                       "Also see the height and the distance from a sensor at the origin"),
        add_text(train, "--widths", "N,N[,...]", "Channels at each level; default 16,32,48,64,64",
                 [&](const std::string& text) {
                   options.widths = whole_numbers(text, "number of channels");
                 }),
        add_text(train, "--precision", "TYPE",
                 "float32, float16 or bfloat16; default bfloat16 on a GPU, else float32",
                 [&](const std::string& text) { options.precision = precision_named(text); }),
        train.add_option("--learning-rate", options.learning_rate, "At its highest; default 0.004"),
        train.add_option("--half-life", options.half_life,
                         "Steps in which the learning rate halves; default 750"),
        train.add_option("--batch-size", options.batch_size, "Samples in a step; default 2")
            ->transform(at_least(1)),
        train.add_option("--sample-voxels", options.sample_voxels, "A sample's size; default 8000")
            ->transform(at_least(100)),
        train
            .add_option("--seed", options.seed,
                        "For the first weights and the augmentation; default 0")
            ->transform(at_least(0))}) {
    option->group("The network and how it learns");
  }
}

void add_run_flags(CLI::App& train, TrainArguments& arguments) {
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
  train.add_option("--from", arguments.from, "A checkpoint to fine-tune, also onto other classes")
      ->type_name("FILE");
}

void settle(Flags& flags) {
  TrainArguments& arguments = flags.arguments;
  segment::TrainOptions& options = arguments.options;
  if (!options.voxel_size && !arguments.resume && arguments.from.empty())
    throw CLI::RequiredError("--voxel-size");
  for (const auto& [flag, number] : {std::pair("--voxel-size", options.voxel_size),
                                     {"--learning-rate", options.learning_rate},
                                     {"--half-life", options.half_life}}) {
    if (number && !(*number > 0 && std::isfinite(*number)))
      throw CLI::ValidationError(flag, "expected a finite number above 0");
  }
  options.scans = scans_of(flags.training, "--labels", arguments);
  options.validation = scans_of(flags.validation, "--validate-labels", arguments);
}

}  // namespace

void add_train(CLI::App& app, const Communicator& ranks, int& status) {
  const auto flags = std::make_shared<Flags>();
  CLI::App& train =
      *app.add_subcommand("train", "Train a U-Net to label the points of lidar scans");
  train.footer("Ctrl-C saves and stops. A resumed run gives the same bits as an unbroken one.");
  add_text(train, "--config", "FILE", "Lines such as voxel-size = 0.2; the command line prevails",
           [&train, flags](const std::string& path) {
             apply_config_file(train, flags->arguments.other_inputs.emplace_back(path));
           })
      ->configurable(false);
  add_data_flags(train, *flags);
  add_run_flags(train, flags->arguments);
  add_class_flags(train, flags->arguments);
  add_learning_flags(train, flags->arguments.options);
  train.callback([&ranks, &status, flags] {
    settle(*flags);
    status = cli::train(flags->arguments, ranks);
  });
}

}  // namespace lacuna::cli

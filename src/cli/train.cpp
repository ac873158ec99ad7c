#include "cli/train.hpp"

#include <lacuna/segment/trainer.hpp>

#include "cli/equal_files.hpp"
#include "cli/output.hpp"
#include "cli/progress.hpp"
#include "cli/runtime.hpp"
#include "cli/stop_signals.hpp"
#include "io/digest.hpp"
#include "io/strings.hpp"
#include "segment/listed.hpp"

#include <cinttypes>
#include <filesystem>

namespace lacuna::cli {
namespace {

namespace fs = std::filesystem;
using segment::Trainer;
using Instance = Exec<DefaultDevice>;

std::vector<std::string> inputs_of(const TrainArguments& arguments) {
  std::vector<std::string> inputs = arguments.other_inputs;
  inputs.push_back(arguments.from);
  for (const auto* const scans : {&arguments.options.scans, &arguments.options.validation}) {
    for (const segment::ScanFiles& scan : *scans)
      inputs.insert(inputs.end(), {scan.points, scan.labels});
  }
  return inputs;
}

/// The files of a run: model.h5, model.training.svg, and with validation scans model.best.h5.
class Outputs {
 public:
  Outputs(const TrainArguments& arguments, const Communicator& ranks) : ranks_(ranks) {
    const std::vector<std::string> inputs = inputs_of(arguments);
    const auto output = [&](const std::string& path, Output::Kind kind, bool is_own) {
      return std::make_unique<Output>("train", path, inputs, kind, arguments.overwrite || is_own,
                                      ranks);
    };
    const std::string extension = fs::path(arguments.out).extension();
    const std::string stem = arguments.out.substr(0, arguments.out.size() - extension.size());
    latest = output(arguments.out, Output::Kind::checkpoint, arguments.resume);
    if (!arguments.options.validation.empty())
      best = output(stem + ".best" + extension, Output::Kind::checkpoint, arguments.resume);
    const std::string picture = stem + ".training.svg";
    plot = output(picture, Output::Kind::result, segment::is_training_plot(picture));
  }

  void save(const Instance& exec, const Trainer& trainer, bool is_best) const {
    const Checkpoint checkpoint = trainer.checkpoint(exec);
    if (is_best) best->save([&] { write_checkpoint(best->path(), checkpoint, ranks_); });
    latest->save([&] { write_checkpoint(latest->path(), checkpoint, ranks_); });
    if (ranks_.rank() != 0) return;
    plot->save([&] { write_training_plot(plot->path(), trainer.history(), latest->path()); });
  }

  std::unique_ptr<Output> latest;
  std::unique_ptr<Output> best;
  std::unique_ptr<Output> plot;

 private:
  const Communicator& ranks_;
};

void print_scans_read(std::size_t read, std::size_t all) {
  if (read % 500 != 0) return;
  std::printf("Read %zu of %zu scans\n", read, all);
  std::fflush(stdout);
}

Trainer start(const Instance& exec, const TrainArguments& arguments, const Communicator& ranks) {
  segment::TrainOptions options = arguments.options;
  options.on_scan = print_scans_read;
  // The folder for temporary files is often small, or lies in memory.
  if (options.scratch_directory.empty())
    options.scratch_directory = fs::absolute(arguments.out).parent_path();
  if (!arguments.resume && arguments.from.empty()) return {exec, options, ranks};
  const std::string& path = arguments.resume ? arguments.out : arguments.from;
  const Checkpoint earlier = read_checkpoint(path);
  require_equal_files("train", {path}, ranks);
  return arguments.resume ? Trainer::resume(exec, earlier, options, ranks)
                          : Trainer::fine_tune(exec, earlier, options, ranks);
}

void print_start(const Trainer& trainer, const TrainArguments& arguments, int ranks) {
  constexpr std::array precisions = {"float32", "float16", "bfloat16"};
  const segment::TrainingSummary& summary = trainer.summary();
  std::printf("Training a U-Net of %" PRId64 " parameters on %" PRId64
              " points of %zu classes, with %s in %s\n",
              summary.parameters, summary.points, trainer.history().class_ids.size(),
              Instance::name(), precisions.at(static_cast<std::size_t>(summary.precision)));
  std::printf("Scans: %zu to learn from, and %zu to validate on\n", summary.scans,
              arguments.options.validation.size());
  if (const segment::ScanFiles& first = arguments.options.scans.front(); !first.labels.empty())
    std::printf("Labels: %s\n", detail::printable(first.labels + " for " + first.points).c_str());
  std::printf("Features: %s%s\n", detail::printable(segment::listed(summary.features)).c_str(),
              summary.sensor_frame ? ", with the height and the distance from the sensor" : "");
  if (ranks > 1) std::printf("Sharing each batch between %d ranks\n", ranks);
  if (arguments.resume) {
    std::printf("Resuming from step %" PRId64 "\n", trainer.steps());
  } else if (!arguments.from.empty()) {
    std::printf("Starting from %s\n", detail::printable(arguments.from).c_str());
  }
}

/// Validation then takes a small share of the time, however many points it has.
std::int64_t usual_validation_period(const Trainer& trainer) {
  constexpr std::int64_t points_per_hundred_steps = 1'000'000;
  return 100 * (trainer.summary().validation_points / points_per_hundred_steps + 1);
}

/// Returns the signal that stopped it, or 0. The step under way is finished and saved first.
int run_steps(const Instance& exec, const Communicator& ranks, Trainer& trainer,
              const TrainArguments& arguments, const Outputs& outputs) {
  const auto is_due = [&](std::int64_t every) { return every > 0 && trainer.steps() % every == 0; };
  const auto validate_every = arguments.validate_every.value_or(usual_validation_period(trainer));
  const std::vector periods = {arguments.steps, arguments.checkpoint_every, validate_every};
  require_equal("train", "their settings", detail::Digest().add(periods).value(), ranks);
  std::int64_t signal = 0;
  Progress progress(trainer.steps(), arguments.steps, ranks.is_distributed());
  for (bool is_last = false; !is_last;) {
    const double loss = trainer.step(exec);
    progress.update(trainer.steps(), loss);
    signal = detail::all_reduce(ranks, "train", StopSignals::caught(), detail::Combine::max);
    const bool is_finished = trainer.steps() == arguments.steps;
    is_last = is_finished || signal != 0;
    const bool must_save = is_last || is_due(arguments.checkpoint_every);
    // Before a validation too, since a long one may be killed.
    if (must_save) outputs.save(exec, trainer, false);
    if (!outputs.best || !(is_finished || is_due(validate_every))) continue;
    const segment::Validation validation = trainer.validate(exec);
    const bool is_best = trainer.history().best()->step == validation.step;
    progress.end_line();
    std::printf("Validation at step %" PRId64 ": mean IoU %.2f%%, accuracy %.2f%%%s\n",
                validation.step, 100 * validation.mean_iou, 100 * validation.accuracy,
                is_best ? ", the best so far" : "");
    std::fflush(stdout);
    if (must_save || is_best) outputs.save(exec, trainer, is_best);
  }
  return static_cast<int>(signal);
}

}  // namespace

int train(const TrainArguments& arguments, const Communicator& ranks) {
  const Outputs outputs(arguments, ranks);
  const KokkosRuntime kokkos(ranks);
  const Instance exec;
  Trainer trainer = start(exec, arguments, ranks);
  if (trainer.steps() >= arguments.steps) {
    std::printf("%s is at step %" PRId64 " already; raise --steps to go on\n",
                outputs.latest->name(), trainer.steps());
    return 0;
  }
  if (arguments.resume && outputs.best && trainer.history().validations.empty() &&
      fs::exists(outputs.best->path())) {
    detail::fail<FileError>("train", outputs.best->path(), " was not chosen on the scans of this ",
                            "--validate, and would be replaced; move it away first");
  }
  const StopSignals stop_signals;
  outputs.latest->hold();
  print_start(trainer, arguments, ranks.size());
  const int signal = run_steps(exec, ranks, trainer, arguments, outputs);

  const bool is_finished = trainer.steps() == arguments.steps;
  if (const segment::Validation* const best = trainer.history().best(); best && outputs.best) {
    std::printf("Kept %s from step %" PRId64 ", with a mean IoU of %.2f%%\n", outputs.best->name(),
                best->step, 100 * best->mean_iou);
  }
  std::printf("Drew %s\nSaved %s at step %" PRId64 "%s\n", outputs.plot->name(),
              outputs.latest->name(), trainer.steps(),
              is_finished ? "" : "; add --resume to go on");
  return is_finished ? 0 : 128 + signal;
}

}  // namespace lacuna::cli

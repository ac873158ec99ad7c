#include "cli/output.hpp"
#include "cli/progress.hpp"
#include "cli/runtime.hpp"
#include "cli/scan_input.hpp"
#include "cli/segmentation.hpp"
#include "core/fail.hpp"
#include "distributed/collectives.hpp"
#include "io/strings.hpp"
#include "segment/trainer.hpp"

#include <cinttypes>
#include <csignal>
#include <set>

namespace lacuna::cli {
namespace {

using detail::fail;
using segment::Task;

volatile std::sig_atomic_t stop_signal = 0;

/// The step under way is finished and saved first. Batch systems send SIGTERM, SIGXCPU or a
/// user signal before they kill, and a terminal that closes sends SIGHUP.
void catch_stop_signals() {
  struct sigaction action = {};
  action.sa_handler = [](int signal) { stop_signal = signal; };
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGXCPU, SIGUSR1, SIGUSR2}) {
    struct sigaction earlier = {};
    sigaction(signal, nullptr, &earlier);
    const bool is_under_nohup = signal == SIGHUP && earlier.sa_handler == SIG_IGN;
    if (!is_under_nohup) sigaction(signal, &action, nullptr);
  }
}

Task resumed_task(const Checkpoint& earlier, const TrainArguments& arguments) {
  Task task = Task::in(earlier);
  const auto require = [&](bool holds, const char* flag, const auto& stored) {
    if (!holds) fail("train", flag, " differs from that of ", arguments.out, ", which is ", stored);
  };
  require(arguments.voxel_size == task.voxel_size, "--voxel-size", task.voxel_size);
  require(arguments.seed.value_or(task.seed) == task.seed, "--seed", task.seed);
  const auto as_set = [](const auto& ids) {
    return std::set<std::int32_t>(ids.begin(), ids.end());
  };
  require(arguments.ignore.empty() || as_set(arguments.ignore) == as_set(task.ignored_ids),
          "--ignore", nn::to_string({task.ignored_ids.begin(), task.ignored_ids.end()}));
  return task;
}

/// Returns the signal that stopped it, or 0.
int run_steps(const segment::Instance& exec, const Communicator& ranks, segment::Trainer& trainer,
              const TrainArguments& arguments, Output& out) {
  std::int64_t signal = 0;
  Progress progress(trainer.steps(), arguments.steps, ranks.is_distributed());
  for (bool is_last = false; !is_last;) {
    const double loss = trainer.step(exec);
    progress.update(trainer.steps(), loss);
    signal = detail::all_reduce(ranks, "train", stop_signal, detail::Combine::max);
    is_last = trainer.steps() == arguments.steps || signal != 0;
    const std::int64_t every = arguments.checkpoint_every;
    if (is_last || (every > 0 && trainer.steps() % every == 0)) {
      out.save([&] { write_checkpoint(arguments.out, trainer.checkpoint(exec), ranks); });
    }
  }
  return static_cast<int>(signal);
}

}  // namespace

int train(const TrainArguments& arguments, const Communicator& ranks) {
  std::vector<std::string> inputs = arguments.scans;
  inputs.insert(inputs.end(), arguments.labels.begin(), arguments.labels.end());
  Output out("train", arguments.out, inputs, Output::Kind::checkpoint,
             arguments.overwrite || arguments.resume, ranks);
  std::optional<Checkpoint> earlier;
  if (arguments.resume) earlier = read_checkpoint(arguments.out);
  Task task = earlier ? resumed_task(*earlier, arguments) : Task();
  ScanReader reader(arguments.reading, earlier ? &task : nullptr, ranks);
  std::vector<segment::LabelledScan> scans;
  std::size_t points = 0;
  for (std::size_t i = 0; i < arguments.scans.size(); ++i) {
    scans.push_back(
        reader.read(arguments.scans[i], arguments.labels.empty() ? "" : arguments.labels[i]));
    points += scans.back().points.size();
  }
  if (!earlier) {
    task = Task::for_scans(scans, reader.features(), arguments.voxel_size, arguments.ignore,
                           arguments.seed.value_or(0));
  }
  const KokkosRuntime kokkos(ranks);
  const segment::Instance exec;
  segment::Trainer trainer(exec, ranks, task, std::move(scans), earlier);
  if (trainer.steps() >= arguments.steps) {
    std::printf("%s is at step %" PRId64 " already; raise --steps to go on\n", out.name(),
                trainer.steps());
    return 0;
  }
  catch_stop_signals();
  out.hold();
  std::printf("Training a U-Net of %" PRId64 " parameters on %zu points of %zu classes, with %s\n",
              trainer.parameter_count(), points, task.class_ids.size(), segment::Instance::name());
  std::string features;
  for (const std::string& name : task.feature_columns)
    features += (features.empty() ? "" : ", ") + name;
  std::printf("Features besides the position: %s\n",
              features.empty() ? "none" : detail::printable(features).c_str());
  if (task.centres_scans)
    std::puts("The scans lie far from the origin, so each is taken about its own centre");
  if (ranks.is_distributed()) std::printf("Sharing each batch between %d ranks\n", ranks.size());
  if (earlier) std::printf("Resuming from step %" PRId64 "\n", trainer.steps());
  const int signal = run_steps(exec, ranks, trainer, arguments, out);

  const bool is_finished = trainer.steps() == arguments.steps;
  std::printf("Saved %s at step %" PRId64 "%s\n", out.name(), trainer.steps(),
              is_finished ? "" : "; add --resume to go on");
  return is_finished ? 0 : 128 + signal;
}

}  // namespace lacuna::cli

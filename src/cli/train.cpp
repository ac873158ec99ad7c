#include "cli/equal_files.hpp"
#include "cli/output.hpp"
#include "cli/progress.hpp"
#include "cli/runtime.hpp"
#include "cli/segmentation.hpp"
#include "core/fail.hpp"
#include "distributed/collectives.hpp"
#include "io/digest.hpp"
#include "io/strings.hpp"
#include "segment/likeness.hpp"
#include "segment/origin.hpp"
#include "segment/scan_reader.hpp"
#include "segment/trainer.hpp"

#include <cinttypes>
#include <csignal>
#include <set>

namespace lacuna::cli {
namespace {

using detail::fail;
using segment::ScanReader;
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

std::string listed(const std::vector<std::string>& names) {
  std::string list;
  for (const std::string& name : names) list += (list.empty() ? "" : ", ") + name;
  return list.empty() ? "none" : list;
}

Task new_task(const std::vector<segment::LabelledScan>& scans, const ScanReader& reader,
              const TrainArguments& arguments) {
  Task task;
  task.voxel_size = arguments.voxel_size;
  task.feature_columns = reader.features();
  task.sees_place = arguments.sensor_frame;
  task.ignored_ids = arguments.ignore;
  task.seed = arguments.seed.value_or(0);
  for (const segment::LabelledScan& scan : scans) {
    if (task.sees_place && segment::is_far_from_origin(scan.points)) {
      fail("train", scan.name, " lies far from the origin; leave out --sensor-frame, or move its ",
           "sensor there with --shift");
    }
  }
  task.fit(scans);
  if (!arguments.reading.allows_unlike) segment::require_one_scale(task, scans);
  return task;
}

Task resumed_task(const Checkpoint& earlier, const TrainArguments& arguments) {
  Task task = Task::in(earlier);
  const auto require = [&](bool holds, const char* flag, const auto& stored) {
    if (!holds) fail("train", flag, " differs from that of ", arguments.out, ", which is ", stored);
  };
  require(arguments.voxel_size == task.voxel_size, "--voxel-size", task.voxel_size);
  require(arguments.seed.value_or(task.seed) == task.seed, "--seed", task.seed);
  require(!arguments.sensor_frame || task.sees_place, "--sensor-frame", "off");
  const auto as_set = [](const auto& ids) {
    return std::set<std::int32_t>(ids.begin(), ids.end());
  };
  require(arguments.ignore.empty() || as_set(arguments.ignore) == as_set(task.ignored_ids),
          "--ignore", nn::to_string({task.ignored_ids.begin(), task.ignored_ids.end()}));
  return task;
}

void check_resumed_scans(const Task& task, const std::vector<segment::LabelledScan>& scans,
                         const ScanReader& reader, const TrainArguments& arguments) {
  if (arguments.reading.allows_unlike) return;
  const auto spelling = [](const auto& names) { return detail::lower_case(listed(names)); };
  if (arguments.reading.feature_columns &&
      spelling(reader.features()) != spelling(task.feature_columns)) {
    fail("train", "--feature-columns differs from that of ", arguments.out, ", which is ",
         listed(task.feature_columns),
         "; if these are the same values under other names, pass --allow-unlike");
  }
  for (const segment::LabelledScan& scan : scans) {
    segment::require_same_reading(task, scan);
    segment::require_usual(task, scan);
  }
}

void require_equal_settings(const Task& task, const TrainArguments& arguments,
                            const Communicator& ranks) {
  detail::Digest digest;
  digest.add(std::vector{arguments.steps, arguments.checkpoint_every});
  for (const auto& [name, array] : task.state()) digest.add(array.data(), array.byte_count());
  require_equal("train", "their settings", digest.value(), ranks);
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
  if (arguments.resume) {
    earlier = read_checkpoint(arguments.out);
    require_equal_files("train", {arguments.out}, ranks);
  }
  Task task = earlier ? resumed_task(*earlier, arguments) : Task();
  ScanReader reader("train", arguments.reading, earlier ? &task : nullptr, ranks);
  std::vector<segment::LabelledScan> scans;
  std::size_t points = 0;
  for (std::size_t i = 0; i < arguments.scans.size(); ++i) {
    scans.push_back(
        reader.read(arguments.scans[i], arguments.labels.empty() ? "" : arguments.labels[i]));
    points += scans.back().points.size();
  }
  if (earlier) {
    check_resumed_scans(task, scans, reader, arguments);
  } else {
    task = new_task(scans, reader, arguments);
  }
  segment::take_in(task, scans);
  require_equal_settings(task, arguments, ranks);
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
  std::printf("Features: %s%s\n", detail::printable(listed(task.feature_columns)).c_str(),
              task.sees_place ? ", with the height and the distance from the sensor" : "");
  if (ranks.is_distributed()) std::printf("Sharing each batch between %d ranks\n", ranks.size());
  if (earlier) std::printf("Resuming from step %" PRId64 "\n", trainer.steps());
  const int signal = run_steps(exec, ranks, trainer, arguments, out);

  const bool is_finished = trainer.steps() == arguments.steps;
  std::printf("Saved %s at step %" PRId64 "%s\n", out.name(), trainer.steps(),
              is_finished ? "" : "; add --resume to go on");
  return is_finished ? 0 : 128 + signal;
}

}  // namespace lacuna::cli

#include <lacuna/segment/predict.hpp>

#include "cli/arguments.hpp"
#include "cli/equal_files.hpp"
#include "cli/predict_outputs.hpp"
#include "cli/predict_report.hpp"
#include "cli/runtime.hpp"
#include "cli/stop_signals.hpp"

#include <unistd.h>

#include <chrono>
#include <cinttypes>

namespace lacuna::cli {
namespace {

/// Labels that lie beside the scans are used only where there is nothing to do but score.
std::vector<segment::ScanFiles> scans_of(const PredictArguments& arguments) {
  std::vector<segment::ScanFiles> scans = segment::find_scans(arguments.scans);
  std::vector<std::string> labels = {arguments.labels};
  if (scans.size() > 1) labels = split_list(arguments.labels);
  if (!arguments.labels.empty() && labels.size() != scans.size()) {
    detail::fail("predict", "--labels names ", labels.size(),
                 " files, expected one for each of the ", scans.size(), " scans");
  }
  for (std::size_t i = 0; i < scans.size() && !arguments.labels.empty(); ++i)
    scans[i].labels = labels[i];
  if (!arguments.reading.label_column.empty()) return scans;
  if (!arguments.out.empty() && !arguments.scores) return scans;
  segment::find_labels(scans);
  for (const segment::ScanFiles& scan : scans) {
    if (!scan.labels.empty()) continue;
    detail::fail("predict", "found no labels to score ", scan.points, " against. Name them with ",
                 "--labels or --label-column, or only save the result with --out");
  }
  return scans;
}

void show_tiles(std::int64_t done, std::int64_t count) {
  if (count == 1) return;
  if (done < count)
    std::fprintf(stderr, "\rtile %" PRId64 " of %" PRId64, done, count);
  else
    std::fprintf(stderr, "\r%40s\r", "");
}

/// Until now a signal could end the program, since nothing would be left behind. Returns the signal
/// that came during the save, or 0.
int save(const segment::Prediction& prediction, Output& out) {
  struct Stopped {};
  const StopSignals signals;
  try {
    out.save([&] {
      prediction.save(out.path(), [] {
        if (StopSignals::caught() != 0) throw Stopped();
      });
    });
  } catch (const Stopped&) {
    std::fprintf(stderr, "Stopped before %s was saved\n", out.name());
  }
  return StopSignals::caught();
}

}  // namespace

int predict(const PredictArguments& arguments, const Communicator& ranks) {
  using Clock = std::chrono::steady_clock;
  const std::vector<segment::ScanFiles> scans = scans_of(arguments);
  const auto outputs = outputs_for(arguments, scans, ranks);
  const Checkpoint checkpoint = read_checkpoint(arguments.model);
  require_equal_files("predict", {arguments.model}, ranks);
  segment::PredictOptions options{arguments.reading};
  options.tile_voxels = arguments.tile_voxels.value_or(options.tile_voxels);
  if (!ranks.is_distributed() && isatty(STDERR_FILENO) != 0) options.after_tile = show_tiles;

  const KokkosRuntime kokkos(ranks);
  segment::Predictor predictor(Exec<DefaultDevice>(), checkpoint, options, ranks);
  PredictReport report(predictor.classes(), scans.size(), arguments.as_json);
  for (std::size_t i = 0; i < scans.size(); ++i) {
    const Clock::time_point start = Clock::now();
    const std::string out = outputs.empty() ? "" : outputs[i]->path();
    const segment::Prediction prediction = predictor.label(scans[i], out);
    const std::int64_t own_signal = out.empty() ? 0 : save(prediction, *outputs[i]);
    if (const auto signal = detail::all_reduce(ranks, "predict", own_signal, detail::Combine::max))
      return 128 + static_cast<int>(signal);
    const bool has_labels = !scans[i].labels.empty() || !options.reading.label_column.empty();
    report.add({scans[i].points, out, prediction.points(), prediction.tiles(),
                std::chrono::duration<double>(Clock::now() - start).count(), prediction.counts(),
                has_labels ? std::optional(prediction.score()) : std::nullopt});
  }
  report.print();
  return 0;
}

}  // namespace lacuna::cli

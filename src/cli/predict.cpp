#include "segment/predict.hpp"

#include "cli/equal_files.hpp"
#include "cli/output.hpp"
#include "cli/runtime.hpp"
#include "cli/segmentation.hpp"
#include "io/label_files.hpp"
#include "segment/likeness.hpp"
#include "segment/scan_reader.hpp"

#include <cinttypes>

namespace lacuna::cli {
namespace {

void print_score(const segment::Score& score) {
  if (score.points == 0) {
    std::puts("Every label is ignored, so there is nothing to score");
    return;
  }
  std::printf("%6s %10s %10s %7s  %s\n", "class", "labelled", "predicted", "IoU", "colour");
  for (const auto& [id, tally] : score.classes) {
    const auto [red, green, blue] = detail::colour_of(id);
    std::printf("%6d %10" PRId64 " %10" PRId64 " %6.1f%%  #%02x%02x%02x\n", id, tally.labelled,
                tally.predicted, 100 * tally.iou(), red, green, blue);
  }
  std::printf("accuracy: %.2f%% of %" PRId64 " points\nmean IoU: %.2f%%\n",
              100 * static_cast<double>(score.correct) / static_cast<double>(score.points),
              score.points, 100 * score.mean_iou());
}

}  // namespace

void predict(const PredictArguments& arguments, const Communicator& ranks) {
  if (ranks.rank() == 0) detail::check_label_path(arguments.out);
  Output out("predict", arguments.out, {arguments.model, arguments.scan, arguments.labels},
             Output::Kind::result, arguments.overwrite, ranks);
  const Checkpoint checkpoint = read_checkpoint(arguments.model);
  require_equal_files("predict", {arguments.model}, ranks);
  const segment::Task task = segment::Task::in(checkpoint);
  const segment::LabelledScan scan = segment::ScanReader("predict", arguments.reading, &task, ranks)
                                         .read(arguments.scan, arguments.labels);
  if (!arguments.reading.allows_unlike) segment::require_usual(task, scan);

  const KokkosRuntime kokkos(ranks);
  const auto predicted =
      segment::predict(segment::Instance(), ranks, checkpoint, scan.points, scan.name);
  if (ranks.rank() != 0) return;
  out.save([&] { detail::write_labels(arguments.out, scan.points, predicted); });
  if (!scan.labels.empty()) print_score(segment::score(task, scan, predicted));
  std::printf("Saved %s for %zu points\n", out.name(), predicted.size());
}

}  // namespace lacuna::cli

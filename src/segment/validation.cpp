#include "segment/validation.hpp"

#include "segment/predict.hpp"
#include "segment/scan_reader.hpp"

namespace lacuna::segment {

Validation score_validation_scans(const Instance& exec, const Communicator& ranks,
                                  const Checkpoint& model, const TrainOptions& options) {
  // The scans were checked before the first step, with any warnings.
  ScanOptions reading = options.reading;
  reading.allows_unlike = true;
  reading.warn = {};
  const Task task = Task::in(model);
  ScanReader reader("train", reading, &task, ranks);
  Score total;
  for (const ScanFiles& files : options.validation) {
    const LabelledScan scan = reader.read(files.points, files.labels);
    const Score more = score(task, scan, predict(exec, ranks, model, scan.points, scan.name));
    total.points += more.points;
    total.correct += more.correct;
    for (const auto& [id, tally] : more.classes) {
      total.classes[id].labelled += tally.labelled;
      total.classes[id].predicted += tally.predicted;
      total.classes[id].both += tally.both;
    }
  }
  Validation result{0,
                    total.mean_iou(),
                    static_cast<double>(total.correct) / static_cast<double>(total.points),
                    {}};
  for (const std::int32_t id : task.class_ids) {
    const auto found = total.classes.find(id);
    const bool is_labelled = found != total.classes.end() && found->second.labelled > 0;
    result.ious.push_back(is_labelled ? found->second.iou() : NAN);
  }
  return result;
}

}  // namespace lacuna::segment

#include "segment/validation.hpp"

#include <lacuna/segment/predict.hpp>

namespace lacuna::segment {

Validation score_validation_scans(const Instance& exec, const Communicator& ranks,
                                  const Checkpoint& model, const TrainOptions& options) {
  // The scans were checked before the first step, with any warnings.
  ScanOptions reading = options.reading;
  reading.allows_unlike = true;
  reading.warn = {};
  PredictOptions labelling{reading};
  labelling.scratch_directory = options.scratch_directory;
  Predictor predictor(exec, model, labelling, ranks);
  Score total;
  for (const ScanFiles& scan : options.validation) total += predictor.label(scan).score();
  Validation result{0, total.mean_iou(), total.accuracy(), {}};
  for (const auto& [id, name] : predictor.classes()) {
    const auto found = total.classes.find(id);
    const bool is_labelled = found != total.classes.end() && found->second.labelled > 0;
    result.ious.push_back(is_labelled ? found->second.iou() : NAN);
  }
  return result;
}

}  // namespace lacuna::segment

#include "segment/predict.hpp"

#include <lacuna/ops/cross_entropy.hpp>

#include "core/buffer.hpp"
#include "core/fail.hpp"

namespace lacuna::segment {

ClassIds predict(const Instance& exec, const Communicator& ranks, const Checkpoint& checkpoint,
                 const Points& points, const std::string& name) {
  const Task task = Task::in(checkpoint);
  const auto network = rebuild<float>(exec, checkpoint);
  network->fold_batch_norms(exec);
  // A point that is not finite falls in no voxel, and so spoils none.
  Batch batch{task.placed(points), {}, 1};
  for (std::size_t p = 0; p < points.size(); ++p) {
    if (!points.is_finite(p)) batch.points.positions[p][0] = NAN;
  }
  count_voxels(exec, ranks, batch.points, task.voxel_size, name);

  const NoGradient no_gradient;
  const auto scores = score_points(exec, ranks, *network, task, batch).tensor();
  if (!std::isfinite(item(exec, total(exec, scores, Total::mean)))) {
    detail::fail<Error>("predict", "the model in ", checkpoint.source,
                        " gives scores that are not finite on ", name);
  }
  const auto best = argmax(exec, scores);
  const ClassIds own = detail::download<DefaultDevice>(exec, best.data(), best.size());
  const auto all =
      detail::all_gather(ranks, "predict", own.data(), own.size() * sizeof(std::int32_t));
  ClassIds ids(points.size());
  std::copy(all.begin(), all.end(), reinterpret_cast<char*>(ids.data()));
  const std::int32_t none = task.ignored_ids.empty() ? 0 : task.ignored_ids.front();
  for (std::size_t p = 0; p < ids.size(); ++p)
    ids[p] = points.is_finite(p) ? task.class_ids[ids[p]] : none;
  return ids;
}

double Score::mean_iou() const {
  double sum = 0;
  int count = 0;
  for (const auto& [id, tally] : classes) {
    sum += tally.iou();
    count += tally.labelled > 0 ? 1 : 0;
  }
  return sum / count;
}

Score score(const Task& task, const LabelledScan& scan, const ClassIds& predicted) {
  Score result;
  for (std::size_t p = 0; p < predicted.size(); ++p) {
    const std::int32_t label = task.class_of(scan.labels[p]);
    if (!scan.points.is_finite(p) || task.ignores(label)) continue;
    const int is_right = predicted[p] == label ? 1 : 0;
    ++result.points;
    result.correct += is_right;
    ++result.classes[predicted[p]].predicted;
    ++result.classes[label].labelled;
    result.classes[label].both += is_right;
  }
  return result;
}

}  // namespace lacuna::segment

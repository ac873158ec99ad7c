#include <lacuna/segment/score.hpp>

#include <cmath>

namespace lacuna::segment {

void Score::add(std::int32_t labelled, std::int32_t predicted, std::int64_t count) {
  const std::int64_t right = labelled == predicted ? count : 0;
  points += count;
  correct += right;
  classes[predicted].predicted += count;
  classes[labelled].labelled += count;
  classes[labelled].both += right;
}

Score& Score::operator+=(const Score& other) {
  points += other.points;
  correct += other.correct;
  for (const auto& [id, tally] : other.classes) {
    Tally& own = classes[id];
    own = {own.labelled + tally.labelled, own.predicted + tally.predicted, own.both + tally.both};
  }
  return *this;
}

double Score::accuracy() const {
  return points == 0 ? NAN : static_cast<double>(correct) / static_cast<double>(points);
}

double Score::mean_iou() const {
  double sum = 0;
  int count = 0;
  for (const auto& [id, tally] : classes) {
    sum += tally.iou();
    count += tally.labelled > 0 ? 1 : 0;
  }
  return count == 0 ? NAN : sum / count;
}

}  // namespace lacuna::segment

#pragma once

#include "segment/pieces.hpp"
#include "segment/recipe.hpp"

#include <future>

namespace lacuna::segment {

struct LabelledBatch {
  Batch batch;
  std::vector<std::int32_t> channels;  ///< of each point's class, or -1 if that is ignored
};

/// Makes training batches of wedges, each turned, mirrored, scaled and shifted at random. A batch
/// depends only on the task's seed and the step.
class Sampler {
 public:
  /// It refers to the first three. The network's coarsest voxels are `coarsest_stride` voxels wide.
  Sampler(const Task& task, const Recipe& recipe, const PieceStore& pieces,
          std::int32_t coarsest_stride);

  [[nodiscard]] LabelledBatch batch(std::int64_t step) const;
  /// The same, while other threads make the batches of the next steps.
  LabelledBatch batch_reading_ahead(std::int64_t step);

 private:
  const Task& task_;
  const Recipe& recipe_;
  const PieceStore& pieces_;
  Position most_shift_;
  double most_slope_;
  std::map<std::int64_t, std::future<LabelledBatch>> ahead_;
};

}  // namespace lacuna::segment

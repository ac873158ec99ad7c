#pragma once

#include <lacuna/segment/training.hpp>

#include "segment/task.hpp"

namespace lacuna::segment {

/// What `lacuna predict` would score on the validation scans, taken together. Collective.
Validation score_validation_scans(const Instance& exec, const Communicator& ranks,
                                  const Checkpoint& model, const TrainOptions& options);

}  // namespace lacuna::segment

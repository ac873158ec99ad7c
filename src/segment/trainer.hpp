#pragma once

#include "segment/sampler.hpp"

#include <memory>
#include <optional>

namespace lacuna::segment {

/// No step depends on how many will follow, so a run can be stopped, resumed and made longer.
class Trainer {
 public:
  /// Starts a new U-Net, unless given a checkpoint of this task to go on from.
  Trainer(const Instance& exec, const Communicator& ranks, const Task& task,
          std::vector<LabelledScan> scans, const std::optional<Checkpoint>& earlier);

  /// Returns the loss. Throws Error, with the weights unchanged, if it is not finite.
  double step(const Instance& exec);

  [[nodiscard]] std::int64_t steps() const { return optimizer_.steps(); }
  [[nodiscard]] std::int64_t parameter_count() const { return network_->parameter_count(); }
  [[nodiscard]] Checkpoint checkpoint(const Instance& exec) const;

 private:
  Communicator ranks_;
  Task task_;
  Sampler sampler_;
  std::unique_ptr<nn::Module<float>> network_;
  nn::AdamW<float> optimizer_;
};

}  // namespace lacuna::segment

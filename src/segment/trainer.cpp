#include "segment/trainer.hpp"

#include <lacuna/autodiff/operations.hpp>

#include "core/buffer.hpp"
#include "core/fail.hpp"

namespace lacuna::segment {
namespace {

std::unique_ptr<nn::Module<float>> new_network(const Instance& exec, const Task& task) {
  auto network = std::make_unique<nn::UNet<float>>(
      nn::UNetConfig{task.channels(),
                     static_cast<std::int32_t>(task.class_ids.size()),
                     {16, 32, 48, 64, 64},
                     {64, 48, 32, 32},
                     1});
  network->reset_parameters(exec, task.seed);
  return network;
}

nn::OptimizerConfig optimizer_config() {
  nn::OptimizerConfig config;
  config.learning_rate = 8e-3;
  config.weight_decay = 0.05;
  config.schedule = nn::halving_schedule(150, 20, 0.05);
  config.max_gradient_norm = 2;
  return config;
}

}  // namespace

Trainer::Trainer(const Instance& exec, const Communicator& ranks, const Task& task,
                 std::vector<LabelledScan> scans, const std::optional<Checkpoint>& earlier)
    : ranks_(ranks),
      task_(task),
      sampler_(exec, ranks, task, std::move(scans)),
      network_(earlier ? rebuild<float>(exec, *earlier) : new_network(exec, task)),
      optimizer_(network_->parameters(), optimizer_config()) {
  if (earlier) restore(exec, *earlier, *network_, optimizer_);
}

double Trainer::step(const Instance& exec) {
  const LabelledBatch drawn = sampler_.batch(steps());
  const auto labels =
      detail::upload<DefaultDevice>(exec, "train", own_share(drawn.channels, ranks_));
  const auto loss = cross_entropy(exec, score_points(exec, ranks_, *network_, task_, drawn.batch),
                                  Vector<const std::int32_t>(labels.data, labels.size));
  const double value = item(exec, loss);
  if (!std::isfinite(value))
    detail::fail<Error>("train", "the loss is ", value, " at step ", steps() + 1);
  optimizer_.minimize(exec, loss);
  return value;
}

Checkpoint Trainer::checkpoint(const Instance& exec) const {
  Checkpoint checkpoint = make_checkpoint(exec, *network_, optimizer_);
  checkpoint.extras = task_.state();
  return checkpoint;
}

}  // namespace lacuna::segment

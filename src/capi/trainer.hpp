#pragma once

#include <lacuna/io/checkpoint_file.hpp>
#include <lacuna/nn/optimizers.hpp>

#include "capi/arrays.hpp"

#include <memory>

namespace lacuna::detail {

/// A network as a module of any scalar type, with its optimiser and a loss for each output. See
/// lacuna.h for the contracts. `operation` names the C call for errors.
class Trainer {
 public:
  Trainer() = default;
  Trainer(const Trainer&) = delete;
  Trainer& operator=(const Trainer&) = delete;
  virtual ~Trainer() = default;

  virtual void use_optimizer(const Exec<DefaultDevice>& exec, const nn::OptimizerConfig& config,
                             const UpdateRule& rule) = 0;
  virtual void set_learning_rate(const char* operation, double rate) = 0;
  virtual void set_loss(const char* operation, int output, int loss, double weight) = 0;

  /// Returns the loss.
  virtual double train_step(const char* operation, const Exec<DefaultDevice>& exec,
                            const std::vector<ArrayOnSet>& inputs, const ArrayRefs& targets) = 0;
  /// In evaluation mode. It adds to the parameters' gradients too if `reaches_parameters`.
  virtual void pull_back(const char* operation, const Exec<DefaultDevice>& exec,
                         const std::vector<ArrayOnSet>& inputs, const ArrayRefs& upstream,
                         const ArrayRefs& gradients, bool reaches_parameters) = 0;
  virtual void step(const char* operation, const Exec<DefaultDevice>& exec) = 0;

  [[nodiscard]] virtual std::int64_t steps() const = 0;
  /// Goes up whenever the parameters or buffers may have changed.
  [[nodiscard]] virtual std::int64_t version() const = 0;
  [[nodiscard]] virtual nn::State weights(const Exec<DefaultDevice>& exec) const = 0;
  /// Writes all that it has into the checkpoint that it was made from.
  virtual void store(const Exec<DefaultDevice>& exec, Checkpoint& checkpoint) const = 0;
};

/// With the checkpoint's optimiser and losses, if it has any.
std::unique_ptr<Trainer> make_trainer(const Exec<DefaultDevice>& exec, const Checkpoint& checkpoint,
                                      ScalarType scalar, int outputs);

/// Those of a checkpoint's optimiser, or 0.
std::int64_t saved_steps(const nn::State& optimizer);

}  // namespace lacuna::detail

#pragma once

#include <lacuna/nn/module.hpp>
#include <lacuna/nn/schedules.hpp>

#include <cstdint>
#include <optional>
#include <vector>

namespace lacuna::detail {
struct UpdateRule {
  enum class Kind { sgd, nesterov, adamw } kind;
  double first_decay;
  double second_decay;
  double epsilon;
};
struct OptimizerAccess;
}  // namespace lacuna::detail

namespace lacuna::nn {

struct OptimizerConfig {
  double learning_rate = 1e-3;
  double weight_decay = 0;
  Schedule schedule = {};  ///< constant if empty
  /// Scales all gradients down so that their joint Euclidean norm is at most this. 0 is no limit.
  double max_gradient_norm = 0;
  /// At 0, each backward pass through half features chooses its own loss scale, and removes it
  /// again. Any other value, such as 65536, is a factor on the loss that the optimiser keeps, as
  /// PyTorch's GradScaler does: an overflow skips the step and halves it, and `scale_growth_steps`
  /// without one double it.
  double loss_scale = 0;
  std::int64_t scale_growth_steps = 2000;
};

struct StepReport {
  double learning_rate = 0;
  double gradient_norm = 0;  ///< before clipping, and without the loss scale
  /// A gradient was infinite or NaN, so no parameter changed.
  bool was_skipped = false;
};

/// What SGD and AdamW share. All parameters are updated in one kernel.
template <class Real, class Device = DefaultDevice>
class Optimizer {
 public:
  /// Adds the gradients of `loss`, times loss_scale(), to the parameters'. Unless the config has a
  /// loss scale, this is lacuna::backward().
  void backward(const Exec<Device>& exec, const Variable<Real, Device>& loss);
  /// Updates the parameters that have a gradient, and clears those gradients. Waits for `exec`.
  ///
  /// If several ranks made the gradients together, this is collective. It then throws
  /// InvalidArgument on all of them if their parameters or their optimisers' settings differ.
  StepReport step(const Exec<Device>& exec);
  /// Both, with the same result, and a little faster.
  StepReport minimize(const Exec<Device>& exec, const Variable<Real, Device>& loss);

  [[nodiscard]] std::vector<Parameter<Real, Device>> parameters() const;
  /// The calls of step() so far, skipped ones too.
  [[nodiscard]] std::int64_t steps() const { return steps_; }
  /// The factor that is on the parameters' gradients: 1, unless the config has a loss scale.
  [[nodiscard]] double loss_scale() const { return loss_scale_; }
  /// Replaces the config's, which the schedule multiplies.
  void set_learning_rate(double rate);

  /// As for a Module. It includes the config, the learning rate, and any gradients that wait for a
  /// step. Loading throws InvalidArgument, naming the setting, if this optimiser's config differs.
  [[nodiscard]] State state(const Exec<Device>& exec) const;
  void check_state(const State& state, SavedSettings saved = SavedSettings::apply) const;
  void load_state(const Exec<Device>& exec, const State& state,
                  SavedSettings saved = SavedSettings::apply);

 protected:
  Optimizer(const std::vector<Parameter<Real, Device>>& parameters, const OptimizerConfig& config,
            const detail::UpdateRule& rule);

 private:
  friend struct detail::OptimizerAccess;
  struct Slot {
    Parameter<Real, Device> parameter;
    std::vector<SparseTensor<Real, Device>> moments;
    std::int64_t updates;
  };
  /// All that the constructor was given, but the schedule.
  [[nodiscard]] State settings() const;
  void compare_ranks(const Exec<Device>& exec, const Communicator& ranks, double rate) const;
  /// For gradients that carry `scale`. If they are not finite and `may_refuse`, it only clears
  /// them.
  std::optional<StepReport> step(const Exec<Device>& exec, double scale, bool may_refuse);
  std::optional<StepReport> update(const Exec<Device>& exec, double rate, double scale,
                                   bool may_refuse);
  void clear_gradients() const;
  void adapt_loss_scale(bool has_overflowed);

  OptimizerConfig config_;
  detail::UpdateRule rule_;
  std::vector<Slot> slots_;
  std::int64_t steps_ = 0;
  std::int64_t clean_steps_ = 0;
  double loss_scale_;
  double learning_rate_ = 0;
};

/// PyTorch's formulas: weight decay is added to the gradient.
template <class Real, class Device = DefaultDevice>
struct SGD : Optimizer<Real, Device> {
  SGD(const std::vector<Parameter<Real, Device>>& parameters, const OptimizerConfig& config,
      double momentum = 0, bool is_nesterov = false)
      : Optimizer<Real, Device>(
            parameters, config,
            {is_nesterov ? detail::UpdateRule::Kind::nesterov : detail::UpdateRule::Kind::sgd,
             momentum, 0, 0}) {}
};

/// PyTorch's formulas, but weight decay is 0 unless the config says otherwise.
template <class Real, class Device = DefaultDevice>
struct AdamW : Optimizer<Real, Device> {
  explicit AdamW(const std::vector<Parameter<Real, Device>>& parameters,
                 const OptimizerConfig& config = {}, double beta1 = 0.9, double beta2 = 0.999,
                 double epsilon = 1e-8)
      : Optimizer<Real, Device>(parameters, config,
                                {detail::UpdateRule::Kind::adamw, beta1, beta2, epsilon}) {}
};

}  // namespace lacuna::nn

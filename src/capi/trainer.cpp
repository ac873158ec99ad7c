#include "capi/trainer.hpp"

#include <lacuna/autodiff/backward.hpp>
#include <lacuna/io/checkpoint.hpp>
#include <lacuna/ops/losses.hpp>

#include "core/copy_bytes.hpp"
#include "core/fail.hpp"
#include "nn/module_parts.hpp"
#include "ops/conversions.hpp"
#include "ops/support.hpp"

#include <cmath>

namespace lacuna::detail {
namespace {

/// Among a checkpoint's extras: a lacuna_loss and its weight, in a row for each output.
constexpr const char* losses_entry = "lacuna_losses";

double setting_in(const nn::State& state, const std::string& entry) {
  const auto found = state.find(entry);
  if (found == state.end() || found->second.size() != 1) {
    fail("Optimizer", "the file does not have the setting '", entry, "'");
  }
  return found->second.values<double>().front();
}

bool has_entries(const nn::State& state, const std::string& prefix) {
  const auto first = state.lower_bound(prefix);
  return first != state.end() && first->first.rfind(prefix, 0) == 0;
}

bool is_adamw(const nn::State& state) { return has_entries(state, "second_moment."); }

/// Whether a state has the moments that a rule needs, and no others.
bool suits(const nn::State& state, const UpdateRule& rule) {
  if (rule.kind == UpdateRule::Kind::adamw) return is_adamw(state);
  return !state.empty() && !is_adamw(state) &&
         has_entries(state, "velocity.") == (rule.first_decay != 0);
}

bool is_loss(double kind, double weight) {
  return (kind == int{LACUNA_MEAN_SQUARED_ERROR} || kind == int{LACUNA_MEAN_ABSOLUTE_ERROR} ||
          kind == int{LACUNA_CROSS_ENTROPY}) &&
         weight >= 0 && std::isfinite(weight);
}

template <class Real>
struct AnyOptimizer : nn::Optimizer<Real> {
  AnyOptimizer(const std::vector<nn::Parameter<Real>>& parameters,
               const nn::OptimizerConfig& config, const UpdateRule& rule)
      : nn::Optimizer<Real>(parameters, config, rule) {}
};

/// What a forward pass in training changes: running statistics, and counters such as a dropout's.
template <class Real>
class BufferBackup {
  using Parts = typename ModuleAccess::Types<Real, DefaultDevice>::Parts;

 public:
  BufferBackup(const Exec<DefaultDevice>& exec, const nn::ModuleTree<Real>& module)
      : buffers_(module.buffers()) {
    std::int64_t count = 0;
    for (const auto& buffer : buffers_) count += buffer.value.features().size();
    values_ = allocate_buffer<Real, DefaultDevice>(exec, "train_step", count);
    copy(exec, false);
    for (const auto& entry : Parts::all_counters(module)) {
      counters_.emplace_back(&entry.second->value, entry.second->value);
    }
  }

  void restore(const Exec<DefaultDevice>& exec) const {
    copy(exec, true);
    for (const auto& buffer : buffers_) mark_overwritten(buffer.value);
    for (const auto& [place, value] : counters_) *place = value;
  }

 private:
  void copy(const Exec<DefaultDevice>& exec, bool is_back) const {
    std::vector<ByteCopy> regions;
    Real* saved = values_.data;
    for (const auto& buffer : buffers_) {
      const Matrix<Real>& live = buffer.value.features();
      const auto bytes = static_cast<std::int64_t>(live.size() * sizeof(Real));
      regions.push_back({is_back ? saved : live.data(), is_back ? live.data() : saved, bytes});
      saved += live.size();
    }
    copy_bytes<DefaultDevice>(exec, regions.data(), regions.size());
  }

  std::vector<nn::Parameter<Real>> buffers_;
  Buffer<Real> values_;
  std::vector<std::pair<std::int64_t*, std::int64_t>> counters_;
};

/// Arrays and losses are in the type of the parameters, whatever the features are.
template <class Real>
class TrainerOf final : public Trainer {
  using Variables = std::vector<Variable<Real>>;

 public:
  template <class T>
  TrainerOf(const Exec<DefaultDevice>& exec, std::unique_ptr<nn::Module<T>> module,
            const Checkpoint& checkpoint, int outputs)
      : forward_([typed = module.get()](const Exec<DefaultDevice>& on, const Variables& inputs) {
          std::vector<Variable<T>> narrow;
          narrow.reserve(inputs.size());
          for (const auto& x : inputs) narrow.push_back(as_scalar<T>(on, x));
          Variables results;
          for (const auto& y : (*typed)(on, narrow)) results.push_back(as_scalar<Real>(on, y));
          return results;
        }),
        module_(std::move(module)) {
    // One that was saved in training mode keeps the layers that it had in evaluation.
    if (!module_->is_training()) module_->train();
    training_modes_ = module_->settings();
    restore_losses(checkpoint, outputs);
    restore_optimizer(exec, checkpoint.optimizer);
  }

  void use_optimizer(const Exec<DefaultDevice>& exec, const nn::OptimizerConfig& config,
                     const UpdateRule& rule) override {
    const nn::State state = optimizer_ ? optimizer_->state(exec) : unused_state_;
    auto made = std::make_unique<AnyOptimizer<Real>>(parameters_for(state), config, rule);
    if (suits(state, rule)) made->load_state(exec, state, nn::SavedSettings::ignore);
    optimizer_ = std::move(made);
    unused_state_.clear();
  }

  void set_learning_rate(const char* operation, double rate) override {
    optimizer(operation).set_learning_rate(rate);
  }

  void set_loss(const char* operation, int output, int loss, double weight) override {
    if (!is_loss(loss, weight)) {
      fail(operation, "got loss ", loss, " with weight ", weight,
           ", expected a lacuna_loss and a finite weight of at least 0");
    }
    losses_[output] = {loss, weight};
  }

  double train_step(const char* operation, const Exec<DefaultDevice>& exec,
                    const std::vector<ArrayOnSet>& inputs, const ArrayRefs& targets) override {
    nn::Optimizer<Real>& chosen = optimizer(operation);
    set_mode(true);
    ++version_;
    const auto loss_of = [&](std::size_t i, const Variable<Real>& y, const ArrayRef& array) {
      const auto [kind, weight] = losses_[i];
      check_size(operation, "target", i, array, y.coords().rows(exec),
                 kind == LACUNA_CROSS_ENTROPY ? 1 : y.channels());
      const Variable<Real> target = constant(exec, {y.coords(), array});
      const Variable<Real> loss = kind == LACUNA_MEAN_SQUARED_ERROR ? mse_loss(exec, y, target)
                                  : kind == LACUNA_MEAN_ABSOLUTE_ERROR
                                      ? l1_loss(exec, y, target)
                                      : cross_entropy(exec, y, target);
      return weight == 1 ? loss : scale(exec, loss, weight);
    };
    const Variables xs = variables(exec, inputs, ArrayRefs(inputs.size()));
    const BufferBackup<Real> backup(exec, *module_);
    try {
      const Variable<Real> loss = sum_over_outputs(operation, "target", exec, xs, targets, loss_of);
      check_step(operation, chosen.minimize(exec, loss));
      return item(exec, loss);
    } catch (...) {
      backup.restore(exec);
      throw;
    }
  }

  void pull_back(const char* operation, const Exec<DefaultDevice>& exec,
                 const std::vector<ArrayOnSet>& inputs, const ArrayRefs& upstream,
                 const ArrayRefs& results, bool reaches_parameters) override {
    if (reaches_parameters) static_cast<void>(optimizer(operation));
    const Variables xs = variables(exec, inputs, results);
    Variables leaves;
    std::vector<ArrayRef> places;
    for (std::size_t i = 0; i < xs.size(); ++i) {
      const auto& place = results[i];
      if (!place) continue;
      check_size(operation, "gradient", i, *place, inputs[i].array.rows, xs[i].channels());
      leaves.push_back(xs[i]);
      places.push_back(*place);
    }
    if (leaves.empty() && !reaches_parameters) {
      fail(operation, "all gradients are left out, expected an array for at least one");
    }
    set_mode(false);
    const auto product_of = [&](std::size_t i, const Variable<Real>& y, const ArrayRef& array) {
      check_size(operation, "upstream gradient", i, array, y.coords().rows(exec), y.channels());
      return dot(exec, y, constant(exec, {y.coords(), array}));
    };
    const Variable<Real> sum =
        sum_over_outputs(operation, "upstream gradient", exec, xs, upstream, product_of);
    Variables found;
    if (reaches_parameters) {
      backward(exec, sum);
      for (const auto& leaf : leaves) {
        const auto gradient = leaf.gradient();
        found.emplace_back(
            exec, gradient ? *gradient
                           : zero_tensor<Real>(exec, operation, leaf.coords(), leaf.channels()));
      }
    } else {
      found = gradients(exec, sum, leaves);
    }
    for (std::size_t i = 0; i < places.size(); ++i) {
      const ArrayRef& to = places[i];
      copy_array(exec, {found[i].features().data(), scalar_type_of<Real>, to.rows, to.channels},
                 to);
    }
  }

  void step(const char* operation, const Exec<DefaultDevice>& exec) override {
    nn::Optimizer<Real>& chosen = optimizer(operation);
    const auto parameters = chosen.parameters();
    const auto has_gradient = [](const nn::Parameter<Real>& p) {
      return p.value.gradient().has_value();
    };
    if (std::none_of(parameters.begin(), parameters.end(), has_gradient)) {
      fail(operation, "no parameter has a gradient; call lacuna_backward first");
    }
    ++version_;
    check_step(operation, chosen.step(exec));
  }

  [[nodiscard]] std::int64_t steps() const override {
    return optimizer_ ? optimizer_->steps() : saved_steps(unused_state_);
  }
  [[nodiscard]] std::int64_t version() const override { return version_; }
  [[nodiscard]] nn::State weights(const Exec<DefaultDevice>& exec) const override {
    return module_->state(exec);
  }

  void store(const Exec<DefaultDevice>& exec, Checkpoint& checkpoint) const override {
    checkpoint.model = weights(exec);
    checkpoint.settings = training_modes_;
    checkpoint.optimizer = optimizer_ ? optimizer_->state(exec) : unused_state_;
    std::vector<double> table;
    for (const Loss& loss : losses_) table.insert(table.end(), {1.0 * loss.kind, loss.weight});
    checkpoint.extras[losses_entry] = {table, {static_cast<std::int64_t>(losses_.size()), 2}};
  }

 private:
  struct Loss {
    int kind = LACUNA_MEAN_SQUARED_ERROR;
    double weight = 1;
  };

  void restore_losses(const Checkpoint& checkpoint, int outputs) {
    losses_.resize(outputs);
    const auto saved = checkpoint.extras.find(losses_entry);
    if (saved == checkpoint.extras.end()) return;
    const std::vector<double> table = saved->second.values<double>();
    for (std::size_t i = 0; i < losses_.size(); ++i) {
      if (table.size() != 2 * losses_.size() || !is_loss(table[2 * i], table[2 * i + 1])) {
        fail<FileError>("load_model", checkpoint.source, " has an entry /extras/", losses_entry,
                        " that is not a loss and a weight for each of ", outputs, " outputs");
      }
      losses_[i] = {static_cast<int>(table[2 * i]), table[2 * i + 1]};
    }
  }

  /// With the factors on their rates that a C++ program gave them.
  [[nodiscard]] std::vector<nn::Parameter<Real>> parameters_for(const nn::State& state) const {
    std::vector<nn::Parameter<Real>> all = module_->parameters();
    for (nn::Parameter<Real>& parameter : all) {
      const auto entry = state.find("factors." + parameter.name);
      if (entry == state.end() || entry->second.size() != 2) continue;
      const std::vector<double> factors = entry->second.template values<double>();
      parameter.rate_factor = factors[0];
      parameter.decay_factor = factors[1];
    }
    return all;
  }

  /// One that C cannot express, as with a schedule, waits for use_optimizer() to take its moments.
  void restore_optimizer(const Exec<DefaultDevice>& exec, const nn::State& state) {
    if (state.empty()) return;
    try {
      const auto setting = [&](const std::string& name) {
        return setting_in(state, "config." + name);
      };
      nn::OptimizerConfig config{setting("learning_rate"), setting("weight_decay")};
      config.max_gradient_norm = setting("max_gradient_norm");
      config.loss_scale = setting("loss_scale");
      config.scale_growth_steps =
          static_cast<std::int64_t>(std::fmin(std::abs(setting("scale_growth_steps")), 0x1p62));
      using Kind = UpdateRule::Kind;
      const Kind sgd = setting("is_nesterov") != 0 ? Kind::nesterov : Kind::sgd;
      const UpdateRule rule{is_adamw(state) ? Kind::adamw : sgd, setting("momentum_or_beta1"),
                            setting("beta2"), setting("epsilon")};
      auto made = std::make_unique<AnyOptimizer<Real>>(parameters_for(state), config, rule);
      made->load_state(exec, state);
      optimizer_ = std::move(made);
    } catch (const InvalidArgument& error) {
      unused_state_ = state;
      const std::string cause = error.what();
      why_unused_ = cause.substr(0, cause.find(';'));  // the way out that follows is for C++
    }
  }

  nn::Optimizer<Real>& optimizer(const char* operation) {
    if (optimizer_) return *optimizer_;
    fail(operation,
         unused_state_.empty()
             ? "the model has no optimiser"
             : "the checkpoint's optimiser cannot go on as it was (" + why_unused_ + ")",
         "; call lacuna_use_adamw or lacuna_use_sgd first");
  }

  void set_mode(bool is_training) {
    if (is_training == module_->is_training()) return;
    is_training ? module_->load_settings(training_modes_, true) : module_->eval();
  }

  static void check_step(const char* operation, const nn::StepReport& report) {
    if (!report.was_skipped) return;
    fail(operation, "a gradient is not finite, so no parameter was changed; look for infinities ",
         "and NaNs in the arrays, or lower the learning rate");
  }

  /// The tape is gone when the call returns, so it needs no copy of the caller's array.
  static Variable<Real> constant(const Exec<DefaultDevice>& exec, const ArrayOnSet& x) {
    return {exec, as_tensor<Real>(exec, x), Memory::share};
  }

  static Variables variables(const Exec<DefaultDevice>& exec, const std::vector<ArrayOnSet>& inputs,
                             const ArrayRefs& wanted) {
    Variables all;
    all.reserve(inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      all.push_back(
          wanted[i] ? Variable<Real>::leaf(exec, as_tensor<Real>(exec, inputs[i]), Memory::share)
                    : constant(exec, inputs[i]));
    }
    return all;
  }

  /// Runs the network, and adds up `term(index, output, array)` over the outputs that have arrays.
  template <class Term>
  Variable<Real> sum_over_outputs(const char* operation, const char* what,
                                  const Exec<DefaultDevice>& exec, const Variables& inputs,
                                  const ArrayRefs& arrays, const Term& term) {
    const Variables outputs = forward_(exec, inputs);
    std::optional<Variable<Real>> sum;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const auto& array = arrays[i];
      if (!array) continue;
      const Variable<Real> own = term(i, outputs[i], *array);
      sum = sum ? combine(exec, *sum, own, Binary::add) : own;
    }
    if (!sum) fail(operation, "all ", what, "s are left out, expected at least one");
    return *sum;
  }

  std::function<Variables(const Exec<DefaultDevice>&, const Variables&)> forward_;
  std::unique_ptr<nn::ModuleTree<Real>> module_;
  nn::State training_modes_;
  std::vector<Loss> losses_;
  std::unique_ptr<AnyOptimizer<Real>> optimizer_;
  nn::State unused_state_;  ///< of a saved optimiser that could not be restored
  std::string why_unused_;
  std::int64_t version_ = 0;
};

}  // namespace

std::unique_ptr<Trainer> make_trainer(const Exec<DefaultDevice>& exec, const Checkpoint& checkpoint,
                                      ScalarType scalar, int outputs) {
  return with_scalar(scalar, [&](auto zero) -> std::unique_ptr<Trainer> {
    using T = decltype(zero);
    return std::make_unique<TrainerOf<Accumulator<T>>>(exec, rebuild<T>(exec, checkpoint),
                                                       checkpoint, outputs);
  });
}

std::int64_t saved_steps(const nn::State& optimizer) {
  const auto entry = optimizer.find("step");
  if (entry == optimizer.end() || entry->second.size() != 1) return 0;
  return entry->second.values<std::int64_t>().front();
}

}  // namespace lacuna::detail

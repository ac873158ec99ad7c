#include <lacuna/autodiff/backward.hpp>
#include <lacuna/autodiff/operations.hpp>
#include <lacuna/nn/optimizers.hpp>

#include "autodiff/node.hpp"
#include "core/execution.hpp"
#include "core/instantiate.hpp"
#include "nn/arrays.hpp"
#include "nn/state_checks.hpp"
#include "nn/update.hpp"

#include <cmath>
#include <set>

namespace lacuna::nn {
namespace {

using namespace lacuna::detail;

constexpr const char* name = "Optimizer";
constexpr double least_loss_scale = 0x1p-24;
constexpr double most_loss_scale = 0x1p32;

void check_setting(const char* setting, double value, double below = HUGE_VAL) {
  if (!(value >= 0 && value < below)) {
    fail(name, "got ", setting, " ", value, ", expected at least 0 and less than ", below);
  }
}

std::vector<std::string> moment_names(const UpdateRule& rule) {
  if (rule.kind == UpdateRule::Kind::adamw) return {"first_moment.", "second_moment."};
  if (rule.first_decay != 0) return {"velocity."};
  return {};
}

}  // namespace

template <class Real, class Device>
Optimizer<Real, Device>::Optimizer(const std::vector<Parameter<Real, Device>>& parameters,
                                   const OptimizerConfig& config, const UpdateRule& rule)
    : config_(config), rule_(rule), loss_scale_(config.loss_scale > 0 ? config.loss_scale : 1) {
  set_learning_rate(config.learning_rate);
  check_setting("weight decay", config.weight_decay);
  check_setting("a largest gradient norm of", config.max_gradient_norm);
  check_setting("loss scale", config.loss_scale);
  check_setting("momentum or beta", rule.first_decay, 1);
  check_setting("beta", rule.second_decay, 1);
  check_setting("epsilon", rule.epsilon);

  const Exec<Device> exec;
  std::set<std::string> names;
  std::set<const Real*> places;
  for (const auto& parameter : parameters) {
    const auto& value = parameter.value;
    if (!names.insert(parameter.name).second || !places.insert(value.features().data()).second) {
      fail(name, "got the parameter '", parameter.name,
           "' twice, expected distinct names and values");
    }
    if (Array(ElementType::float16, parameter.shape).size() != value.features().size()) {
      fail(name, "the shape ", to_string(parameter.shape), " does not fit '", parameter.name, "'");
    }
    if (value.coords().communicator().is_distributed()) {
      fail(name, "'", parameter.name,
           "' is distributed, expected a parameter that every rank has whole");
    }
    check_setting("a rate factor of", parameter.rate_factor);
    check_setting("a decay factor of", parameter.decay_factor);
    Slot slot{parameter, {}, 0};
    while (slot.moments.size() < moment_names(rule).size()) {
      slot.moments.push_back(zero_tensor<Real>(exec, name, value.coords(), value.channels()));
    }
    slots_.push_back(slot);
  }
  wait_for(exec);
}

template <class Real, class Device>
void Optimizer<Real, Device>::set_learning_rate(double rate) {
  check_setting("learning rate", rate);
  config_.learning_rate = rate;
}

template <class Real, class Device>
void Optimizer<Real, Device>::backward(const Exec<Device>& exec,
                                       const Variable<Real, Device>& loss) {
  lacuna::backward(exec, loss_scale_ == 1 ? loss : scale(exec, loss, loss_scale_));
  has_scaled_gradients_ = true;
}

template <class Real, class Device>
StepReport Optimizer<Real, Device>::step(const Exec<Device>& exec) {
  StepReport report;
  report.learning_rate = config_.learning_rate * (config_.schedule ? config_.schedule(steps_) : 1);
  check_setting("a scheduled learning rate of", report.learning_rate);

  std::vector<UpdateTarget<Real>> targets;
  for (const Slot& slot : slots_) {
    const auto gradient = slot.parameter.value.gradient();
    if (!gradient) continue;
    const auto moment = [&](std::size_t i) {
      return i < slot.moments.size() ? slot.moments[i].features().data() : nullptr;
    };
    const auto correction = [&](double decay) {
      return static_cast<Real>(1 / (1 - std::pow(decay, slot.updates + 1)));
    };
    targets.push_back(
        {slot.parameter.value.features().data(), gradient->features().data(), moment(0), moment(1),
         std::int64_t{gradient->rows(exec)} * gradient->channels(), correction(rule_.first_decay),
         correction(rule_.second_decay), static_cast<Real>(slot.parameter.rate_factor),
         static_cast<Real>(slot.parameter.decay_factor)});
  }
  if (config_.loss_scale > 0 && !has_scaled_gradients_ && !targets.empty()) {
    fail(name,
         "got gradients without the loss scale, expected them from this optimiser's backward()");
  }
  const auto table = make_update_table<Real, Device>(exec, targets);
  report.gradient_norm = gradient_norm<Real, Device>(exec, table) / loss_scale_;
  report.was_skipped = !std::isfinite(report.gradient_norm);
  if (!report.was_skipped) {
    const double limit = config_.max_gradient_norm;
    const double clip =
        limit > 0 && report.gradient_norm > limit ? limit / report.gradient_norm : 1;
    apply_update<Real, Device>(exec, table, rule_,
                               {report.learning_rate, config_.weight_decay, clip / loss_scale_});
  }
  for (Slot& slot : slots_) {
    if (!report.was_skipped && slot.parameter.value.gradient()) {
      ++slot.updates;
      mark_overwritten(slot.parameter.value);
    }
    slot.parameter.value.clear_gradient();
  }
  ++steps_;
  has_scaled_gradients_ = false;
  adapt_loss_scale(report.was_skipped);
  return report;
}

template <class Real, class Device>
void Optimizer<Real, Device>::adapt_loss_scale(bool has_overflowed) {
  if (config_.loss_scale == 0) return;
  if (!has_overflowed && ++clean_steps_ < config_.scale_growth_steps) return;
  loss_scale_ =
      std::clamp(loss_scale_ * (has_overflowed ? 0.5 : 2), least_loss_scale, most_loss_scale);
  clean_steps_ = 0;
}

template <class Real, class Device>
State Optimizer<Real, Device>::state(const Exec<Device>& exec) const {
  State state = {{"step", single(steps_)},
                 {"loss_scale", single(loss_scale_)},
                 {"steps_at_this_scale", single(clean_steps_)}};
  const auto prefixes = moment_names(rule_);
  for (const auto& [parameter, moments, updates] : slots_) {
    state["updates." + parameter.name] = single(updates);
    for (std::size_t i = 0; i < moments.size(); ++i) {
      state[prefixes[i] + parameter.name] = to_array(exec, moments[i], parameter.shape);
    }
  }
  return state;
}

template <class Real, class Device>
void Optimizer<Real, Device>::check_state(const State& state) const {
  constexpr const char* operation = "Optimizer::load_state";
  StateForm form = {{"step", {{}, true}}, {"loss_scale", {}}, {"steps_at_this_scale", {{}, true}}};
  for (const Slot& slot : slots_) {
    form["updates." + slot.parameter.name] = {{}, true};
    for (const auto& prefix : moment_names(rule_))
      form[prefix + slot.parameter.name] = {slot.parameter.shape};
  }
  check_form(operation, state, form);
  for (const auto& [entry, expected] : form) {
    if (!expected.is_integer && entry != "loss_scale") continue;
    const double value = state.at(entry).template values<double>().front();
    if (!(value >= (expected.is_integer ? 0 : least_loss_scale) && value < 0x1p62)) {
      fail(operation, "entry '", entry, "' is ", value, ", which is out of range");
    }
  }
}

template <class Real, class Device>
void Optimizer<Real, Device>::load_state(const Exec<Device>& exec, const State& state) {
  check_state(state);
  const auto count = [&](const std::string& entry) {
    return state.at(entry).values<std::int64_t>().front();
  };
  steps_ = count("step");
  clean_steps_ = count("steps_at_this_scale");
  if (config_.loss_scale > 0) loss_scale_ = state.at("loss_scale").values<double>().front();
  const auto prefixes = moment_names(rule_);
  for (Slot& slot : slots_) {
    slot.updates = count("updates." + slot.parameter.name);
    for (std::size_t i = 0; i < slot.moments.size(); ++i) {
      overwrite(exec, slot.moments[i],
                state.at(prefixes[i] + slot.parameter.name).template values<Real>());
    }
  }
}

#define INSTANTIATE(Real, Device) template class Optimizer<Real, Device>;
LACUNA_EACH_REAL_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna::nn

// Saving and restoring an optimiser.

#include <lacuna/nn/optimizers.hpp>

#include "autodiff/node.hpp"
#include "core/instantiate.hpp"
#include "nn/arrays.hpp"
#include "nn/schedule_settings.hpp"
#include "nn/state_checks.hpp"
#include "nn/update.hpp"

#include <algorithm>
#include <cmath>

namespace lacuna::nn {
namespace {

using namespace lacuna::detail;

constexpr const char* operation = "Optimizer::load_state";
constexpr const char* rate_entry = "learning_rate";
constexpr const char* schedule_entry = "config.schedule";

double number_at(const State& state, const std::string& entry) {
  return state.at(entry).values<double>().front();
}

/// A schedule of the user's may round differently on another machine.
bool are_close(const std::vector<double>& a, const std::vector<double>& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](double x, double y) { return std::abs(x - y) <= 1e-12 * std::abs(x); });
}

/// `own` is from Optimizer::settings().
void compare_settings(const State& saved, State own) {
  // A program may also build its optimiser with the rate that the run had reached.
  if (own.at("config.learning_rate") == saved.at(rate_entry)) own.erase("config.learning_rate");
  for (const auto& entry : saved) {
    if (entry.first.rfind("factors.", 0) == 0) own.emplace(entry.first, std::vector{1.0, 1.0});
  }
  for (const auto& [name, array] : own) {
    const auto values = array.values<double>();
    const auto theirs = saved.count(name) != 0 ? saved.at(name).values<double>()
                                               : std::vector<double>(values.size(), 1);
    if (theirs != values) refuse_setting(operation, "the optimiser", name, theirs, values);
  }
}

}  // namespace

template <class Real, class Device>
State Optimizer<Real, Device>::settings() const {
  const auto number = [](auto value) { return single(static_cast<double>(value)); };
  State all = {{"config.learning_rate", number(config_.learning_rate)},
               {"config.weight_decay", number(config_.weight_decay)},
               {"config.max_gradient_norm", number(config_.max_gradient_norm)},
               {"config.loss_scale", number(config_.loss_scale)},
               {"config.scale_growth_steps", number(config_.scale_growth_steps)},
               {"config.is_nesterov", number(rule_.kind == UpdateRule::Kind::nesterov)},
               {"config.momentum_or_beta1", number(rule_.first_decay)},
               {"config.beta2", number(rule_.second_decay)},
               {"config.epsilon", number(rule_.epsilon)}};
  for (const Slot& slot : slots_) {
    const std::vector factors{slot.parameter.rate_factor, slot.parameter.decay_factor};
    if (factors != std::vector{1.0, 1.0}) all["factors." + slot.parameter.name] = Array(factors);
  }
  return all;
}

template <class Real, class Device>
State Optimizer<Real, Device>::state(const Exec<Device>& exec) const {
  State state = settings();
  state.insert({{"step", single(steps_)},
                {rate_entry, single(learning_rate_)},
                {schedule_entry, Array(schedule_settings(config_.schedule, steps_))},
                {"loss_scale", single(loss_scale_)},
                {"steps_at_this_scale", single(clean_steps_)}});
  const auto prefixes = moment_names(rule_);
  for (const auto& [parameter, moments, updates] : slots_) {
    state["updates." + parameter.name] = single(updates);
    if (parameter.value.coords().communicator().is_distributed()) state[own_rows_entry] = single(1);
    for (std::size_t i = 0; i < moments.size(); ++i) {
      state[prefixes[i] + parameter.name] = to_array(exec, moments[i], parameter.shape);
    }
    if (const auto gradient = parameter.value.gradient()) {
      check_loss_scale(parameter, loss_scale_);
      state["gradient." + parameter.name] = to_array(exec, *gradient, parameter.shape);
    }
  }
  return state;
}

template <class Real, class Device>
void Optimizer<Real, Device>::check_state(const State& state, SavedSettings saved) const {
  StateForm form = {{"step", {{}, true}}, {"loss_scale", {}}, {"steps_at_this_scale", {{}, true}}};
  const auto allow = [&](const std::string& entry, const Shape& shape) {
    if (state.count(entry) != 0) form[entry] = {shape};
  };
  for (const Slot& slot : slots_) {
    const auto& parameter = slot.parameter;
    form["updates." + parameter.name] = {{}, true};
    for (const auto& prefix : moment_names(rule_))
      form[prefix + parameter.name] = {parameter.shape};
    allow("gradient." + parameter.name, parameter.shape);
    allow("factors." + parameter.name, {2});
  }
  allow(own_rows_entry, {});
  const bool has_settings = state.count(rate_entry) != 0;
  if (has_settings) {
    form[rate_entry] = {};
    form[schedule_entry] = {entry_of(operation, state, schedule_entry).shape()};
    for (const auto& entry : settings()) {
      if (entry.second.shape().empty()) form[entry.first] = {};
    }
  }
  check_form(operation, state, form);
  for (const auto& [entry, expected] : form) {
    if (!expected.is_integer && entry != "loss_scale" && entry != rate_entry) continue;
    const double value = number_at(state, entry);
    if (!(value >= (entry == "loss_scale" ? least_loss_scale : 0) && value < 0x1p62)) {
      fail(operation, "entry '", entry, "' is ", value, ", which is out of range");
    }
  }
  if (!has_settings || saved == SavedSettings::ignore) return;
  compare_settings(state, settings());
  const auto steps = static_cast<std::int64_t>(number_at(state, "step"));
  if (!are_close(state.at(schedule_entry).values<double>(),
                 schedule_settings(config_.schedule, steps))) {
    fail(operation, "the optimiser was saved with another schedule", way_past_settings);
  }
}

template <class Real, class Device>
void Optimizer<Real, Device>::load_state(const Exec<Device>& exec, const State& state,
                                         SavedSettings saved) {
  check_state(state, saved);
  const auto count = [&](const std::string& entry) {
    return state.at(entry).values<std::int64_t>().front();
  };
  steps_ = count("step");
  clean_steps_ = count("steps_at_this_scale");
  if (config_.loss_scale > 0) loss_scale_ = number_at(state, "loss_scale");
  if (saved == SavedSettings::apply && state.count(rate_entry) != 0)
    learning_rate_ = number_at(state, rate_entry);
  const auto prefixes = moment_names(rule_);
  for (Slot& slot : slots_) {
    const std::string& name = slot.parameter.name;
    slot.updates = count("updates." + name);
    for (std::size_t i = 0; i < slot.moments.size(); ++i)
      overwrite(exec, slot.moments[i], state.at(prefixes[i] + name).template values<Real>());

    const Variable<Real, Device>& value = slot.parameter.value;
    value.clear_gradient();
    const auto& node = TapeAccess::node(value);
    if (!node || state.count("gradient." + name) == 0) continue;
    const auto gradient = new_tensor<Real>(exec, operation, value.coords(), value.channels());
    overwrite(exec, gradient, state.at("gradient." + name).template values<Real>());
    node->gradient = Variable<Real, Device>(exec, gradient);
    node->gradient_scale = number_at(state, "loss_scale");
    node->gradient_ranks = {};
  }
}

#define INSTANTIATE(Real, Device)                                                        \
  template State Optimizer<Real, Device>::settings() const;                              \
  template State Optimizer<Real, Device>::state(const Exec<Device>&) const;              \
  template void Optimizer<Real, Device>::check_state(const State&, SavedSettings) const; \
  template void Optimizer<Real, Device>::load_state(const Exec<Device>&, const State&,   \
                                                    SavedSettings);
LACUNA_EACH_REAL_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna::nn

#include <lacuna/autodiff/backward.hpp>
#include <lacuna/nn/optimizers.hpp>
#include <lacuna/ops/elementwise.hpp>
#include <lacuna/ops/sums.hpp>

#include "autodiff/loss_scale.hpp"
#include "autodiff/node.hpp"
#include "core/execution.hpp"
#include "core/instantiate.hpp"
#include "distributed/collectives.hpp"
#include "nn/equal_ranks.hpp"
#include "nn/state_checks.hpp"
#include "nn/update.hpp"
#include "ops/support.hpp"

#include <cmath>
#include <set>

namespace lacuna::nn {
namespace {

using namespace lacuna::detail;

constexpr const char* name = "Optimizer";

void check_setting(const char* setting, double value, double below = HUGE_VAL) {
  if (!(value >= 0 && value < below)) {
    fail(name, "got ", setting, " ", value, ", expected at least 0 and less than ", below);
  }
}

/// It has a row for each cell of a grid, so no rank has all of it.
template <class Real, class Device>
bool is_distributed(const Parameter<Real, Device>& parameter) {
  return parameter.value.coords().communicator().is_distributed();
}

/// Of the gradients of parameters on a grid, for reproducible sums.
template <class Real, class Device>
double sum_squares(const Exec<Device>& exec,
                   const std::vector<SparseTensor<Real, Device>>& gradients) {
  double squares = 0;
  for (const auto& gradient : gradients) {
    const auto wide = convert<double>(exec, gradient);
    squares += item(exec, dot(exec, wide, wide));
  }
  return squares;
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
    if (is_distributed(parameter) && is_list(value.coords())) {
      fail(name, "'", parameter.name, "' is on a distributed list, expected a grid");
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
std::vector<Parameter<Real, Device>> Optimizer<Real, Device>::parameters() const {
  std::vector<Parameter<Real, Device>> all;
  all.reserve(slots_.size());
  for (const Slot& slot : slots_) all.push_back(slot.parameter);
  return all;
}

template <class Real, class Device>
void Optimizer<Real, Device>::set_learning_rate(double rate) {
  check_setting("learning rate", rate);
  learning_rate_ = rate;
}

template <class Real, class Device>
void Optimizer<Real, Device>::backward(const Exec<Device>& exec,
                                       const Variable<Real, Device>& loss) {
  if (config_.loss_scale == 0) return lacuna::backward(exec, loss);
  backward_with_scale(exec, loss, loss_scale_);
}

template <class Real, class Device>
StepReport Optimizer<Real, Device>::minimize(const Exec<Device>& exec,
                                             const Variable<Real, Device>& loss) {
  if (config_.loss_scale != 0) {
    backward(exec, loss);
    return step(exec);
  }
  std::vector<Variable<Real, Device>> leaves;
  leaves.reserve(slots_.size());
  for (const Slot& slot : slots_) leaves.push_back(slot.parameter.value);
  StepReport report;
  backward_and_use(exec, loss, leaves, [&](double scale, bool is_last) {
    try {
      const auto made = step(exec, scale, !is_last);
      report = made.value_or(report);
      return made.has_value();
    } catch (...) {
      if (scale != 1) clear_gradients();  // the loss still has its record
      throw;
    }
  });
  return report;
}

template <class Real, class Device>
void Optimizer<Real, Device>::clear_gradients() const {
  for (const Slot& slot : slots_) slot.parameter.value.clear_gradient();
}

template <class Real, class Device>
StepReport Optimizer<Real, Device>::step(const Exec<Device>& exec) {
  return step(exec, loss_scale_, false).value_or(StepReport());
}

template <class Real, class Device>
std::optional<StepReport> Optimizer<Real, Device>::step(const Exec<Device>& exec, double scale,
                                                        bool may_refuse) {
  Communicator ranks;
  for (const Slot& slot : slots_) {
    const auto& node = TapeAccess::node(slot.parameter.value);
    if (node && node->gradient && node->gradient_ranks.is_distributed())
      ranks = node->gradient_ranks;
    if (is_distributed(slot.parameter)) ranks = slot.parameter.value.coords().communicator();
  }
  return ranks.together([&] {
    const double scheduled = learning_rate_ * (config_.schedule ? config_.schedule(steps_) : 1);
    check_setting("a scheduled learning rate of", scheduled);
    if (ranks.is_distributed()) compare_ranks(exec, ranks, scheduled);
    return update(exec, scheduled, scale, may_refuse);
  });
}

template <class Real, class Device>
void Optimizer<Real, Device>::compare_ranks(const Exec<Device>& exec, const Communicator& ranks,
                                            double rate) const {
  State all = settings();
  std::vector<double> progress = {rate, loss_scale_};
  std::vector<Parameter<Real, Device>> copies;
  for (const Slot& slot : slots_) {
    if (!is_distributed(slot.parameter)) copies.push_back(slot.parameter);
    progress.push_back(slot.parameter.value.gradient() ? static_cast<double>(slot.updates) : -1);
  }
  all["progress"] = Array(progress);
  check_equal_ranks<Real, Device>(exec, ranks, name,
                                  "the optimiser's config, its learning rate or its steps so far",
                                  all, copies);
  agree(ranks, name, "their steps");  // before any of them changes a parameter
}

template <class Real, class Device>
std::optional<StepReport> Optimizer<Real, Device>::update(const Exec<Device>& exec, double rate,
                                                          double scale, bool may_refuse) {
  StepReport report;
  report.learning_rate = rate;
  std::vector<UpdateTarget<Real>> targets;
  std::vector<UpdateTarget<Real>> own_rows;
  std::vector<SparseTensor<Real, Device>> in_blocks;
  Communicator ranks;
  for (const Slot& slot : slots_) {
    const auto gradient = slot.parameter.value.gradient();
    if (!gradient) continue;
    check_loss_scale(slot.parameter, scale);
    const auto moment = [&](std::size_t i) {
      return i < slot.moments.size() ? slot.moments[i].features().data() : nullptr;
    };
    const auto correction = [&](double decay) {
      return static_cast<Real>(1 / (1 - std::pow(decay, slot.updates + 1)));
    };
    const bool has_blocks = sum_block_rows(gradient->coords().communicator()) != 0;
    if (has_blocks) in_blocks.push_back(*gradient);
    if (is_distributed(slot.parameter)) ranks = gradient->coords().communicator();
    (is_distributed(slot.parameter) || has_blocks ? own_rows : targets)
        .push_back({slot.parameter.value.features().data(), gradient->features().data(), moment(0),
                    moment(1), std::int64_t{gradient->rows(exec)} * gradient->channels(),
                    correction(rule_.first_decay), correction(rule_.second_decay),
                    static_cast<Real>(slot.parameter.rate_factor),
                    static_cast<Real>(slot.parameter.decay_factor)});
  }
  auto table = make_chunk_table<Device>(exec, name, targets);
  double norm = gradient_norm<Real, Device>(exec, table);
  if (!own_rows.empty()) {
    double squares = sum_squares(exec, in_blocks);
    if (in_blocks.empty()) {
      squares = std::pow(
          gradient_norm<Real, Device>(exec, make_chunk_table<Device>(exec, name, own_rows)), 2);
      all_reduce(ranks, name, &squares, 1, Number::float64, Combine::sum);
    }
    norm = std::sqrt(norm * norm + squares);
    targets.insert(targets.end(), own_rows.begin(), own_rows.end());
    table = make_chunk_table<Device>(exec, name, targets);
  }
  report.gradient_norm = norm / scale;
  report.was_skipped = !std::isfinite(report.gradient_norm);
  if (report.was_skipped && may_refuse) {
    clear_gradients();
    return std::nullopt;
  }
  if (!report.was_skipped) {
    const double limit = config_.max_gradient_norm;
    const double clip =
        limit > 0 && report.gradient_norm > limit ? limit / report.gradient_norm : 1;
    apply_update<Real, Device>(exec, table, rule_,
                               {report.learning_rate, config_.weight_decay, clip / scale});
  }
  for (Slot& slot : slots_) {
    if (!report.was_skipped && slot.parameter.value.gradient()) {
      ++slot.updates;
      mark_overwritten(slot.parameter.value);
    }
    slot.parameter.value.clear_gradient();
  }
  ++steps_;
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

#define INSTANTIATE(Real, Device) template class Optimizer<Real, Device>;
LACUNA_EACH_REAL_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna::nn

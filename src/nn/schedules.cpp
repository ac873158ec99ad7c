#include <lacuna/nn/schedules.hpp>

#include "core/fail.hpp"
#include "nn/schedule_settings.hpp"

#include <algorithm>
#include <cmath>

namespace lacuna::nn {
namespace {

using lacuna::detail::fail;

/// Checkpoints hold these numbers.
enum class Kind { other = -1, constant = 0, cosine = 1, halving = 2, step = 3 };

/// One of the library's own schedules, which a checkpoint can tell by its arguments.
struct KnownSchedule {
  Kind kind;
  std::vector<double> arguments;
  Schedule factor;

  double operator()(std::int64_t steps) const { return factor(steps); }
};

/// `decay` counts from the end of the warm-up.
Schedule after_warmup(std::int64_t warmup, const std::function<double(double)>& decay) {
  if (warmup < 0) fail("Schedule", "got a warm-up of ", warmup, " steps, expected at least 0");
  return [warmup, decay](std::int64_t steps) {
    if (steps < warmup) return static_cast<double>(steps + 1) / static_cast<double>(warmup);
    return decay(static_cast<double>(steps - warmup));
  };
}

}  // namespace

Schedule cosine_schedule(std::int64_t total, std::int64_t warmup, double last) {
  if (total <= warmup) {
    fail("cosine_schedule", "got ", total, " steps, expected more than the warm-up's ", warmup);
  }
  const auto decay = [length = static_cast<double>(total - warmup), last](double steps) {
    const double pi = std::acos(-1.0);
    return last + (1 - last) * (1 + std::cos(pi * std::min(steps / length, 1.0))) / 2;
  };
  return KnownSchedule{Kind::cosine,
                       {static_cast<double>(total), static_cast<double>(warmup), last},
                       after_warmup(warmup, decay)};
}

Schedule halving_schedule(double half_life, std::int64_t warmup, double least) {
  if (!(half_life > 0))
    fail("halving_schedule", "got a half-life of ", half_life, ", expected above 0");
  const auto decay = [half_life, least](double steps) {
    return std::max(std::exp2(-steps / half_life), least);
  };
  return KnownSchedule{
      Kind::halving, {half_life, static_cast<double>(warmup), least}, after_warmup(warmup, decay)};
}

Schedule step_schedule(std::int64_t period, double factor) {
  if (period < 1) fail("step_schedule", "got a period of ", period, ", expected at least 1");
  const auto decay = [period, factor](std::int64_t steps) {
    const std::int64_t periods = steps / period;
    return std::pow(factor, periods);
  };
  return KnownSchedule{Kind::step, {static_cast<double>(period), factor}, decay};
}

}  // namespace lacuna::nn

std::vector<double> lacuna::detail::schedule_settings(const nn::Schedule& schedule,
                                                      std::int64_t steps) {
  if (!schedule) return {static_cast<double>(nn::Kind::constant)};
  if (const auto* const known = schedule.target<nn::KnownSchedule>()) {
    std::vector<double> settings = known->arguments;
    settings.insert(settings.begin(), static_cast<double>(known->kind));
    return settings;
  }
  std::vector<double> settings = {static_cast<double>(nn::Kind::other)};
  for (; steps > 0; steps /= 2) settings.push_back(schedule(steps - 1));
  return settings;
}

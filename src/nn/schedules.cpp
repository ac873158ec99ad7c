#include <lacuna/nn/schedules.hpp>

#include "core/fail.hpp"

#include <algorithm>
#include <cmath>

namespace lacuna::nn {
namespace {

using lacuna::detail::fail;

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
  return after_warmup(warmup, [length = static_cast<double>(total - warmup), last](double steps) {
    const double pi = std::acos(-1.0);
    return last + (1 - last) * (1 + std::cos(pi * std::min(steps / length, 1.0))) / 2;
  });
}

Schedule halving_schedule(double half_life, std::int64_t warmup, double least) {
  if (!(half_life > 0))
    fail("halving_schedule", "got a half-life of ", half_life, ", expected above 0");
  return after_warmup(warmup, [half_life, least](double steps) {
    return std::max(std::exp2(-steps / half_life), least);
  });
}

Schedule step_schedule(std::int64_t period, double factor) {
  if (period < 1) fail("step_schedule", "got a period of ", period, ", expected at least 1");
  return [period, factor](std::int64_t steps) {
    const std::int64_t periods = steps / period;
    return std::pow(factor, periods);
  };
}

}  // namespace lacuna::nn

#include "nn/update.hpp"

#include "core/instantiate.hpp"
#include "ops/column_sums.hpp"

#include <cmath>

namespace lacuna::detail {
namespace {

constexpr const char* name = "Optimizer";

template <class Real>
struct SumSquares {
  double* sums;

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t chunk, const UpdateTarget<Real>& target,
                                         std::int64_t first, std::int64_t end) const {
    Run<double> squares = {};
    for (; first < end; first += run_length) {
      const auto count = static_cast<int>(smaller<std::int64_t>(end - first, +run_length));
      const auto gradient = load_run<double>(target.gradient + first, count);
      LACUNA_EACH_LANE(i) squares[i] += gradient[i] * gradient[i];
    }
    double sum = 0;
    LACUNA_EACH_LANE(i) sum += squares[i];
    sums[chunk] = sum;
  }
};

template <class Real>
struct Update {
  UpdateRule::Kind kind;
  Real first_decay;
  Real first_share;  ///< 1 - decay, taken before rounding
  Real second_decay;
  Real second_share;
  Real epsilon;
  Real rate;
  Real weight_decay;
  Real factor;

  KOKKOS_INLINE_FUNCTION void adamw(const UpdateTarget<Real>& target, Real gradient, Real& value,
                                    Real& first, Real& second) const {
    first = first_decay * first + first_share * gradient;
    second = second_decay * second + second_share * gradient * gradient;
    const Real size = std::sqrt(second * target.second_correction) + epsilon;
    value -= rate * target.rate_factor *
             (weight_decay * target.decay_factor * value +
              (size > 0 ? first * target.first_correction / size : 0));
  }

  KOKKOS_INLINE_FUNCTION void sgd(const UpdateTarget<Real>& target, Real gradient, Real& value,
                                  Real& velocity) const {
    gradient += weight_decay * target.decay_factor * value;
    velocity = first_decay * velocity + gradient;
    value -= rate * target.rate_factor *
             (kind == UpdateRule::Kind::nesterov ? gradient + first_decay * velocity : velocity);
  }

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t /*chunk*/, const UpdateTarget<Real>& target,
                                         std::int64_t at, std::int64_t end) const {
    for (; at < end; at += run_length) {
      const auto count = static_cast<int>(smaller<std::int64_t>(end - at, +run_length));
      const auto gradient = load_run<Real>(target.gradient + at, count);
      auto values = load_run<Real>(target.values + at, count);
      const bool has_first = target.first_moment != nullptr;
      auto first = has_first ? load_run<Real>(target.first_moment + at, count) : Run<Real>{};
      if (kind == UpdateRule::Kind::adamw) {
        auto second = load_run<Real>(target.second_moment + at, count);
        LACUNA_EACH_LANE(i) adamw(target, factor * gradient[i], values[i], first[i], second[i]);
        store_run(target.second_moment + at, count, second);
      } else {
        LACUNA_EACH_LANE(i) sgd(target, factor * gradient[i], values[i], first[i]);
      }
      if (has_first) store_run(target.first_moment + at, count, first);
      store_run(target.values + at, count, values);
    }
  }
};

}  // namespace

std::vector<std::string> moment_names(const UpdateRule& rule) {
  if (rule.kind == UpdateRule::Kind::adamw) return {"first_moment.", "second_moment."};
  if (rule.first_decay != 0) return {"velocity."};
  return {};
}

template <class Real, class Device>
double gradient_norm(const Exec<Device>& exec, const UpdateTable<Real>& table) {
  const auto chunks = static_cast<std::int32_t>(table.chunks);
  const auto sums = allocate_buffer<double, Device>(exec, name, chunks);
  for_each_index(exec, "lacuna::Optimizer::norm", chunks,
                 each_chunk(table, SumSquares<Real>{sums.data}));
  const auto total =
      sum_columns<double, Device>(exec, name, {{chunks}, chunks}, 1, sums.data, nullptr);
  return std::sqrt(download<Device>(exec, total.data, 1).front());
}

template <class Real, class Device>
void apply_update(const Exec<Device>& exec, const UpdateTable<Real>& table, const UpdateRule& rule,
                  const UpdateFactors& factors) {
  const auto real = [](double value) { return static_cast<Real>(value); };
  const Update<Real> update{rule.kind,
                            real(rule.first_decay),
                            real(1 - rule.first_decay),
                            real(rule.second_decay),
                            real(1 - rule.second_decay),
                            real(rule.epsilon),
                            real(factors.learning_rate),
                            real(factors.weight_decay),
                            real(factors.gradient)};
  for_each_index(exec, "lacuna::Optimizer::update", table.chunks, each_chunk(table, update));
}

#define INSTANTIATE(Real, Device)             \
  LACUNA_COMPILE(gradient_norm<Real, Device>) \
  LACUNA_COMPILE(apply_update<Real, Device>)
LACUNA_EACH_REAL_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail

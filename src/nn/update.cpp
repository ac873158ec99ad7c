#include "nn/update.hpp"

#include "core/fail.hpp"
#include "core/instantiate.hpp"
#include "ops/column_sums.hpp"

#include <cmath>

namespace lacuna::detail {
namespace {

constexpr const char* name = "Optimizer";

template <class Device>
constexpr std::int64_t piece_size = runs_on_host<Exec<Device>> ? 1024 : run_length;

/// Calls `body(piece, target, first, end)` for each piece of each target.
template <class Real, class Body>
struct EachPiece {
  const UpdateTarget<Real>* targets;
  std::int64_t target_count;
  std::int64_t size;
  Body body;

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t piece) const {
    std::int64_t low = 0;
    for (std::int64_t high = target_count; high - low > 1;) {
      const std::int64_t middle = (low + high) / 2;
      (targets[middle].first_piece <= piece ? low : high) = middle;
    }
    const UpdateTarget<Real> target = targets[low];
    const std::int64_t first = (piece - target.first_piece) * size;
    body(piece, target, first, smaller(first + size, target.size));
  }
};

template <class Real, class Device, class Body>
void for_each_piece(const Exec<Device>& exec, const char* label, const UpdateTable<Real>& table,
                    const Body& body) {
  for_each_index(
      exec, label, table.pieces,
      EachPiece<Real, Body>{table.targets.data, table.targets.size, piece_size<Device>, body});
}

template <class Real>
struct SumSquares {
  double* sums;

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t piece, const UpdateTarget<Real>& target,
                                         std::int64_t first, std::int64_t end) const {
    Run<double> squares = {};
    for (; first < end; first += run_length) {
      const auto count = static_cast<int>(smaller<std::int64_t>(end - first, +run_length));
      const auto gradient = load_run<double>(target.gradient + first, count);
      LACUNA_EACH_LANE(i) squares[i] += gradient[i] * gradient[i];
    }
    double sum = 0;
    LACUNA_EACH_LANE(i) sum += squares[i];
    sums[piece] = sum;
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

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t /*piece*/, const UpdateTarget<Real>& target,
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

template <class Real, class Device>
UpdateTable<Real> make_update_table(const Exec<Device>& exec,
                                    std::vector<UpdateTarget<Real>> targets) {
  std::int64_t pieces = 0;
  for (auto& target : targets) {
    target.first_piece = pieces;
    pieces += ceil_divide(target.size, piece_size<Device>);
  }
  if (!fits_int32(pieces)) fail(name, "got too many parameters, expected fewer than 2^34");
  return {upload<Device>(exec, name, targets), pieces};
}

template <class Real, class Device>
double gradient_norm(const Exec<Device>& exec, const UpdateTable<Real>& table) {
  const auto pieces = static_cast<std::int32_t>(table.pieces);
  const auto sums = allocate_buffer<double, Device>(exec, name, pieces);
  for_each_piece<Real, Device>(exec, "lacuna::Optimizer::norm", table, SumSquares<Real>{sums.data});
  const auto total =
      sum_columns<double, Device>(exec, name, {{pieces}, pieces}, 1, sums.data, nullptr);
  return std::sqrt(download<Device>(exec, total.data, 1).front());
}

template <class Real, class Device>
void apply_update(const Exec<Device>& exec, const UpdateTable<Real>& table, const UpdateRule& rule,
                  const UpdateFactors& factors) {
  const auto real = [](double value) { return static_cast<Real>(value); };
  for_each_piece<Real, Device>(
      exec, "lacuna::Optimizer::update", table,
      Update<Real>{rule.kind, real(rule.first_decay), real(1 - rule.first_decay),
                   real(rule.second_decay), real(1 - rule.second_decay), real(rule.epsilon),
                   real(factors.learning_rate), real(factors.weight_decay),
                   real(factors.gradient)});
}

#define INSTANTIATE(Real, Device)                 \
  LACUNA_COMPILE(make_update_table<Real, Device>) \
  LACUNA_COMPILE(gradient_norm<Real, Device>)     \
  LACUNA_COMPILE(apply_update<Real, Device>)
LACUNA_EACH_REAL_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail

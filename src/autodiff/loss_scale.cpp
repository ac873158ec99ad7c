#include "autodiff/loss_scale.hpp"

#include "autodiff/rules.hpp"
#include "core/chunks.hpp"
#include "core/reductions.hpp"
#include "distributed/collectives.hpp"
#include "ops/support.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace lacuna::detail {
namespace {

constexpr const char* name = "backward";

// Layers roughly keep a gradient's Euclidean norm, whether they spread it over rows or gather it.
// With a norm of 2^11 no value is near 2^16, and those of a billion rows are far above 2^-14.
constexpr int wanted_exponent = 11;
constexpr std::int64_t vanished = std::numeric_limits<std::int32_t>::min();
constexpr std::int64_t overflowed = std::numeric_limits<std::int32_t>::max();

/// For gradients whose norm had the exponent `found` under the scale 2^trial.
KOKKOS_INLINE_FUNCTION double scale_after(int trial, int found) {
  return std::ldexp(1.0, larger(-60, smaller(trial + wanted_exponent - found, 60)));
}

/// Nothing if there are no gradients.
template <class Device>
std::optional<SparseTensor<float, Device>> sum_of_squares(
    const Exec<Device>& exec, const std::vector<Variable<half, Device>>& gradients) {
  std::optional<SparseTensor<float, Device>> total;
  for (const auto& gradient : gradients) {
    const auto own = dot(exec, gradient.tensor(), gradient.tensor());
    total = total ? combine(exec, *total, own, Binary::add) : own;
  }
  return total;
}

template <class Device>
std::int64_t norm_exponent(const Exec<Device>& exec,
                           const std::vector<Variable<half, Device>>& gradients) {
  const auto total = sum_of_squares(exec, gradients);
  const double squares = total ? item(exec, *total) : 0;
  if (!std::isfinite(squares)) return overflowed;
  return squares == 0 ? vanished : std::ilogb(std::sqrt(squares));
}

template <class T>
struct ScaledArray {
  const T* scaled;
  T* plain;
  std::int64_t size;
  std::int64_t first_chunk = 0;
};

/// Returns 1 for a chunk that is not finite.
template <class T>
struct Unscale {
  using Sum = Accumulator<T>;
  Sum factor;

  KOKKOS_INLINE_FUNCTION std::int64_t operator()(std::int64_t /*chunk*/,
                                                 const ScaledArray<T>& array, std::int64_t at,
                                                 std::int64_t end) const {
    bool is_finite = true;
    for (; at < end; at += run_length) {
      const auto count = static_cast<int>(smaller<std::int64_t>(end - at, +run_length));
      auto values = load_run<Sum>(array.scaled + at, count);
      LACUNA_EACH_LANE(i) {
        is_finite = is_finite && std::isfinite(values[i]);
        values[i] *= factor;
      }
      store_run(array.plain + at, count, values);
    }
    return is_finite ? 0 : 1;
  }
};

/// For those of the gradients that have the scalar `T`. Rules may share a gradient between inputs,
/// so none is changed in place.
template <class T, class Device>
bool unscale(const Exec<Device>& exec, const std::vector<AnyVariable<Device>*>& gradients,
             double factor) {
  using Value = Variable<T, Device>;
  const auto rule = [factor](const Exec<Device>& later, const Value& upstream) {
    return scale(later, upstream, factor);
  };
  std::vector<Value> kept;  // until the kernel has read them
  std::vector<ScaledArray<T>> arrays;
  for (AnyVariable<Device>* const any : gradients) {
    Value* const gradient = std::get_if<Value>(any);
    if (gradient == nullptr) continue;
    const auto plain = new_tensor<T>(exec, name, gradient->coords(), gradient->channels());
    arrays.push_back({gradient->features().data(), plain.features().data(),
                      std::int64_t{gradient->coords().rows(exec)} * gradient->channels()});
    kept.push_back(*gradient);
    *gradient = gradient->needs_gradient() ? record_unary(exec, "scale", plain, *gradient, rule)
                                           : Value(exec, plain);
  }
  if (arrays.empty()) return true;
  const auto table = make_chunk_table<Device>(exec, name, arrays);
  return sum_over(exec, "lacuna::backward::unscale", table.chunks,
                  each_chunk(table, Unscale<T>{static_cast<Accumulator<T>>(factor)})) == 0;
}

}  // namespace

template <class Device>
double choose_loss_scale(
    const Exec<Device>& exec, const Communicator& ranks,
    const std::function<std::vector<Variable<half, Device>>(double)>& first_gradients) {
  // The first trial suits nearly every loss, and half spans more than the 2^24 between two trials.
  int trial = first_trial_exponent;
  for (int left = 3; left > 0; --left) {
    const std::int64_t found = all_reduce(
        ranks, name, norm_exponent(exec, first_gradients(std::ldexp(1.0, trial))), Combine::max);
    if (found != vanished && found != overflowed)
      return scale_after(trial, static_cast<int>(found));
    trial += found == vanished ? 24 : -24;
  }
  return 1;
}

template <class Device>
void choose_loss_scale_on_device(const Exec<Device>& exec,
                                 const std::vector<Variable<half, Device>>& first_gradients,
                                 double* loss_scale) {
  const auto total = sum_of_squares(exec, first_gradients);
  const float* const sum = total ? total->features().data() : nullptr;
  for_each_index(
      exec, "lacuna::backward::choose_scale", 1, KOKKOS_LAMBDA(std::int64_t) {
        const double squares = sum != nullptr ? *sum : 0;
        *loss_scale = squares > 0 && std::isfinite(squares)
                          ? scale_after(first_trial_exponent, std::ilogb(std::sqrt(squares)))
                          : 0;
      });
}

template <class Real, class Device>
Variable<Real, Device> scaled_seed(const Exec<Device>& exec, const CoordinateSet<Device>& coords,
                                   const double* loss_scale) {
  const auto seed = new_tensor<Real>(exec, name, coords, 1);
  Real* const value = seed.features().data();
  for_each_index(
      exec, "lacuna::backward::seed", 1,
      KOKKOS_LAMBDA(std::int64_t) { *value = static_cast<Real>(*loss_scale); });
  return {exec, seed};
}

template <class Device>
bool remove_loss_scale(const Exec<Device>& exec, const std::vector<AnyVariable<Device>*>& gradients,
                       double loss_scale) {
  const double factor = 1 / loss_scale;
  const bool are_finite[] = {unscale<double, Device>(exec, gradients, factor),
                             unscale<float, Device>(exec, gradients, factor),
                             unscale<half, Device>(exec, gradients, factor),
                             unscale<bfloat16, Device>(exec, gradients, factor)};
  return std::count(std::begin(are_finite), std::end(are_finite), false) == 0;
}

#define INSTANTIATE(Device)                           \
  LACUNA_COMPILE(choose_loss_scale<Device>)           \
  LACUNA_COMPILE(choose_loss_scale_on_device<Device>) \
  LACUNA_COMPILE(remove_loss_scale<Device>)
#define INSTANTIATE_SEED(Real, Device) LACUNA_COMPILE(scaled_seed<Real, Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)
LACUNA_EACH_REAL_AND_DEVICE(INSTANTIATE_SEED)

}  // namespace lacuna::detail

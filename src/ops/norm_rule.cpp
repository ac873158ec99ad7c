// The formula at the top of norm.cpp, in the type of sums.

#include "ops/norm_rule.hpp"

#include <lacuna/coords/row_list.hpp>
#include <lacuna/ops/algebra.hpp>
#include <lacuna/ops/math.hpp>
#include <lacuna/ops/pooling.hpp>

#include "core/instantiate.hpp"
#include "ops/channel_sums.hpp"
#include "ops/conversions.hpp"

namespace lacuna::detail {
namespace {

using Kind = Norm::Kind;

/// Over the values that share their statistics, in a shape that broadcasts to that of `x`.
template <class Sum, class Device>
Variable<Sum, Device> average(const Exec<Device>& exec, const Variable<Sum, Device>& x,
                              const Norm& norm) {
  switch (norm.kind) {
    case Kind::batch:
      return total(exec, x, Total::channel_means);
    case Kind::instance:
      return global_average_pool(exec, x);
    case Kind::group:
      return group_means(exec, global_average_pool(exec, x), norm.groups);
    case Kind::row_group:
      return group_means(exec, x, norm.groups);
    default:
      return mean_over_channels(exec, x);
  }
}

/// A fixed mean or variance, in the same shape.
template <class Sum, class Device>
Variable<Sum, Device> constant(const Exec<Device>& exec, const Matrix<Sum, Device>& values,
                               const CoordinateSet<Device>& coords, const Norm& norm) {
  const bool is_per_row =
      norm.kind == Kind::layer || norm.kind == Kind::rms || norm.kind == Kind::row_group;
  return {exec, SparseTensor<Sum, Device>(
                    is_per_row ? coords : sample_list<Device>(exec, values.extent_int(0)), values)};
}

}  // namespace

template <class T, class Device>
void record_norm_gradients(const Exec<Device>& exec, const Variable<T, Device>& upstream,
                           const Variable<T, Device>& x, const Norm& norm,
                           const NormStatistics<Accumulator<T>, Device>& statistics,
                           const std::optional<Wide<T, Device>>& weight,
                           InputGradients<Device>& gradients) {
  using Sum = Accumulator<T>;
  using Tensor = Variable<Sum, Device>;
  const bool is_fixed = statistics.are_fixed;
  const auto centred = [&](const Tensor& values) {
    return norm.kind == Kind::rms ? values : subtract(exec, values, average(exec, values, norm));
  };
  const auto fixed = [&](const Matrix<Sum, Device>& values) {
    return constant<Sum, Device>(exec, values, x.coords(), norm);
  };

  const Tensor input = as_scalar<Sum>(exec, x);
  const Tensor deviation =
      is_fixed ? subtract(exec, input, fixed(statistics.mean)) : centred(input);
  const Tensor variance = is_fixed ? fixed(statistics.variance)
                                   : average(exec, multiply(exec, deviation, deviation), norm);
  const Tensor gain = power(exec, add(exec, variance, norm.epsilon), -0.5);
  const Tensor z = multiply(exec, deviation, gain);

  Tensor g = as_scalar<Sum>(exec, upstream);
  if (gradients.wants(1)) gradients.set(1, dot(exec, g, z, Total::channel_sums));
  if (gradients.wants(2)) gradients.set(2, total(exec, g, Total::channel_sums));
  if (!gradients.wants(0)) return;
  if (weight) g = multiply(exec, g, *weight);
  if (!is_fixed) {
    const Tensor along_z = multiply(exec, z, average(exec, multiply(exec, g, z), norm));
    g = subtract(exec, centred(g), along_z);
  }
  gradients.set(0, as_scalar<T>(exec, multiply(exec, g, gain)));
}

#define INSTANTIATE(T, Device) LACUNA_COMPILE(record_norm_gradients<T, Device>)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail

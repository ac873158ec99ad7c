#include "ops/normalize_op.hpp"

#include <lacuna/coords/row_list.hpp>

#include "coords/set_access.hpp"
#include "core/allocate.hpp"
#include "graph/define.hpp"
#include "ops/norm_rule.hpp"
#include "ops/rectified_norm.hpp"
#include "ops/support.hpp"

namespace lacuna {
namespace detail {
namespace {

template <class Real, class Device>
Vector<const Real, Device> only_row(const std::optional<Variable<Real, Device>>& x) {
  if (!x) return {};
  check_single_row("normalize", x->coords());
  return Kokkos::subview(x->features(), 0, Kokkos::ALL);
}

/// For a rule to capture. It then has its own copy of the values.
template <class Real, class Device>
std::optional<Variable<Real, Device>> to_save(std::optional<Variable<Real, Device>> x) {
  if (x) TapeAccess::memory(*x) = Memory::copy;
  return x;
}

}  // namespace

Form NormalizeOp::infer(const Forms& inputs) {
  if (inputs[mean_input].kind != inputs[variance_input].kind) {
    misfit("has only one of a mean and a variance, expected both or neither");
  }
  for (const Input input : {weight_input, bias_input}) {
    const std::int64_t given = inputs[input].channels;
    const std::int64_t channels = inputs[x_input].channels;
    if (given != 0 && channels != 0 && given != channels) {
      misfit("has parameters for ", given, " channels, but its input has ", channels);
    }
  }
  return inputs[x_input];
}

template <class T, class Device>
Variable<T, Device> NormalizeOp::record(
    const Exec<Device>& exec, const Variable<T, Device>& x,
    const std::optional<Variable<Accumulator<T>, Device>>& weight,
    const std::optional<Variable<Accumulator<T>, Device>>& bias,
    const std::optional<Variable<Accumulator<T>, Device>>& mean,
    const std::optional<Variable<Accumulator<T>, Device>>& variance,
    const Hint<std::optional<NormStatistics<Accumulator<T>, Device>>>& found) const {
  using Tensor = Variable<T, Device>;
  using Statistics = NormStatistics<Accumulator<T>, Device>;
  Statistics own;
  if (!mean) own = found.held ? *found.held : norm_statistics(exec, x.tensor(), norm);
  // Fixed statistics go on changing in training, so the rule takes them from its own copies.
  const auto statistics = [own, mean, variance] {
    return mean && variance ? Statistics{mean->features(), variance->features(), true} : own;
  };
  const auto rule = [x, op = *this, statistics, weight = to_save(weight)] LACUNA_RULE(Tensor) {
    if (is_recording()) {
      return record_norm_gradients<T, Device>(later, upstream, x, op.norm, statistics(), weight,
                                              gradients);
    }
    const auto all = norm_gradients(later, upstream.tensor(), x.tensor(), op.norm, statistics(),
                                    only_row(weight));
    gradients.set(0, Tensor(later, all.input));
    gradients.set(1, Wide<T, Device>(later, all.weight));
    gradients.set(2, Wide<T, Device>(later, all.bias));
  };
  return record_new(
      exec, info.function,
      normalize(exec, x.tensor(), norm, statistics(), only_row(weight), only_row(bias)),
      {x, weight, bias}, rule, Derivatives::higher);
}

LACUNA_DEFINE_OP(NormalizeOp)

template <class T, class Device>
Variable<T, Device> record_rectified_norm(const Exec<Device>& exec, const Variable<T, Device>& x,
                                          const Norm& norm,
                                          const std::optional<Wide<T, Device>>& weight,
                                          const std::optional<Wide<T, Device>>& bias,
                                          const NormStatistics<Accumulator<T>, Device>& statistics,
                                          const std::optional<Variable<T, Device>>& residual) {
  using Tensor = Variable<T, Device>;
  using Sum = Accumulator<T>;
  using Row = Vector<const Sum, Device>;
  return together(x.coords(), [&] {
    // The norm's own launch copies the parameters for the rule.
    const auto kept = allocate_matrix<Sum, Device>(exec, "normalize", 2, x.channels());
    const auto y = rectified_norm<T, Device>(
        exec, x.tensor(), norm, statistics, only_row(weight), only_row(bias),
        residual ? residual->features().data() : nullptr, kept.data());
    std::optional<Tensor> sum;
    if (residual) sum = own_result(exec, y);
    const auto node = weight ? TapeAccess::node(*weight) : nullptr;
    const auto rule = [x, norm, statistics, kept, node, sum] LACUNA_RULE(Tensor) {
      const Row gains = Kokkos::subview(kept, 0, Kokkos::ALL);
      const Row shifts = Kokkos::subview(kept, 1, Kokkos::ALL);
      if (is_recording()) {
        const Tensor output =
            sum ? *sum
                : own_result(later, rectified_norm<T, Device>(later, x.tensor(), norm, statistics,
                                                              gains, shifts, nullptr));
        const Tensor g = times_derivative(later, upstream, output, Activation::relu(), 1);
        gradients.set(3, g);
        const Matrix<Sum, Device> first = Kokkos::subview(kept, std::pair(0, 1), Kokkos::ALL);
        auto factors =
            own_result(later, SparseTensor<Sum, Device>(row_list<Device>(later, 1), first));
        TapeAccess::node(factors) = node;
        return record_norm_gradients<T, Device>(later, g, x, norm, statistics, factors, gradients);
      }
      ResidualGradient<T> passed;
      if (sum) {
        const auto g = new_tensor<T>(later, "norm_gradients", x.coords(), x.channels());
        passed = {sum->features().data(), g.features().data()};
        gradients.set(3, Tensor(later, g));
      }
      const auto all = rectified_norm_gradients<T, Device>(later, upstream.tensor(), x.tensor(),
                                                           norm, statistics, gains, shifts, passed);
      gradients.set(0, Tensor(later, all.input));
      gradients.set(1, Wide<T, Device>(later, all.weight));
      gradients.set(2, Wide<T, Device>(later, all.bias));
    };
    return record_new(exec, "normalize", y, {x, weight, bias, residual}, rule, Derivatives::higher);
  });
}

#define INSTANTIATE_DETAIL(T, Device) LACUNA_COMPILE(record_rectified_norm<T, Device>)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE_DETAIL)

}  // namespace detail

template <class T, class Device>
Variable<T, Device> normalize(
    const Exec<Device>& exec, const Variable<T, Device>& x, const Norm& norm,
    const std::optional<Wide<T, Device>>& weight, const std::optional<Wide<T, Device>>& bias,
    const detail::NonDeduced<std::optional<NormStatistics<Accumulator<T>, Device>>>& statistics) {
  using namespace detail;
  using Real = Accumulator<T>;
  std::optional<Wide<T, Device>> mean;
  std::optional<Wide<T, Device>> variance;
  if (statistics && statistics->are_fixed) {
    const CallName call(NormalizeOp::info.function);
    together(x.coords(), [&] {
      const auto lines = row_list<Device>(exec, statistics->mean.extent(0));
      mean.emplace(exec, SparseTensor<Real, Device>(lines, statistics->mean));
      variance.emplace(exec, SparseTensor<Real, Device>(lines, statistics->variance));
    });
  }
  return apply<T, Device>(exec, NormalizeOp{norm}, x, weight, bias, mean, variance,
                          Hint<std::optional<NormStatistics<Real, Device>>>{statistics});
}

#define INSTANTIATE(T, Device)                                                  \
  template Variable<T, Device> normalize(                                       \
      LACUNA_ON(T, Device), const Norm&, const std::optional<Wide<T, Device>>&, \
      const std::optional<Wide<T, Device>>&,                                    \
      const std::optional<NormStatistics<Accumulator<T>, Device>>&);
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna

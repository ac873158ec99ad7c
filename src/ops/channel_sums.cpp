// Sums over the channels of each row.

#include "ops/channel_sums.hpp"

#include <lacuna/ops/math.hpp>

#include "core/runs.hpp"
#include "graph/define.hpp"
#include "ops/support.hpp"

namespace lacuna {
namespace detail {
namespace {

/// Each group of `from` adjacent channels gives its sum, over `divisor`, to `to` channels.
struct GroupSum {
  int from;
  int to;
  int divisor;

  [[nodiscard]] GroupSum adjoint() const { return {to, from, divisor}; }
};

template <class T>
struct SumGroups {
  using Sum = Accumulator<T>;
  RowCount rows;
  std::int64_t groups;  ///< in a row
  GroupSum plan;
  const T* input;
  T* output;

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t group) const {
    if (group >= rows.get() * groups) return;
    Run<Sum> sums = {};
    for (int c = 0; c < plan.from; c += run_length) {
      const auto values =
          load_run<Sum>(input + group * plan.from + c, smaller(+run_length, plan.from - c));
      LACUNA_EACH_LANE(i) sums[i] += values[i];
    }
    Sum total = 0;
    LACUNA_EACH_LANE(i) total += sums[i];
    const Run<Sum> result = run_of(total / static_cast<Sum>(plan.divisor));
    for (int c = 0; c < plan.to; c += run_length) {
      store_run(output + group * plan.to + c, smaller(+run_length, plan.to - c), result);
    }
  }
};

constexpr const char* name = "sum_over_channels";

template <class T, class Device>
SparseTensor<T, Device> sum_groups(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                                   GroupSum plan) {
  const std::int64_t groups = x.channels() / plan.from;
  const RowCount rows = row_count(exec, x.coords());
  const auto y = new_tensor<T>(exec, name, x.coords(), groups * plan.to);
  for_each_index(exec, "lacuna::sum_over_channels", rows.bound * groups,
                 SumGroups<T>{rows, groups, plan, x.features().data(), y.features().data()});
  return y;
}

template <class T, class Device>
Variable<T, Device> record_group_sums(const Exec<Device>& exec, const Variable<T, Device>& x,
                                      GroupSum plan) {
  const auto y = checked_call<Device>(exec, name, {x.tensor()}, {},
                                      [&] { return sum_groups(exec, x.tensor(), plan); });
  return record_unary(exec, name, y, x,
                      [plan](const Exec<Device>& later, const Variable<T, Device>& upstream) {
                        return record_group_sums(later, upstream, plan.adjoint());
                      });
}

}  // namespace

struct SumChannelsOp {
  static constexpr OpInfo info = {"SumChannels", name};
  bool is_mean = false;

  void fields(Fields& field) { field("is_mean", is_mean); }
  [[nodiscard]] static Form infer(const Forms& inputs) { return Form::tensor(inputs[0].set, 1); }
  [[nodiscard]] GroupSum plan(int channels) const { return {channels, 1, is_mean ? channels : 1}; }

  template <class T, class Device>
  SparseTensor<T, Device> run(const Exec<Device>& exec, const SparseTensor<T, Device>& x) const {
    return sum_groups(exec, x, plan(x.channels()));
  }

  template <class T, class Device>
  Rule<T, Device> gradient(const Variable<T, Device>& /*y*/, const Variable<T, Device>& x) const {
    using Tensor = Variable<T, Device>;
    return [back = plan(x.channels()).adjoint()] LACUNA_RULE(Tensor) {
      gradients.set(0, record_group_sums(later, upstream, back));
    };
  }
};

LACUNA_DEFINE_OP(SumChannelsOp)

template <class T, class Device>
Variable<T, Device> group_means(const Exec<Device>& exec, const Variable<T, Device>& x,
                                int groups) {
  const int width = x.channels() / groups;
  return record_group_sums(exec, x, {width, width, width});
}

}  // namespace detail

template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> sum_over_channels(const Exec<Device>& exec, const Tensor<T, Device>& x) {
  return detail::apply<T, Device>(exec, detail::SumChannelsOp{false}, x);
}

template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> mean_over_channels(const Exec<Device>& exec, const Tensor<T, Device>& x) {
  const detail::CallName call("mean_over_channels");
  return detail::apply<T, Device>(exec, detail::SumChannelsOp{true}, x);
}

#define INSTANTIATE_FOR(Tensor, T, Device)             \
  LACUNA_COMPILE(sum_over_channels<Tensor, T, Device>) \
  LACUNA_COMPILE(mean_over_channels<Tensor, T, Device>)
#define INSTANTIATE(T, Device) \
  INSTANTIATE_FOR(SparseTensor, T, Device) INSTANTIATE_FOR(Variable, T, Device)
#define INSTANTIATE_MEANS(Real, Device) LACUNA_COMPILE(detail::group_means<Real, Device>)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)
LACUNA_EACH_REAL_AND_DEVICE(INSTANTIATE_MEANS)

}  // namespace lacuna

#include "autodiff/rules.hpp"
#include "autodiff/trace_notes.hpp"

namespace lacuna {
namespace detail {
namespace {

/// The comparison is piecewise constant, so only `share` has a gradient.
template <class T, class Device>
Variable<T, Device> share_where_greater(const Exec<Device>& exec, const Variable<T, Device>& share,
                                        const Variable<T, Device>& a,
                                        const Variable<T, Device>& b) {
  return record_unary(exec, "where_greater",
                      where_greater(exec, share.tensor(), a.tensor(), b.tensor()), share,
                      [a, b](const Exec<Device>& later, const Variable<T, Device>& upstream) {
                        return share_where_greater(later, upstream, a, b);
                      });
}

template <class T, class Device>
Rule<T, Device> binary_rule(const Variable<T, Device>& a, const Variable<T, Device>& b,
                            Binary operation) {
  using Value = Variable<T, Device>;
  if (operation == Binary::add || operation == Binary::subtract) {
    return [operation] LACUNA_RULE(Value) {
      gradients.set(0, upstream);
      if (!gradients.wants(1)) return;
      gradients.set(1, operation == Binary::add ? upstream : scale(later, upstream, -1));
    };
  }
  if (operation == Binary::multiply) {
    return [a, b] LACUNA_RULE(Value) {
      if (gradients.wants(0)) gradients.set(0, combine(later, upstream, b, Binary::multiply));
      if (gradients.wants(1)) gradients.set(1, combine(later, upstream, a, Binary::multiply));
    };
  }
  const auto& left = (operation == Binary::maximum ? a : b);
  const auto& right = (operation == Binary::maximum ? b : a);
  return [left, right] LACUNA_RULE(Value) {
    if (gradients.wants(0)) gradients.set(0, share_where_greater(later, upstream, left, right));
    if (gradients.wants(1)) gradients.set(1, share_where_greater(later, upstream, right, left));
  };
}

}  // namespace

template <class T, class Device>
Variable<T, Device> times_derivative(const Exec<Device>& exec, const Variable<T, Device>& factor,
                                     const Variable<T, Device>& x, const Activation& activation,
                                     int order) {
  using Value = Variable<T, Device>;
  const auto rule = [=] LACUNA_RULE(Value) {
    if (gradients.wants(0))
      gradients.set(0, times_derivative(later, upstream, x, activation, order));
    if (!gradients.wants(1)) return;
    const Value both = combine(later, upstream, factor, Binary::multiply);
    gradients.set(1, times_derivative(later, both, x, activation, order + 1));
  };
  return record_new(exec, "activation_gradient",
                    activation_gradient(exec, factor.tensor(), x.tensor(), activation, order),
                    {factor, x}, rule, Derivatives::higher);
}

#define INSTANTIATE_DETAIL(T, Device) LACUNA_COMPILE(times_derivative<T, Device>)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE_DETAIL)

}  // namespace detail

template <class T, class Device>
Variable<T, Device> activate(const Exec<Device>& exec, const Variable<T, Device>& x,
                             const Activation& activation) {
  using namespace detail;
  const auto y = own_result(exec, activate(exec, x.tensor(), activation));
  const auto result =
      record_unary(exec, "activate", y.tensor(), x,
                   [activation, saved = slope_shows_in_output(activation) ? y : x](
                       const Exec<Device>& later, const Variable<T, Device>& upstream) {
                     return times_derivative(later, upstream, saved, activation, 1);
                   });
  return noted(result, [&] { return TraceNote{TraceNote::Kind::activation, activation}; });
}

template <class To, class From, class Device>
Variable<To, Device> convert(const Exec<Device>& exec, const Variable<From, Device>& x) {
  return detail::record_unary(exec, "convert", convert<To>(exec, x.tensor()), x,
                              [](const Exec<Device>& later, const Variable<To, Device>& upstream) {
                                return convert<From>(later, upstream);
                              });
}

template <class T, class Device>
Variable<T, Device> scale(const Exec<Device>& exec, const Variable<T, Device>& x, double factor,
                          double offset) {
  return detail::record_unary(
      exec, "scale", scale(exec, x.tensor(), factor, offset), x,
      [factor](const Exec<Device>& later, const Variable<T, Device>& upstream) {
        return scale(later, upstream, factor);
      });
}

template <class T, class Device>
Variable<T, Device> combine(const Exec<Device>& exec, const Variable<T, Device>& a,
                            const Variable<T, Device>& b, Binary operation) {
  using namespace detail;
  const auto result =
      detail::record_new(exec, "combine", combine(exec, a.tensor(), b.tensor(), operation), {a, b},
                         binary_rule(a, b, operation), Derivatives::higher);
  if (operation == Binary::add) noted(result, [] { return TraceNote{TraceNote::Kind::add}; });
  return result;
}

template <class T, class Device>
Variable<T, Device> dropout(const Exec<Device>& exec, const Variable<T, Device>& x,
                            double probability, std::uint64_t seed) {
  return detail::record_unary(
      exec, "dropout", dropout(exec, x.tensor(), probability, seed), x,
      [probability, seed](const Exec<Device>& later, const Variable<T, Device>& upstream) {
        return dropout(later, upstream, probability, seed);
      });
}

template <class T, class Device>
Variable<T, Device> channel_range(const Exec<Device>& exec, const Variable<T, Device>& x,
                                  std::int32_t first, std::int32_t count) {
  return detail::record_unary(exec, "channel_range", channel_range(exec, x.tensor(), first, count),
                              x,
                              [first, channels = x.channels()](
                                  const Exec<Device>& later, const Variable<T, Device>& upstream) {
                                return channel_range(later, upstream, -first, channels);
                              });
}

template <class T, class Device>
Variable<T, Device> stack_channels(const Exec<Device>& exec,
                                   const std::vector<Variable<T, Device>>& parts) {
  using Value = Variable<T, Device>;
  std::vector<SparseTensor<T, Device>> tensors;
  std::vector<std::int32_t> widths;
  for (const Value& part : parts) {
    tensors.push_back(part.tensor());
    widths.push_back(part.channels());
  }
  const auto rule = [widths] LACUNA_RULE(Value) {
    std::int32_t first = 0;
    for (std::size_t i = 0; i < widths.size(); first += widths[i++]) {
      if (gradients.wants(i)) gradients.set(i, channel_range(later, upstream, first, widths[i]));
    }
  };
  const Value result = detail::record_new(exec, "stack_channels", stack_channels(exec, tensors),
                                          std::vector<Operand<Device>>(parts.begin(), parts.end()),
                                          rule, Derivatives::higher);
  return detail::noted(result,
                       [] { return detail::TraceNote{detail::TraceNote::Kind::concatenate}; });
}

#define INSTANTIATE(T, Device)                                                                    \
  template Variable<T, Device> activate(LACUNA_ON(T, Device), const Activation&);                 \
  template Variable<double, Device> convert(LACUNA_ON(T, Device));                                \
  template Variable<float, Device> convert(LACUNA_ON(T, Device));                                 \
  template Variable<half, Device> convert(LACUNA_ON(T, Device));                                  \
  template Variable<bfloat16, Device> convert(LACUNA_ON(T, Device));                              \
  template Variable<T, Device> scale(LACUNA_ON(T, Device), double, double);                       \
  template Variable<T, Device> combine(LACUNA_ON(T, Device), const Variable<T, Device>&, Binary); \
  template Variable<T, Device> dropout(LACUNA_ON(T, Device), double, std::uint64_t);              \
  template Variable<T, Device> channel_range(LACUNA_ON(T, Device), std::int32_t, std::int32_t);   \
  template Variable<T, Device> stack_channels(const Exec<Device>&,                                \
                                              const std::vector<Variable<T, Device>>&);
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna

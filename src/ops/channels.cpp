// The operations that cut and join channels.

#include "graph/define.hpp"
#include "ops/elementwise_ops.hpp"
#include "ops/map_values.hpp"

namespace lacuna {
namespace detail {
namespace {

/// Writes some channels of the output from those of the input that lie `shift` further on.
template <class T>
struct CopyChannels {
  const T* input;
  std::int64_t input_channels;
  std::int64_t shift;
  T* output;
  std::int64_t output_channels;

  KOKKOS_FORCEINLINE_FUNCTION void operator()(RunPlace at) const {
    const T* const row = input + at.row * input_channels;
    const std::int64_t first = at.channel + shift;
    Run<T> values;
    if (first >= 0 && first + at.count <= input_channels) {
      values = load_run<T>(row + first, at.count);
    } else {
      LACUNA_EACH_LANE(i)
      values[i] = first + i >= 0 && first + i < input_channels ? row[first + i] : T{};
    }
    store_run(output + at.row * output_channels + at.channel, at.count, values);
  }
};

}  // namespace

struct ChannelRangeOp {
  static constexpr OpInfo info = {"ChannelRange", "channel_range", OpInfo::stays_finite};
  std::int32_t first = 0;
  std::int32_t count = 1;

  void fields(Fields& field) {
    field("first", first);
    field("count", count);
  }
  [[nodiscard]] Form infer(const Forms& inputs) const { return Form::tensor(inputs[0].set, count); }

  template <class T, class Device>
  SparseTensor<T, Device> run(const Exec<Device>& exec, const SparseTensor<T, Device>& x) const {
    const auto y = new_tensor<T>(exec, "channel_range", x.coords(), count);
    for_each_run(
        exec, "lacuna::channel_range", row_count(exec, x.coords()), count,
        CopyChannels<T>{x.features().data(), x.channels(), first, y.features().data(), count});
    return y;
  }

  template <class T, class Device>
  Rule<T, Device> gradient(const Variable<T, Device>& /*y*/, const Variable<T, Device>& x) const {
    using Tensor = Variable<T, Device>;
    return [op = *this, channels = x.channels()] LACUNA_RULE(Tensor) {
      gradients.set(0, channel_range(later, upstream, -op.first, channels));
    };
  }
};

Form StackChannelsOp::infer(const Forms& inputs) {
  Form form = Form::tensor(inputs[0].set, 0);
  for (const Form& part : inputs) {
    if (part.channels == 0) return Form::tensor(form.set, 0);
    form.channels += part.channels;
  }
  return form;
}

template <class T, class Device>
SparseTensor<T, Device> StackChannelsOp::run(
    const Exec<Device>& exec, const std::vector<SparseTensor<T, Device>>& parts) const {
  if (parts.empty()) fail(info.function, "got no tensors, expected at least one");
  std::int64_t channels = 0;
  for (const auto& part : parts) {
    check_same_set(info.function, parts.front(), part);
    channels += part.channels();
  }
  const auto y = new_tensor<T>(exec, info.function, parts.front().coords(), channels);
  T* output = y.features().data();
  for (const auto& part : parts) {
    for_each_run(exec, "lacuna::stack_channels", row_count(exec, y.coords()), part.channels(),
                 CopyChannels<T>{part.features().data(), part.channels(), 0, output, channels});
    output += part.channels();
  }
  return y;
}

template <class T, class Device>
Rule<T, Device> StackChannelsOp::gradient(const Variable<T, Device>& /*y*/,
                                          const std::vector<Variable<T, Device>>& parts) const {
  using Tensor = Variable<T, Device>;
  std::vector<std::int32_t> widths;
  widths.reserve(parts.size());
  for (const Tensor& part : parts) widths.push_back(part.channels());
  return [widths] LACUNA_RULE(Tensor) {
    std::int32_t first = 0;
    for (std::size_t i = 0; i < widths.size(); first += widths[i++]) {
      if (gradients.wants(i)) gradients.set(i, channel_range(later, upstream, first, widths[i]));
    }
  };
}

LACUNA_DEFINE_OP(ChannelRangeOp)
LACUNA_DEFINE_OP(StackChannelsOp)

}  // namespace detail

template <class T, class Device>
SparseTensor<T, Device> channel_range(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                                      std::int32_t first, std::int32_t count) {
  return detail::apply<T, Device>(exec, detail::ChannelRangeOp{first, count}, x);
}

template <class T, class Device>
Variable<T, Device> channel_range(const Exec<Device>& exec, const Variable<T, Device>& x,
                                  std::int32_t first, std::int32_t count) {
  return detail::apply<T, Device>(exec, detail::ChannelRangeOp{first, count}, x);
}

template <class T, class Device>
SparseTensor<T, Device> stack_channels(const Exec<Device>& exec,
                                       const std::vector<SparseTensor<T, Device>>& parts) {
  return detail::apply<T, Device>(exec, detail::StackChannelsOp(), parts);
}

template <class T, class Device>
Variable<T, Device> stack_channels(const Exec<Device>& exec,
                                   const std::vector<Variable<T, Device>>& parts) {
  return detail::apply<T, Device>(exec, detail::StackChannelsOp(), parts);
}

#define INSTANTIATE(T, Device)                                                                  \
  template SparseTensor<T, Device> channel_range(                                               \
      const Exec<Device>&, const SparseTensor<T, Device>&, std::int32_t, std::int32_t);         \
  template Variable<T, Device> channel_range(const Exec<Device>&, const Variable<T, Device>&,   \
                                             std::int32_t, std::int32_t);                       \
  template SparseTensor<T, Device> stack_channels(const Exec<Device>&,                          \
                                                  const std::vector<SparseTensor<T, Device>>&); \
  template Variable<T, Device> stack_channels(const Exec<Device>&,                              \
                                              const std::vector<Variable<T, Device>>&);
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna

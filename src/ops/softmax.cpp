#include <lacuna/ops/algebra.hpp>
#include <lacuna/ops/math.hpp>
#include <lacuna/ops/softmax.hpp>

#include "graph/define.hpp"
#include "ops/conversions.hpp"
#include "ops/map_values.hpp"

#include <cmath>

namespace lacuna {
namespace detail {
namespace {

template <class T>
struct SoftmaxOfRow {
  using Sum = Accumulator<T>;
  RowCount rows;
  int channels;
  bool is_log;
  const T* input;
  T* output;

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t row) const {
    if (row >= rows.get()) return;  // only the device may know how many rows are active
    const T* const x = input + row * channels;
    Sum top = x[0];
    for (int c = 1; c < channels; ++c) top = larger<Sum>(top, x[c]);
    Sum sum = 0;
    for (int c = 0; c < channels; ++c) sum += std::exp(x[c] - top);
    const Sum log_sum = std::log(sum);
    for (int c = 0; c < channels; ++c) {
      const Sum shifted = x[c] - top;
      output[row * channels + c] =
          static_cast<T>(is_log ? shifted - log_sum : std::exp(shifted) / sum);
    }
  }
};

}  // namespace

struct SoftmaxOp {
  static constexpr OpInfo info = {"Softmax", "softmax"};
  bool is_log = false;

  void fields(Fields& field) { field("is_log", is_log); }
  [[nodiscard]] static Form infer(const Forms& inputs) { return inputs[0]; }

  template <class T, class Device>
  SparseTensor<T, Device> run(const Exec<Device>& exec, const SparseTensor<T, Device>& x) const {
    const RowCount rows = row_count(exec, x.coords());
    const auto y = tensor_like(exec, info.function, x);
    for_each_index(
        exec, "lacuna::softmax", rows.bound,
        SoftmaxOfRow<T>{rows, x.channels(), is_log, x.features().data(), y.features().data()});
    return y;
  }

  // The rule is made of operations on Variables, so it has derivatives itself.
  template <class T, class Device>
  Rule<T, Device> gradient(const Variable<T, Device>& /*y*/, const Variable<T, Device>& x) const {
    using Tensor = Variable<T, Device>;
    return [op = *this, x] LACUNA_RULE(Tensor) {
      using Sum = Accumulator<T>;
      const auto p = softmax(later, as_scalar<Sum>(later, x));
      auto g = as_scalar<Sum>(later, upstream);
      if (!op.is_log) g = multiply(later, g, p);
      const auto shared = multiply(later, p, sum_over_channels(later, g));
      gradients.set(0, as_scalar<T>(later, subtract(later, g, shared)));
    };
  }
};

LACUNA_DEFINE_OP(SoftmaxOp)

}  // namespace detail

template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> softmax(const Exec<Device>& exec, const Tensor<T, Device>& x) {
  return detail::apply<T, Device>(exec, detail::SoftmaxOp{false}, x);
}

template <template <class, class> class Tensor, class T, class Device>
Tensor<T, Device> log_softmax(const Exec<Device>& exec, const Tensor<T, Device>& x) {
  const detail::CallName call("log_softmax");
  return detail::apply<T, Device>(exec, detail::SoftmaxOp{true}, x);
}

#define INSTANTIATE(T, Device)                         \
  LACUNA_COMPILE(softmax<SparseTensor, T, Device>)     \
  LACUNA_COMPILE(softmax<Variable, T, Device>)         \
  LACUNA_COMPILE(log_softmax<SparseTensor, T, Device>) \
  LACUNA_COMPILE(log_softmax<Variable, T, Device>)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna

// Operands that stand for a larger tensor than they are. How each is broadcast is settled as the
// operation runs, and not in a graph: for one sample, sample_list() is row_list(1).

#pragma once

#include <lacuna/ops/detail/term.hpp>

#include "core/runs.hpp"
#include "graph/define.hpp"
#include "ops/conversions.hpp"
#include "ops/support.hpp"

#include <optional>

namespace lacuna::detail {

template <class Device>
struct TensorShape {
  CoordinateSet<Device> coords;
  std::int32_t channels;
};

/// A Variable of `T`, one of the type of its sums, or else a plain number.
template <class T, class Device>
struct MixedOperand {
  using Sum = Accumulator<T>;

  MixedOperand(double value) : number(value) {}
  template <class U>
  MixedOperand(const Variable<U, Device>& x) {
    if constexpr (std::is_same_v<U, T>) {
      own.emplace(x);
    } else {
      wide.emplace(x);
    }
  }
  template <template <class, class> class Tensor>
  MixedOperand(const Exec<Device>& exec, const Term<Tensor, T, Device>& term)
      : number(term.number) {
    if (term.own != nullptr) own.emplace(as_variable(exec, *term.own));
    if (term.wide != nullptr) wide.emplace(as_variable(exec, *term.wide));
  }

  [[nodiscard]] bool is_number() const { return !own && !wide; }
  [[nodiscard]] bool needs_gradient() const {
    return own ? own->needs_gradient() : wide && wide->needs_gradient();
  }
  [[nodiscard]] Operand<Device> on_tape() const {
    return own ? Operand<Device>(own) : Operand<Device>(wide);
  }
  /// Nothing for a number.
  [[nodiscard]] std::optional<TensorShape<Device>> shape() const {
    if (own) return TensorShape<Device>{own->coords(), own->channels()};
    if (wide) return TensorShape<Device>{wide->coords(), wide->channels()};
    return std::nullopt;
  }
  [[nodiscard]] MixedOperand<Sum, Device> widened(const Exec<Device>& exec) const {
    if (own) return as_scalar<Sum>(exec, *own);
    if (wide) return *wide;
    return number;
  }

  std::optional<Variable<T, Device>> own;
  std::optional<Variable<Sum, Device>> wide;
  double number = 0;
};

// How apply() and the table see such an input. Only an optional one may be a number.

template <class T, class Device>
inline constexpr bool is_variable<MixedOperand<T, Device>> = true;

template <class T, class Device, class Visit>
void each_input(const MixedOperand<T, Device>& argument, const Visit& visit) {
  if (argument.own) visit(*argument.own);
  if (argument.wide) visit(*argument.wide);
}
template <class T, class Device, class Visit>
void each_input(const std::optional<MixedOperand<T, Device>>& argument, const Visit& visit) {
  argument ? each_input(*argument, visit) : visit(std::nullopt);
}

template <class T, class Device>
struct Binding<MixedOperand<T, Device>> {
  static constexpr Slot slot = {ValueKind::tensor, Slot::Scalar::of_t};
  static MixedOperand<T, Device> take(const Exec<Device>& exec, const Values<Device>& inputs,
                                      std::size_t index) {
    using Sums = Variable<Accumulator<T>, Device>;
    if (const auto* const x = std::get_if<Sums>(&inputs[index].variable())) return *x;
    return variable_in<T, Device>(exec, inputs[index]);
  }
};

/// The form of the result for these inputs, some of which may be absent.
Form broadcast_form(const Forms& inputs);

/// The same as the operation runs. Throws InvalidArgument for shapes that do not fit together.
template <class Device>
TensorShape<Device> broadcast_shape(
    const char* operation, std::initializer_list<std::optional<TensorShape<Device>>> operands);

/// The adjoint of broadcasting: sums `gradient` to the shape of an operand. That has the scalar
/// type `Accumulator<T>` if `is_wide`, and otherwise `T`.
template <class T, class Device>
AnyVariable<Device> sum_to_shape(const Exec<Device>& exec, const Variable<T, Device>& gradient,
                                 const TensorShape<Device>& shape, bool is_wide);

/// What a rule has to keep of an operand in order to give it a gradient.
template <class T, class Device>
class GradientSink {
 public:
  GradientSink(std::size_t input, const MixedOperand<T, Device>& x)
      : input_(input), shape_(x.shape()), is_wide_(x.wide.has_value()) {}

  /// `gradient` has the shape of the result, and the scalar type `T` or that of its sums.
  template <class U>
  void give(const Exec<Device>& exec, const Variable<U, Device>& gradient,
            InputGradients<Device>& gradients) const {
    if (!shape_) return;
    const auto sum = sum_to_shape(exec, gradient, *shape_, is_wide_);
    if (const auto* const wide = std::get_if<Variable<Accumulator<T>, Device>>(&sum)) {
      return is_wide_ ? gradients.set(input_, *wide)
                      : gradients.set(input_, as_scalar<T>(exec, *wide));
    }
    gradients.set(input_, std::get<Variable<T, Device>>(sum));
  }

 private:
  std::size_t input_;
  std::optional<TensorShape<Device>> shape_;
  bool is_wide_;
};

/// An operand as a kernel reads it.
template <class T>
struct BroadcastReader {
  using Sum = Accumulator<T>;
  Sum number = 0;
  const T* own = nullptr;
  const Sum* wide = nullptr;
  const Coordinate* samples = nullptr;  ///< null unless it has one row for each sample
  std::int64_t row_step = 0;
  bool has_one_channel = false;

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION Run<Sum> load(RunPlace at) const {
    if (own == nullptr && wide == nullptr) return run_of(number);
    const std::int64_t row = (samples != nullptr ? samples[at.row].batch : at.row) * row_step;
    if (has_one_channel) return run_of(own != nullptr ? static_cast<Sum>(own[row]) : wide[row]);
    return own != nullptr ? load_run<Sum>(own + row + at.channel, at.count)
                          : load_run<Sum>(wide + row + at.channel, at.count);
  }
};

template <class T, int arity, class Function>
struct MapBroadcast {
  BroadcastReader<T> operands[arity];
  Function function;
  T* output;

  KOKKOS_FORCEINLINE_FUNCTION void operator()(RunPlace at) const {
    Run<Accumulator<T>> runs[arity];
    LACUNA_UNROLL
    for (int i = 0; i < arity; ++i) runs[i] = operands[i].load(at);
    store_run(output + at.offset, at.count, function(runs));
  }
};

template <class T, class Device>
BroadcastReader<T> reader_of(const Exec<Device>& exec, const MixedOperand<T, Device>& x,
                             const CoordinateSet<Device>& result) {
  BroadcastReader<T> reader{static_cast<Accumulator<T>>(x.number)};
  if (x.own) reader.own = x.own->features().data();
  if (x.wide) reader.wide = x.wide->features().data();
  const auto shape = x.shape();
  if (!shape) return reader;
  const bool has_own_rows = same_coords(shape->coords, result);
  if (!has_own_rows && shape->coords.capacity() > 1) {
    checked_rows(exec, result);  // batch indices become addresses
    reader.samples = samples_of(exec, result);
  }
  reader.row_step = has_own_rows || reader.samples != nullptr ? shape->channels : 0;
  reader.has_one_channel = shape->channels == 1;
  return reader;
}

/// A tensor of `function(runs)`, which gets one Run of each operand.
template <class T, class Device, class Function, class... Operands>
SparseTensor<T, Device> map_broadcast(const Exec<Device>& exec, const char* operation,
                                      const Function& function, const Operands&... operands) {
  const auto shape = broadcast_shape<Device>(operation, {operands.shape()...});
  const auto y = new_tensor<T>(exec, operation, shape.coords, shape.channels);
  const MapBroadcast<T, sizeof...(Operands), Function> kernel{
      {reader_of(exec, operands, shape.coords)...}, function, y.features().data()};
  for_each_run(exec, "lacuna::broadcast", row_count(exec, shape.coords), shape.channels, kernel);
  return y;
}

/// where_greater() with broadcasting, recorded.
template <class T, class Device>
Variable<T, Device> share_where_greater(const Exec<Device>& exec, const Variable<T, Device>& share,
                                        const MixedOperand<T, Device>& a,
                                        const MixedOperand<T, Device>& b);

}  // namespace lacuna::detail

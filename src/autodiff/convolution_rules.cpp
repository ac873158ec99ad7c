// The sum of upstream * convolution(input, weights) is linear in each of its three factors. Its
// derivative by any one is a kernel of the other two, whose own derivatives are the same kernels.

#include <lacuna/autodiff/convolution.hpp>
#include <lacuna/coords/kernel_map.hpp>
#include <lacuna/coords/row_list.hpp>
#include <lacuna/ops/selection.hpp>
#include <lacuna/ops/structured.hpp>

#include "autodiff/node.hpp"
#include "autodiff/rules.hpp"
#include "autodiff/trace_notes.hpp"
#include "distributed/sum_over_ranks.hpp"
#include "ops/filter_matrix.hpp"
#include "ops/support.hpp"
#include "ops/weight_gradient.hpp"

namespace lacuna {
namespace detail {
namespace {

constexpr const char* name = "convolve";

template <class T, class Device>
SparseTensor<T, Device> rounded(const Exec<Device>& exec, const Wide<T, Device>& parameter) {
  if constexpr (std::is_same_v<T, Accumulator<T>>) {
    return parameter.tensor();
  } else {
    return convert<T>(exec, parameter.tensor());
  }
}

/// Weights, for a rule to capture. Where they were rounded, the rule keeps that result in place of
/// a copy, and so need not round them again.
template <class T, class Device>
class SavedWeights {
  using Master = Wide<T, Device>;
  static constexpr bool are_rounded = !std::is_same_v<T, Accumulator<T>>;

 public:
  SavedWeights(const Exec<Device>& exec, const Master& weights)
      : values_(exec, rounded<T, Device>(exec, weights),
                are_rounded ? Memory::share : TapeAccess::memory(weights)),
        node_(TapeAccess::node(weights)) {}

  [[nodiscard]] const SparseTensor<T, Device>& tensor() const { return values_.tensor(); }

  /// For a derivative of a gradient. Rounding it again gives the same values.
  [[nodiscard]] Master variable(const Exec<Device>& exec) const {
    Master weights(exec, convert<Accumulator<T>>(exec, tensor()), Memory::share);
    TapeAccess::node(weights) = node_;
    return weights;
  }

 private:
  Variable<T, Device> values_;
  std::shared_ptr<TapeNode<Device>> node_;
};

template <class T, class Device>
struct Layer {
  using Value = Variable<T, Device>;
  using Master = Wide<T, Device>;

  Geometry geometry;
  ConvSettings settings;
  std::optional<StructuredMask<Device>> mask;

  [[nodiscard]] StructuredMatrix<T, Device> packed(const Exec<Device>& exec,
                                                   const SparseTensor<T, Device>& weights) const {
    return apply_mask(exec, *mask,
                      filter_matrix(weights.features(), weights.capacity() / geometry.taps()));
  }

  /// It owns nothing.
  [[nodiscard]] Weights<const T, Device> shaped(const SparseTensor<T, Device>& weights) const {
    const Index3 k = geometry.kernel();
    return Weights<const T, Device>(weights.features().data(), weights.capacity() / geometry.taps(),
                                    k[0], k[1], k[2], weights.channels());
  }

  [[nodiscard]] Value output(const Exec<Device>& exec, const Value& x, const Master& weights,
                             const CoordinateSet<Device>& target) const {
    RecordedConvOptions<T, Device> options;
    static_cast<ConvSettings&>(options) = settings;
    options.mask = mask;
    return convolve(exec, x, weights, geometry, target, options);
  }

  [[nodiscard]] SparseTensor<T, Device> plain_input_gradient(
      const Exec<Device>& exec, const Value& y, const SparseTensor<T, Device>& weights,
      const CoordinateSet<Device>& input) const {
    const auto through = [&](const auto& filters) {
      return convolve_input_gradient(exec, y.tensor(), filters, geometry, input, settings);
    };
    return mask ? through(packed(exec, weights)) : through(shaped(weights));
  }

  [[nodiscard]] Value input_gradient(const Exec<Device>& exec, const Value& y,
                                     const Master& weights,
                                     const CoordinateSet<Device>& input) const {
    const auto rule = [layer = *this, y, weights] LACUNA_RULE(Value) {
      if (gradients.wants(0)) gradients.set(0, layer.output(later, upstream, weights, y.coords()));
      if (gradients.wants(1)) gradients.set(1, layer.weight_gradient(later, upstream, y));
    };
    return record_new(exec, "convolve_input_gradient",
                      plain_input_gradient(exec, y, rounded<T, Device>(exec, weights), input),
                      {y, weights}, rule, Derivatives::higher);
  }

  [[nodiscard]] SparseTensor<Accumulator<T>, Device> own_weight_gradient(const Exec<Device>& exec,
                                                                         const Value& x,
                                                                         const Value& y) const {
    const auto lines = row_list<Device>(exec, std::int64_t{y.channels()} * geometry.taps());
    const auto sums = new_tensor<Accumulator<T>>(exec, name, lines, x.channels() / settings.groups);
    write_weight_gradient(exec, x.tensor(), y.tensor(), geometry, settings, sums.features().data(),
                          {});
    if (mask) mask_in_place(exec, *mask, sums.features());
    return sums;
  }

  [[nodiscard]] Master weight_gradient(const Exec<Device>& exec, const Value& x,
                                       const Value& y) const {
    const auto rule = [layer = *this, x, y] LACUNA_RULE(Master) {
      if (gradients.wants(0))
        gradients.set(0, layer.input_gradient(later, y, upstream, x.coords()));
      if (gradients.wants(1)) gradients.set(1, layer.output(later, x, upstream, y.coords()));
    };
    const auto sums = own_weight_gradient(exec, x, y);
    sum_over_ranks<Device>(exec, x.coords().communicator(), name, sums.features().data(),
                           sums.features().size());
    return record_new(exec, "convolve_weight_gradient", sums, {x, y}, rule, Derivatives::higher);
  }
};

/// Whether the pass will sum this input's gradient over `ranks` itself, in a bucket with others.
template <class Device>
bool leave_sum_to_pass(InputGradients<Device>& gradients, std::size_t input,
                       const Communicator& ranks) {
  auto& slot = TapeAccess::slots(gradients)[input];
  if (slot.takes_part) slot.parts_of = ranks;
  return slot.takes_part;
}

template <class Real, class Device>
void check_parameter(const Exec<Device>& exec, const char* what, const Variable<Real, Device>& x,
                     bool has_right_rows, const std::string& expected) {
  const std::int32_t rows = x.coords().capacity();
  if (!has_right_rows || !same_coords(x.coords(), row_list<Device>(exec, rows))) {
    fail(name, "got ", what, " of ", rows, " rows, expected ", expected, " on row_list()");
  }
}

template <class T, class Device>
Variable<T, Device> record_convolution(const Exec<Device>& exec, const Variable<T, Device>& x,
                                       const Wide<T, Device>& weights, const Geometry& geometry,
                                       const CoordinateSet<Device>& target,
                                       const RecordedConvOptions<T, Device>& options) {
  using Value = Variable<T, Device>;
  using Master = Wide<T, Device>;
  const int taps = geometry.taps();
  check_parameter(exec, "weights", weights, weights.coords().capacity() % taps == 0,
                  std::to_string(taps) + " for each output channel,");
  // An activation is fused unless its gradient needs the value from before it.
  const bool fuses = slope_shows_in_output(options.activation) || !is_recording();
  ConvOptions<T, Device> fused = options_from<T, Device>(options);
  if (fuses) fused.activation = options.activation;
  if (options.residual) fused.residual = options.residual->tensor();
  if (options.bias) {
    check_parameter(exec, "a bias", *options.bias, options.bias->coords().capacity() == 1, "1");
    fused.bias =
        Kokkos::subview(rounded<T, Device>(exec, *options.bias).features(), 0, Kokkos::ALL);
  }
  Layer<T, Device> layer{geometry, static_cast<const ConvSettings&>(options), options.mask};
  layer.settings.report = nullptr;
  const SavedWeights<T, Device> saved(exec, weights);
  const auto& narrow = saved.tensor();
  const auto y =
      layer.mask
          ? convolve(exec, x.tensor(), layer.packed(exec, narrow).packed, geometry, target, fused)
          : convolve(exec, x.tensor(), layer.shaped(narrow), geometry, target, fused);

  std::optional<Value> activated;
  if (fused.activation.kind != Activation::Kind::none) activated = own_result(exec, y);
  const auto rule = [layer, x, saved, activated, activation = fused.activation] LACUNA_RULE(Value) {
    const Value sum =
        activated ? times_derivative(later, upstream, *activated, activation, 1) : upstream;
    if (gradients.wants(0)) {
      gradients.set(0, is_recording()
                           ? layer.input_gradient(later, sum, saved.variable(later), x.coords())
                           : Value(later, layer.plain_input_gradient(later, sum, saved.tensor(),
                                                                     x.coords())));
    }
    const Communicator& ranks = x.coords().communicator();
    if (gradients.wants(1)) {
      gradients.set(1, leave_sum_to_pass(gradients, 1, ranks)
                           ? Master(later, layer.own_weight_gradient(later, x, sum))
                           : layer.weight_gradient(later, x, sum));
    }
    if (gradients.wants(2)) {
      gradients.set(2, leave_sum_to_pass(gradients, 2, ranks)
                           ? Master(later, own_channel_sums(later, sum.tensor()))
                           : total(later, sum, Total::channel_sums));
    }
    gradients.set(3, sum);
  };
  const Value result = record_new(exec, name, y, {x, weights, options.bias, options.residual}, rule,
                                  Derivatives::higher);
  noted(result, [&] {
    const auto& all = weights.features();
    return TraceNote{
        TraceNote::Kind::convolution,
        fused.activation,
        geometry,
        options.groups,
        noted_values(
            exec, layer.mask ? masked(exec, *layer.mask, filter_matrix(all, y.channels())) : all),
        options.bias ? noted_values(exec, options.bias->features()) : std::vector<double>(),
        options.residual.has_value()};
  });
  return fuses ? result : activate(exec, result, options.activation);
}

}  // namespace
}  // namespace detail

template <class T, class Device>
Variable<T, Device> convolve(const Exec<Device>& exec, const Variable<T, Device>& x,
                             const Wide<T, Device>& weights, const Geometry& geometry,
                             const CoordinateSet<Device>& target,
                             const RecordedConvOptions<T, Device>& options) {
  return detail::together(x.coords(), target, [&] {
    const double background = options.background;
    return detail::record_convolution(
        exec, background != 0 ? surround(exec, x, geometry, target, background) : x, weights,
        geometry, target, options);
  });
}

template <class T, class Device>
Variable<T, Device> convolve(const Exec<Device>& exec, const Variable<T, Device>& x,
                             const Wide<T, Device>& weights, const Geometry& geometry,
                             const RecordedConvOptions<T, Device>& options) {
  return convolve(exec, x, weights, geometry, output_coords(exec, x.coords(), geometry), options);
}

#define INSTANTIATE(T, Device)                                                         \
  template Variable<T, Device> convolve(LACUNA_ON(T, Device), const Wide<T, Device>&,  \
                                        const Geometry&, const CoordinateSet<Device>&, \
                                        const RecordedConvOptions<T, Device>&);        \
  template Variable<T, Device> convolve(LACUNA_ON(T, Device), const Wide<T, Device>&,  \
                                        const Geometry&, const RecordedConvOptions<T, Device>&);
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna

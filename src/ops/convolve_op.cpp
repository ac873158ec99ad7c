// The sum of upstream * convolution(input, weights) is linear in each of its three factors. Its
// derivative by any one is a kernel of the other two, whose own derivatives are the same kernels.

#include "ops/convolve_op.hpp"

#include <lacuna/coords/kernel_map.hpp>
#include <lacuna/coords/row_list.hpp>
#include <lacuna/ops/pad.hpp>
#include <lacuna/ops/selection.hpp>
#include <lacuna/ops/structured.hpp>

#include "autodiff/node.hpp"
#include "coords/describe.hpp"
#include "core/execution.hpp"
#include "distributed/sum_over_ranks.hpp"
#include "graph/define.hpp"
#include "ops/filter_matrix.hpp"
#include "ops/input_gradient.hpp"
#include "ops/limits.hpp"
#include "ops/support.hpp"
#include "ops/weight_gradient.hpp"

#include <tuple>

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

  /// The launch that rounds them also writes the filters of the input gradient.
  SavedWeights(const Exec<Device>& exec, const Master& weights, const ConvolveOp& op,
               const CoordinateSet<Device>& input, const CoordinateSet<Device>& target)
      : values_(exec, new_tensor<T>(exec, name, weights.coords(), weights.channels()),
                Memory::share),
        node_(TapeAccess::node(weights)),
        transposed_(allocate_buffer<T, Device>(exec, name, weights.features().size())) {
    const std::int32_t groups = op.settings.groups;
    transpose_filters<T, Device>(
        exec, {weights.features().data(), HeldWeights::wide},
        {weights.channels() * groups, weights.coords().capacity() / op.geometry.taps(), groups},
        input, op.geometry, target, transposed_.data, values_.features().data());
  }

  [[nodiscard]] const SparseTensor<T, Device>& tensor() const { return values_.tensor(); }

  [[nodiscard]] HeldWeights for_input_gradient() const {
    if (transposed_.owner) return {transposed_.data, HeldWeights::transposed};
    return {values_.features().data(), HeldWeights::plain};
  }

  /// For a derivative of a gradient. Rounding it again gives the same values.
  [[nodiscard]] Master variable(const Exec<Device>& exec) const {
    Master weights(exec, convert<Accumulator<T>>(exec, tensor()), Memory::share);
    TapeAccess::node(weights) = node_;
    return weights;
  }

 private:
  Variable<T, Device> values_;
  std::shared_ptr<TapeNode<Device>> node_;
  Buffer<T> transposed_;
};

template <class T, class Device>
struct Layer {
  using Tensor = Variable<T, Device>;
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
    const Index3 k = geometry.filter_shape();
    return Weights<const T, Device>(weights.features().data(), weights.capacity() / geometry.taps(),
                                    k[0], k[1], k[2], weights.channels());
  }

  [[nodiscard]] Tensor output(const Exec<Device>& exec, const Tensor& x, const Master& weights,
                              const CoordinateSet<Device>& target) const {
    RecordedConvOptions<T, Device> options;
    static_cast<ConvSettings&>(options) = settings;
    options.mask = mask;
    return convolve(exec, x, weights, geometry, target, options);
  }

  [[nodiscard]] SparseTensor<T, Device> plain_input_gradient(
      const Exec<Device>& exec, const Tensor& y, const SparseTensor<T, Device>& weights,
      const CoordinateSet<Device>& input) const {
    const auto through = [&](const auto& filters) {
      return convolve_input_gradient(exec, y.tensor(), filters, geometry, input, settings);
    };
    return mask ? through(packed(exec, weights)) : through(shaped(weights));
  }

  /// Sets the gradient of input 0. The kernel adds what that has received from other operations,
  /// which spares a pass.
  void set_input_gradient(const Exec<Device>& exec, const Tensor& y,
                          const SavedWeights<T, Device>& weights, const Tensor& x,
                          InputGradients<Device>& gradients) const {
    if (mask) {
      return gradients.set(
          0, Tensor(exec, plain_input_gradient(exec, y, weights.tensor(), x.coords())));
    }
    auto& slot = TapeAccess::slots(gradients).front();
    std::optional<SparseTensor<T, Device>> residual;
    // A rule that was recorded again may have a set of its own, with the same rows.
    if (const Tensor* const earlier = std::get_if<Tensor>(slot.earlier))
      residual.emplace(x.coords(), earlier->features());
    const auto sum = new_tensor<T>(exec, name, x.coords(), x.channels());
    write_input_gradient<T, Device>(exec, y.tensor(), weights.for_input_gradient(), geometry,
                                    settings, sum, residual);
    gradients.set(0, Tensor(exec, sum));
    slot.includes_earlier = residual.has_value();
  }

  [[nodiscard]] Tensor input_gradient(const Exec<Device>& exec, const Tensor& y,
                                      const Master& weights,
                                      const CoordinateSet<Device>& input) const {
    const auto rule = [layer = *this, y, weights] LACUNA_RULE(Tensor) {
      if (gradients.wants(0)) gradients.set(0, layer.output(later, upstream, weights, y.coords()));
      if (gradients.wants(1)) gradients.set(1, layer.weight_gradient(later, upstream, y));
    };
    return record_new(exec, "convolve_input_gradient",
                      plain_input_gradient(exec, y, rounded<T, Device>(exec, weights), input),
                      {y, weights}, rule, Derivatives::higher);
  }

  /// If `may_postpone`, it is sure to be written only after PostponedWork::finish() and
  /// SideStream::join().
  [[nodiscard]] SparseTensor<Accumulator<T>, Device> own_weight_gradient(const Exec<Device>& exec,
                                                                         const Tensor& x,
                                                                         const Tensor& y,
                                                                         bool may_postpone) const {
    const auto lines = row_list<Device>(exec, std::int64_t{y.channels()} * geometry.taps());
    const auto sums = new_tensor<Accumulator<T>>(exec, name, lines, x.channels() / settings.groups);
    const bool postpones = may_postpone && !mask;
    Owner arrays;
    if (postpones && !runs_on_host<Exec<Device>> && !x.coords().communicator().is_distributed()) {
      const std::tuple all(x.tensor(), y.tensor(), sums);
      arrays = std::make_shared<decltype(all)>(all);
    }
    auto rest = start_weight_gradient(exec, x.tensor(), y.tensor(), geometry, settings,
                                      sums.features().data(), {}, arrays);
    if (postpones) {
      PostponedWork::add(x.coords().communicator(), std::move(rest));
    } else {
      PostponedWork::run_now(rest);
    }
    if (mask) mask_in_place(exec, *mask, sums.features());
    return sums;
  }

  [[nodiscard]] Master weight_gradient(const Exec<Device>& exec, const Tensor& x,
                                       const Tensor& y) const {
    const auto rule = [layer = *this, x, y] LACUNA_RULE(Master) {
      if (gradients.wants(0))
        gradients.set(0, layer.input_gradient(later, y, upstream, x.coords()));
      if (gradients.wants(1)) gradients.set(1, layer.output(later, x, upstream, y.coords()));
    };
    const auto sums = own_weight_gradient(exec, x, y, false);
    if (const Communicator& ranks = x.coords().communicator(); sum_block_rows(ranks) == 0) {
      sum_over_ranks<Device>(exec, ranks, name, sums.features().data(), sums.features().size());
    }
    return record_new(exec, "convolve_weight_gradient", sums, {x, y}, rule, Derivatives::higher);
  }
};

/// Whether the pass will leave this input's gradient unread until its end, and sum it over `ranks`
/// itself, in a bucket with others.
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

/// The same as separate operations, which the passes fuse again where a file or an engine can.
template <class T, class Device>
Variable<T, Device> trace_convolution(const Exec<Device>& exec, const Variable<T, Device>& x,
                                      Wide<T, Device> weights, const Geometry& geometry,
                                      const CoordinateSet<Device>& target,
                                      const RecordedConvOptions<T, Device>& options) {
  // A checkpoint holds a layer's own mask beside its weights, and so its graph need not.
  const auto* const saved = Tracer<Device>::current()->saved_as(weights.features().data());
  const bool has_saved_mask = saved != nullptr && saved->mask != nullptr;
  if (has_saved_mask && (!options.mask || options.mask->tiles().data() != saved->mask)) {
    fail(name, "got the pruned weights '", saved->name, "' without their mask, which a ",
         "checkpoint's graph cannot hold");
  }
  if (options.mask && !has_saved_mask) {
    std::optional<Wide<T, Device>> kept;
    {
      const typename Tracer<Device>::Scope pause(nullptr);
      const auto lines = row_list<Device>(exec, weights.coords().capacity());
      kept.emplace(
          exec,
          scale(exec, zero_tensor<Accumulator<T>>(exec, name, lines, weights.channels()), 0, 1));
      mask_in_place(exec, *options.mask, kept->features());
    }
    weights = combine(exec, weights, *kept, Binary::multiply);
  }
  ConvolveOp op{geometry, static_cast<const ConvSettings&>(options)};
  op.settings.report = nullptr;
  auto y = apply<T, Device>(
      exec, op, x, weights, target, options.bias, std::optional<Variable<T, Device>>(),
      Hint<std::optional<StructuredMask<Device>>>{has_saved_mask ? options.mask : std::nullopt});
  if (options.residual) y = combine(exec, y, *options.residual, Binary::add);
  return options.activation.kind == Activation::Kind::none ? y
                                                           : activate(exec, y, options.activation);
}

}  // namespace

Form ConvolveOp::infer(const Forms& inputs) const {
  const Form& weights = inputs[weights_input];
  const std::int64_t groups = settings.groups;
  const std::int64_t outputs = weights.set.rows / geometry.taps();
  if (weights.set.rows % geometry.taps() != 0) {
    misfit("has weights of ", weights.set.rows, " rows, expected ", geometry.taps(),
           " for each output channel");
  }
  if (groups < 1 || outputs % groups != 0) {
    misfit("has ", groups, " groups, expected a divisor of its ", outputs, " output channels");
  }
  if (weights.channels * geometry.taps() > max_filter_values ||
      weights.channels * groups > max_channels) {
    misfit("has more than ", max_channels, " input channels, or ", max_filter_values,
           " weights for one output channel");
  }
  const std::int64_t given = inputs[x_input].channels;
  if (given != 0 && given != weights.channels * groups) {
    misfit("has weights for ", weights.channels * groups, " input channels, but its input has ",
           given);
  }
  for (const Input input : {bias_input, residual_input}) {
    const std::int64_t channels = inputs[input].channels;
    if (channels == 0 || outputs == 0 || channels == outputs) continue;
    misfit("has a ", input == bias_input ? "bias" : "residual", " of ", channels,
           " channels, expected ", outputs);
  }
  const auto& from = inputs[x_input].set.domain;
  const auto& onto = inputs[target_input].set.domain;
  if (is_inverse && from && onto && *from != geometry.inverse().output_domain(*onto)) {
    misfit("has an input on the grid ", describe(*from),
           ", expected the output grid of the convolution that its rulebook names");
  }
  return Form::tensor(inputs[target_input].set, outputs);
}

template <class T, class Device>
Variable<T, Device> ConvolveOp::record(
    const Exec<Device>& exec, const Variable<T, Device>& x,
    const Variable<Accumulator<T>, Device>& weights, const CoordinateSet<Device>& target,
    const std::optional<Variable<Accumulator<T>, Device>>& bias,
    const std::optional<Variable<T, Device>>& residual,
    const Hint<std::optional<StructuredMask<Device>>>& mask) const {
  using Tensor = Variable<T, Device>;
  using Master = Wide<T, Device>;
  const int taps = geometry.taps();
  check_parameter(exec, "weights", weights, weights.coords().capacity() % taps == 0,
                  std::to_string(taps) + " for each output channel,");
  // An activation is fused unless its gradient needs the value from before it.
  const bool fuses = slope_shows_in_output(activation) || !is_recording();
  ConvOptions<T, Device> fused = options_from<T, Device>(settings);
  if (fuses) fused.activation = activation;
  if (residual) fused.residual = residual->tensor();
  if (bias) {
    check_parameter(exec, "a bias", *bias, bias->coords().capacity() == 1, "1");
    fused.bias = Kokkos::subview(rounded<T, Device>(exec, *bias).features(), 0, Kokkos::ALL);
  }
  Layer<T, Device> layer{geometry, settings, mask.held};
  layer.settings.report = nullptr;
  // On a GPU, launches take longer than the work in them. Unfit shapes are refused below.
  const std::int64_t groups = settings.groups;
  const bool transposes = !runs_on_host<Exec<Device>> && sizeof(T) == 2 && !layer.mask &&
                          is_recording() && x.needs_gradient() &&
                          x.channels() == weights.channels() * groups &&
                          weights.coords().capacity() / taps % groups == 0;
  const auto saved = transposes ? SavedWeights<T, Device>(exec, weights, *this, x.coords(), target)
                                : SavedWeights<T, Device>(exec, weights);
  const auto& narrow = saved.tensor();
  const auto y =
      layer.mask
          ? convolve(exec, x.tensor(), layer.packed(exec, narrow).packed, geometry, target, fused)
          : convolve(exec, x.tensor(), layer.shaped(narrow), geometry, target, fused);

  std::optional<Tensor> activated;
  if (fused.activation.kind != Activation::Kind::none) activated = own_result(exec, y);
  const auto rule = [layer, x, saved, activated, applied = fused.activation] LACUNA_RULE(Tensor) {
    const Tensor sum =
        activated ? times_derivative(later, upstream, *activated, applied, 1) : upstream;
    if (gradients.wants(0) && is_recording()) {
      gradients.set(0, layer.input_gradient(later, sum, saved.variable(later), x.coords()));
    } else if (gradients.wants(0)) {
      layer.set_input_gradient(later, sum, saved, x, gradients);
    }
    const Communicator& ranks = x.coords().communicator();
    if (gradients.wants(1)) {
      gradients.set(1, leave_sum_to_pass(gradients, 1, ranks)
                           ? Master(later, layer.own_weight_gradient(later, x, sum, true))
                           : layer.weight_gradient(later, x, sum));
    }
    if (gradients.wants(2)) {
      gradients.set(2, sum_block_rows(ranks) == 0 && leave_sum_to_pass(gradients, 2, ranks)
                           ? Master(later, own_channel_sums(later, sum.tensor()))
                           : total(later, sum, Total::channel_sums));
    }
    gradients.set(3, sum);
  };
  const Tensor result =
      record_new(exec, name, y, {x, weights, bias, residual}, rule, Derivatives::higher);
  return fuses ? result : activate(exec, result, activation);
}

LACUNA_DEFINE_OP(ConvolveOp)

}  // namespace detail

template <class T, class Device>
Variable<T, Device> convolve(const Exec<Device>& exec, const Variable<T, Device>& x,
                             const Wide<T, Device>& weights, const Geometry& geometry,
                             const CoordinateSet<Device>& target,
                             const RecordedConvOptions<T, Device>& options) {
  using namespace detail;
  const CallName call(name);
  const auto on = [&](const Variable<T, Device>& input) {
    if (is_tracing<Device>())
      return trace_convolution(exec, input, weights, geometry, target, options);
    const ConvolveOp op{geometry, static_cast<const ConvSettings&>(options), options.activation};
    return apply<T, Device>(exec, op, input, weights, target, options.bias, options.residual,
                            Hint<std::optional<StructuredMask<Device>>>{options.mask});
  };
  if (options.walls.is_zero() && options.background.is_zero()) return on(x);
  return together(x.coords(), target, [&] {
    return on(pad(exec, x, geometry, target, options.walls, options.background));
  });
}

template <class T, class Device>
Variable<T, Device> convolve(const Exec<Device>& exec, const Variable<T, Device>& x,
                             const Wide<T, Device>& weights, const Geometry& geometry,
                             const RecordedConvOptions<T, Device>& options) {
  const detail::CallName call(detail::name);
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

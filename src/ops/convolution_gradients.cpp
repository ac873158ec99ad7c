#include <lacuna/ops/convolution_gradients.hpp>

#include "coords/describe.hpp"
#include "coords/neighbor_table.hpp"
#include "core/allocate.hpp"
#include "core/instantiate.hpp"
#include "core/runs.hpp"
#include "distributed/sum_over_ranks.hpp"
#include "ops/convolve_with_tile.hpp"
#include "ops/input_gradient.hpp"
#include "ops/limits.hpp"
#include "ops/run_convolution.hpp"
#include "ops/support.hpp"
#include "ops/weight_gradient.hpp"

namespace lacuna {
namespace detail {
namespace {

/// Swaps input and output channels within each group. A thread writes two runs of outputs, which
/// fill a sector of a GPU's memory, and adjacent threads read adjacent inputs.
template <class T, class From>
struct TransposeFilters {
  static constexpr int own_outputs = 2 * run_length;
  const From* weights;
  std::uint32_t outputs;  ///< per group
  std::uint32_t taps;
  std::uint32_t inputs;  ///< per group
  bool flips_taps;
  T* transposed;
  T* rounded;

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t i) const {
    const std::uint32_t filter_values = taps * inputs;
    const std::uint32_t parts = ceil_divide(outputs, +own_outputs);
    const auto line = static_cast<std::uint32_t>(i / filter_values);
    const auto place = static_cast<std::uint32_t>(i - std::int64_t{line} * filter_values);
    const std::int64_t group = line / parts;
    const std::uint32_t first = line % parts * own_outputs;
    const int count = smaller<int>(own_outputs, static_cast<int>(outputs - first));
    const std::int64_t start = (group * outputs + first) * filter_values + place;
    // No load depends on a test, so a GPU thread waits for all at once.
    From given[own_outputs];
    LACUNA_UNROLL
    for (int o = 0; o < own_outputs; ++o)
      given[o] = weights[start + std::int64_t{smaller(o, count - 1)} * filter_values];
    Run<T> values[2];
    LACUNA_UNROLL
    for (int o = 0; o < own_outputs; ++o) {
      const T value = values[o / run_length][o % run_length] = static_cast<T>(given[o]);
      if (rounded != nullptr && o < count) rounded[start + std::int64_t{o} * filter_values] = value;
    }
    const std::uint32_t tap = flips_taps ? taps - 1 - place / inputs : place / inputs;
    T* const to = transposed + ((group * inputs + place % inputs) * taps + tap) * outputs + first;
    store_run(to, smaller(count, +run_length), values[0]);
    if (count > run_length) store_run(to + run_length, count - run_length, values[1]);
  }
};

}  // namespace

template <class T, class Device>
void transpose_filters(const Exec<Device>& exec, HeldWeights weights, FilterShape shape,
                       const CoordinateSet<Device>& input, const Geometry& geometry,
                       const CoordinateSet<Device>& target, T* transposed, T* rounded) {
  const std::uint32_t outputs = shape.outputs / shape.groups;
  const std::uint32_t inputs = shape.inputs / shape.groups;
  const std::uint32_t taps = geometry.taps();
  // A mirrored map serves both ways, with the taps reversed.
  const bool flips_taps = is_own_mirror(input, geometry, target);
  const auto from = [&](const auto* values) {
    using Body = TransposeFilters<T, std::decay_t<decltype(*values)>>;
    for_each_index(
        exec, "lacuna::transpose_filters",
        std::int64_t{shape.groups} * ceil_divide(outputs, +Body::own_outputs) * taps * inputs,
        Body{values, outputs, taps, inputs, flips_taps, transposed, rounded});
  };
  if (weights.form == HeldWeights::wide)
    return from(static_cast<const Accumulator<T>*>(weights.data));
  from(static_cast<const T*>(weights.data));
}

template <class T, class Device>
void write_input_gradient(const Exec<Device>& exec, const SparseTensor<T, Device>& upstream,
                          HeldWeights weights, const Geometry& geometry,
                          const ConvSettings& settings, const SparseTensor<T, Device>& gradient,
                          const std::optional<SparseTensor<T, Device>>& residual) {
  constexpr const char* name = "convolve_input_gradient";
  check_target(name, gradient.coords(), geometry, upstream.coords());
  const bool is_mirrored = is_own_mirror(gradient.coords(), geometry, upstream.coords());
  const std::int32_t outputs = upstream.channels() / settings.groups;
  Buffer<T> storage;
  if (weights.form != HeldWeights::transposed) {
    storage = allocate_buffer<T, Device>(
        exec, name, std::int64_t{gradient.channels()} * geometry.taps() * outputs);
    transpose_filters<T, Device>(
        exec, weights, {gradient.channels(), upstream.channels(), settings.groups},
        gradient.coords(), geometry, upstream.coords(), storage.data, nullptr);
    weights.data = storage.data;
  }
  const Index3 k = geometry.filter_shape();
  ConvOptions<T, Device> options = options_from<T, Device>(settings);
  options.residual = residual;
  convolve_with_tile<T, Device>(
      exec, upstream,
      Weights<const T, Device>(static_cast<const T*>(weights.data), gradient.channels(), k[0], k[1],
                               k[2], outputs),
      is_mirrored ? geometry : geometry.inverse(), gradient, options, std::nullopt);
}

template <class T, class Device>
PostponedWork::Work start_weight_gradient(const Exec<Device>& exec,
                                          const SparseTensor<T, Device>& x,
                                          const SparseTensor<T, Device>& upstream,
                                          const Geometry& geometry, const ConvSettings& settings,
                                          Accumulator<T>* gradient, std::optional<std::size_t> tile,
                                          const Owner& arrays) {
  check_target("convolve_weight_gradient", x.coords(), geometry, upstream.coords());
  const Region region("lacuna::convolve_weight_gradient");
  GradientProblem problem;
  problem.scalar = scalar_type_of<T>;
  problem.groups = settings.groups;
  problem.in_pitch = problem.in_channels = x.channels() / settings.groups;
  problem.out_pitch = problem.out_channels = upstream.channels() / settings.groups;
  problem.input = x.features().data();
  problem.upstream = upstream.features().data();
  problem.sums = gradient;

  // Neither of its operands is 2:4.
  const Kernel wanted = settings.kernel == Kernel::wgmma_sparse ? Kernel::wgmma : settings.kernel;
  Operands operands = operands_of(problem, settings.allow_tf32);
  operands.is_weight_gradient = true;
  KernelPlan plan = plan_kernel<Device>(exec, operands, wanted);
  plan.tile = tile;
  PostponedWork::Work rest = run_weight_gradient<Device>(
      exec, {x.coords(), geometry, upstream.coords(), settings.algorithm}, problem, plan,
      settings.report, arrays);
  if (!rest) return nullptr;
  return [rest = std::move(rest), kept = std::pair(x.features(), upstream.features())] {
    static_cast<void>(kept);
    const Region resumed("lacuna::convolve_weight_gradient");
    return rest();
  };
}

template <class T, class Device>
void write_weight_gradient(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                           const SparseTensor<T, Device>& upstream, const Geometry& geometry,
                           const ConvSettings& settings, Accumulator<T>* gradient,
                           std::optional<std::size_t> tile) {
  PostponedWork::run_now(
      start_weight_gradient(exec, x, upstream, geometry, settings, gradient, tile));
}

}  // namespace detail

template <class T, class Device>
SparseTensor<T, Device> convolve_input_gradient(
    const Exec<Device>& exec, const SparseTensor<T, Device>& upstream,
    const detail::RowMajor<Weights<const T, Device>>& weights, const Geometry& geometry,
    const CoordinateSet<Device>& input, const ConvSettings& settings) {
  using namespace detail;
  constexpr const char* name = "convolve_input_gradient";
  return checked_call<Device>(
      exec, name, {upstream, input},
      {setting_of(geometry), {"groups", settings.groups}, {"input channels", weights.extent(4)}},
      [&] {
        const Index3 k = geometry.filter_shape();
        const Index3 given(weights.extent_int(1), weights.extent_int(2), weights.extent_int(3));
        if (given != k || weights.extent_int(0) != upstream.channels() ||
            !weights.span_is_contiguous()) {
          fail(name, "got weights for ", weights.extent(0), " output channels and kernel size ",
               describe(given), ", expected contiguous ones for ", upstream.channels(), " and ",
               describe(k));
        }
        const std::int64_t inputs = weights.extent_int(4) * std::int64_t{settings.groups};
        check_groups(name, settings.groups, inputs, upstream.channels());
        check_channels(name, inputs);
        check_filter_size(name, weights.extent_int(4) * std::int64_t{geometry.taps()});
        const auto gradient = new_tensor<T>(exec, name, input, static_cast<std::int32_t>(inputs));
        write_input_gradient<T, Device>(exec, upstream, {weights.data(), HeldWeights::plain},
                                        geometry, settings, gradient, {});
        return gradient;
      });
}

template <class T, class Device>
Weights<Accumulator<T>, Device> convolve_weight_gradient(const Exec<Device>& exec,
                                                         const SparseTensor<T, Device>& x,
                                                         const SparseTensor<T, Device>& upstream,
                                                         const Geometry& geometry,
                                                         const ConvSettings& settings) {
  constexpr const char* name = "convolve_weight_gradient";
  return detail::checked_call<Device>(
      exec, name, {x, upstream}, {detail::setting_of(geometry), {"groups", settings.groups}}, [&] {
        detail::check_groups(name, settings.groups, x.channels(), upstream.channels());
        const Index3 k = geometry.filter_shape();
        const auto gradient = detail::allocate<Weights<Accumulator<T>, Device>>(
            exec, name, upstream.channels(), k[0], k[1], k[2], x.channels() / settings.groups);
        detail::write_weight_gradient(exec, x, upstream, geometry, settings, gradient.data(), {});
        if (const Communicator& ranks = x.coords().communicator();
            detail::sum_block_rows(ranks) == 0) {
          detail::sum_over_ranks<Device>(exec, ranks, name, gradient.data(), gradient.size());
        }
        return gradient;
      });
}

#define INSTANTIATE(T, Device)                       \
  LACUNA_COMPILE(convolve_input_gradient<T, Device>) \
  LACUNA_COMPILE(convolve_weight_gradient<T, Device>)
#define INSTANTIATE_DETAIL(T, Device)              \
  LACUNA_COMPILE(transpose_filters<T, Device>)     \
  LACUNA_COMPILE(write_input_gradient<T, Device>)  \
  LACUNA_COMPILE(start_weight_gradient<T, Device>) \
  LACUNA_COMPILE(write_weight_gradient<T, Device>)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)
namespace detail {
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE_DETAIL)
}  // namespace detail

}  // namespace lacuna

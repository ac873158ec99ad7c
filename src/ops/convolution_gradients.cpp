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

/// Swaps input and output channels within each group. A thread writes a run of outputs, and
/// adjacent threads read adjacent inputs.
template <class T>
struct TransposeFilters {
  MasterWeights weights;
  std::uint32_t outputs;  ///< per group
  std::uint32_t taps;
  std::uint32_t inputs;  ///< per group
  bool flips_taps;
  T* transposed;

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t i) const {
    const std::uint32_t filter_values = taps * inputs;
    const std::uint32_t runs = ceil_divide(outputs, run_length);
    const auto line = static_cast<std::uint32_t>(i / filter_values);
    const auto place = static_cast<std::uint32_t>(i - std::int64_t{line} * filter_values);
    const std::int64_t group = line / runs;
    const std::uint32_t first = line % runs * run_length;
    const int count = smaller<int>(run_length, static_cast<int>(outputs - first));
    Run<T> values = {};
    LACUNA_EACH_LANE(o) {
      if (o >= count) continue;
      const std::int64_t from = (group * outputs + first + o) * filter_values + place;
      values[o] = weights.are_wide ? static_cast<T>(static_cast<const float*>(weights.data)[from])
                                   : static_cast<const T*>(weights.data)[from];
    }
    const std::uint32_t tap = flips_taps ? taps - 1 - place / inputs : place / inputs;
    store_run(transposed + ((group * inputs + place % inputs) * taps + tap) * outputs + first,
              count, values);
  }
};

}  // namespace

template <class T, class Device>
void write_input_gradient(const Exec<Device>& exec, const SparseTensor<T, Device>& upstream,
                          MasterWeights weights, const Geometry& geometry,
                          const ConvSettings& settings, const SparseTensor<T, Device>& gradient,
                          const std::optional<SparseTensor<T, Device>>& residual) {
  constexpr const char* name = "convolve_input_gradient";
  check_target(name, gradient.coords(), geometry, upstream.coords());
  // A mirrored map serves both ways, with the taps reversed.
  const bool is_mirrored = is_own_mirror(gradient.coords(), geometry, upstream.coords());
  const std::uint32_t outputs = upstream.channels() / settings.groups;
  const std::uint32_t inputs = gradient.channels() / settings.groups;
  const std::uint32_t taps = geometry.taps();
  const std::int64_t lines = std::int64_t{gradient.channels()} * taps;
  const auto storage = allocate_buffer<T, Device>(exec, name, lines * outputs);
  for_each_index(exec, "lacuna::convolve_input_gradient::transpose",
                 lines * ceil_divide(outputs, run_length),
                 TransposeFilters<T>{weights, outputs, taps, inputs, is_mirrored, storage.data});
  const Index3 k = geometry.filter_shape();
  ConvOptions<T, Device> options = options_from<T, Device>(settings);
  options.residual = residual;
  convolve_with_tile<T, Device>(
      exec, upstream,
      Weights<const T, Device>(storage.data, gradient.channels(), k[0], k[1], k[2], outputs),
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
        write_input_gradient<T, Device>(exec, upstream, {weights.data(), false}, geometry, settings,
                                        gradient, {});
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
  LACUNA_COMPILE(write_input_gradient<T, Device>)  \
  LACUNA_COMPILE(start_weight_gradient<T, Device>) \
  LACUNA_COMPILE(write_weight_gradient<T, Device>)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)
namespace detail {
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE_DETAIL)
}  // namespace detail

}  // namespace lacuna

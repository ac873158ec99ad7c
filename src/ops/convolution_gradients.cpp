#include <lacuna/ops/convolution_gradients.hpp>

#include "coords/describe.hpp"
#include "coords/neighbor_table.hpp"
#include "core/allocate.hpp"
#include "core/instantiate.hpp"

#include "distributed/sum_over_ranks.hpp"
#include "ops/limits.hpp"
#include "ops/run_convolution.hpp"
#include "ops/support.hpp"
#include "ops/weight_gradient.hpp"

namespace lacuna {
namespace detail {
namespace {

struct FilterShape {
  std::int64_t groups;
  std::int64_t outputs;  ///< per group
  std::int64_t taps;
  std::int64_t inputs;  ///< per group
};

/// Swaps input and output channels within each group.
template <class T, class Space>
void transpose_filters(const Space& exec, const T* weights, FilterShape shape, bool flips_taps,
                       T* transposed) {
  for_each_index(
      exec, "lacuna::convolve_input_gradient::transpose",
      shape.groups * shape.inputs * shape.taps * (runs_on_host<Space> ? 1 : shape.outputs),
      KOKKOS_LAMBDA(std::int64_t i) {
        // A CPU thread writes a whole line, to save the divisions.
        const std::int64_t line = runs_on_host<Space> ? i : i / shape.outputs;
        const std::int64_t first = runs_on_host<Space> ? 0 : i % shape.outputs;
        const std::int64_t end = runs_on_host<Space> ? shape.outputs : first + 1;
        const std::int64_t tap =
            flips_taps ? shape.taps - 1 - line % shape.taps : line % shape.taps;
        const std::int64_t input = line / shape.taps % shape.inputs;
        const std::int64_t group = line / shape.taps / shape.inputs;
        for (std::int64_t o = first; o < end; ++o) {
          transposed[line * shape.outputs + o] =
              weights[((group * shape.outputs + o) * shape.taps + tap) * shape.inputs + input];
        }
      });
}

}  // namespace

template <class T, class Device>
PostponedWork::Work start_weight_gradient(const Exec<Device>& exec,
                                          const SparseTensor<T, Device>& x,
                                          const SparseTensor<T, Device>& upstream,
                                          const Geometry& geometry, const ConvSettings& settings,
                                          Accumulator<T>* gradient,
                                          std::optional<std::size_t> tile) {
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
      settings.report);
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
        check_target(name, input, geometry, upstream.coords());

        // A mirrored map serves both ways, with the taps reversed.
        const bool is_mirrored = is_own_mirror(input, geometry, upstream.coords());
        const FilterShape shape{settings.groups, upstream.channels() / settings.groups,
                                geometry.taps(), weights.extent_int(4)};
        const auto storage = allocate_buffer<T, Device>(exec, name, weights.size());
        transpose_filters(exec, weights.data(), shape, is_mirrored, storage.data);
        const Weights<const T, Device> transposed(storage.data, inputs, k[0], k[1], k[2],
                                                  shape.outputs);
        return convolve(exec, upstream, transposed, is_mirrored ? geometry : geometry.inverse(),
                        input, options_from<T, Device>(settings));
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
  LACUNA_COMPILE(start_weight_gradient<T, Device>) \
  LACUNA_COMPILE(write_weight_gradient<T, Device>)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)
namespace detail {
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE_DETAIL)
}  // namespace detail

}  // namespace lacuna

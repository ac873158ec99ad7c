#include <lacuna/ops/convolution.hpp>
#include <lacuna/ops/pad.hpp>

#include "coords/describe.hpp"
#include "coords/neighbor_table.hpp"
#include "core/execution.hpp"
#include "core/fail.hpp"
#include "core/instantiate.hpp"

#include "core/write_watch.hpp"
#include "ops/activate_into.hpp"
#include "ops/convolve_with_tile.hpp"
#include "ops/filter_bank.hpp"
#include "ops/limits.hpp"
#include "ops/run_convolution.hpp"
#include "ops/support.hpp"
#include "ops/wall_settings.hpp"

#include <functional>

namespace lacuna {
namespace detail {
namespace {

constexpr const char* name = "convolve";

template <class T, class Device>
FilterBank bank_of(const Weights<const T, Device>& weights) {
  if (!weights.span_is_contiguous()) fail(name, "got weights with gaps, expected contiguous ones");
  return {weights.data(),
          static_cast<std::int64_t>(weights.size() * sizeof(T)),
          static_cast<std::int64_t>(weights.extent(0)),
          {weights.extent_int(1), weights.extent_int(2), weights.extent_int(3)},
          static_cast<std::int64_t>(weights.extent(4))};
}

template <class T, class Device>
void check_parameters(const SparseTensor<T, Device>& x, const FilterBank& weights,
                      const Geometry& geometry, const ConvOptions<T, Device>& options) {
  if (weights.kernel != geometry.filter_shape()) {
    fail(name, "got weights for kernel size ", describe(weights.kernel), ", expected ",
         describe(geometry.filter_shape()), "; weights are [out, k0, k1, k2, in / groups]",
         geometry.axes() == 4 ? ", with k2 * k3 for k2 on four axes, or else Weights4D" : "",
         geometry.has_tap_set() ? ", and [out, 1, 1, taps, in / groups] for a tap set" : "");
  }
  check_channels(name, weights.outputs);
  const std::int32_t groups = options.groups;
  check_groups(name, groups, x.channels(), weights.outputs);
  if (weights.inputs != x.channels() / groups) {
    fail(name, "got weights for ", weights.inputs, " input channels, expected ",
         x.channels() / groups,
         groups == 1 ? ", as in the input" : ", as in each group of the input");
  }
  check_filter_size(name, weights.inputs * geometry.taps());
  if (const std::int64_t biases = options.bias.size(); biases != 0 && biases != weights.outputs) {
    fail(name, "got a bias of ", biases, " channels, expected ", weights.outputs);
  }
}

template <class View>
bool overlap(const View& a, const void* data, std::int64_t bytes) {
  const std::less<const void*> before;
  return a.size() > 0 && bytes > 0 && before(a.data(), static_cast<const char*>(data) + bytes) &&
         before(data, a.data() + a.size());
}

template <class A, class B>
bool overlap(const A& a, const B& b) {
  return overlap(a, b.data(), b.size() * sizeof(typename B::value_type));
}

template <class T, class Device>
void check_output(const SparseTensor<T, Device>& x, const FilterBank& weights,
                  const SparseTensor<T, Device>& y, const ConvOptions<T, Device>& options) {
  if (y.channels() != weights.outputs) {
    fail(name, "got an output of ", y.channels(), " channels, expected ", weights.outputs);
  }
  const auto& output = y.features();
  if (overlap(output, x.features()) || overlap(output, weights.data, weights.bytes) ||
      overlap(output, options.bias)) {
    fail(name, "the output overlaps the input, weights or bias, expected separate memory");
  }
  if (!options.residual) return;
  const SparseTensor<T, Device>& residual = *options.residual;
  if (!same_coords(residual, y)) {
    fail(name, "got a residual on another coordinate set, expected it on the output's");
  }
  if (residual.channels() != y.channels()) {
    fail(name, "got a residual of ", residual.channels(), " channels, expected ", y.channels());
  }
  if (residual.features().data() != output.data() && overlap(output, residual.features())) {
    fail(name, "the output overlaps part of the residual, expected all of it or none");
  }
}

}  // namespace

template <class T, class Device>
void convolve_with_bank(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                        const FilterBank& weights, const Geometry& geometry,
                        const SparseTensor<T, Device>& y, const ConvOptions<T, Device>& options,
                        std::optional<std::size_t> tile) {
  checked_call<Device>(
      exec, name, {x, y, options.residual ? *options.residual : y},
      {{"output channels", weights.outputs},
       setting_of(geometry),
       {"groups", options.groups},
       {"activation", options.activation.kind},
       {nullptr, options.activation.slope},
       {"background", options.background.first()},
       setting_of(options.walls, options.background),
       {nullptr, options.bias.size()},
       {nullptr, options.residual.has_value()}},
      [&] {
        check_parameters(x, weights, geometry, options);
        check_output(x, weights, y, options);
        check_target(name, x.coords(), geometry, y.coords());
        hand_over_checks(exec, x.coords(), y.coords());
        const Region region("lacuna::convolve");
        const auto input = pad(exec, x, geometry, y.coords(), options.walls, options.background);

        ConvProblem problem;
        problem.scalar = scalar_type_of<T>;
        problem.groups = options.groups;
        problem.in_channels = x.channels() / options.groups;
        problem.out_channels = y.channels() / options.groups;
        problem.input = input.features().data();
        problem.weights = weights.data;
        problem.bias = options.bias.size() != 0 ? options.bias.data() : nullptr;
        problem.residual = options.residual ? options.residual->features().data() : nullptr;
        problem.output = y.features().data();
        const bool fuses = is_fusable(options.activation);
        if (fuses) problem.activation = options.activation;

        KernelPlan plan{Kernel::wgmma_sparse, false, std::nullopt};
        if (!weights.are_panels) {
          plan =
              plan_kernel<Device>(exec, operands_of(problem, options.allow_tf32), options.kernel);
        }
        plan.tile = tile;
        const Algorithm algorithm = weights.are_panels ? Algorithm::precomputed : options.algorithm;
        const KernelChoice choice = run_convolution<Device>(
            exec, {input.coords(), geometry, y.coords(), algorithm}, problem, plan);
        if (!fuses) activate_into(exec, y, options.activation, y);
        if (options.report != nullptr) *options.report = choice;
      });
}

template <class T, class Device>
void convolve_with_tile(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                        const RowMajor<Weights<const T, Device>>& weights, const Geometry& geometry,
                        const SparseTensor<T, Device>& y, const ConvOptions<T, Device>& options,
                        std::optional<std::size_t> tile) {
  together(x.coords(), y.coords(), [&] {
    convolve_with_bank(exec, x, bank_of<T, Device>(weights), geometry, y, options, tile);
  });
}

#define INSTANTIATE_DETAIL(T, Device) LACUNA_COMPILE(convolve_with_bank<T, Device>)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE_DETAIL)

}  // namespace detail

template <class T, class Device>
void convolve_into(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                   const detail::RowMajor<Weights<const T, Device>>& weights,
                   const Geometry& geometry, const SparseTensor<T, Device>& y,
                   const ConvOptions<T, Device>& options) {
  detail::convolve_with_tile(exec, x, weights, geometry, y, options, std::nullopt);
  detail::note_write(y.features());
}

template <class T, class Device>
SparseTensor<T, Device> convolve(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                                 const detail::RowMajor<Weights<const T, Device>>& weights,
                                 const Geometry& geometry, const CoordinateSet<Device>& target,
                                 const ConvOptions<T, Device>& options) {
  return detail::together(x.coords(), target, [&] {
    detail::check_parameters(x, detail::bank_of<T, Device>(weights), geometry, options);
    const auto y = detail::new_tensor<T>(exec, detail::name, target, weights.extent_int(0));
    detail::convolve_with_tile(exec, x, weights, geometry, y, options, std::nullopt);
    return y;
  });
}

template <class T, class Device>
SparseTensor<T, Device> convolve(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                                 const detail::RowMajor<Weights<const T, Device>>& weights,
                                 const Geometry& geometry, const ConvOptions<T, Device>& options) {
  return detail::together(x, [&] {
    detail::check_parameters(x, detail::bank_of<T, Device>(weights), geometry, options);
    return convolve(exec, x, weights, geometry, output_coords(exec, x.coords(), geometry), options);
  });
}

#define LEADING_PARAMETERS(T, Device)                  \
  const Exec<Device>&, const SparseTensor<T, Device>&, \
      const detail::RowMajor<Weights<const T, Device>>&, const Geometry&
#define INSTANTIATE(T, Device)                                                                     \
  template void detail::convolve_with_tile<T, Device>(                                             \
      LEADING_PARAMETERS(T, Device), const SparseTensor<T, Device>&,                               \
      const ConvOptions<T, Device>&, std::optional<std::size_t>);                                  \
  template void convolve_into<T, Device>(LEADING_PARAMETERS(T, Device),                            \
                                         const SparseTensor<T, Device>&,                           \
                                         const ConvOptions<T, Device>&);                           \
  template SparseTensor<T, Device> convolve<T, Device>(                                            \
      LEADING_PARAMETERS(T, Device), const CoordinateSet<Device>&, const ConvOptions<T, Device>&); \
  template SparseTensor<T, Device> convolve<T, Device>(LEADING_PARAMETERS(T, Device),              \
                                                       const ConvOptions<T, Device>&);
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna

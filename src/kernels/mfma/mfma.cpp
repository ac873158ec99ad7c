#include "kernels/mfma/mfma.hpp"

#include "core/instantiate.hpp"
#include "kernels/mfma/bodies.hpp"
#include "kernels/pad_channels.hpp"
#include "kernels/self_check.hpp"

namespace lacuna::detail {
namespace {

template <template <class> class Body, class Space, class Problem>
void launch([[maybe_unused]] const Space& exec, [[maybe_unused]] const char* label,
            [[maybe_unused]] const Problem& problem) {
#if defined(KOKKOS_ENABLE_HIP)
  constexpr bool can_run = true;
#else
  constexpr bool can_run = runs_on_host<Space>;
#endif
  if constexpr (can_run) {
    const auto run = [&](const auto& body) {
      if constexpr (runs_on_host<Space>) {
        for_each_index(exec, label, body.waves(), body);
      } else {
        // Larger blocks would leave a thread too few registers.
        using Policy = Kokkos::RangePolicy<Space, Kokkos::IndexType<std::int64_t>,
                                           Kokkos::LaunchBounds<256, 1>>;
        Kokkos::parallel_for(label, lightweight(Policy(exec, 0, body.waves() * mfma::wave_lanes)),
                             body);
      }
    };
    if (problem.scalar == ScalarType::f16) {
      run(Body<half>{problem});
    } else {
      run(Body<bfloat16>{problem});
    }
  }
}

}  // namespace

template <class Device>
KernelFamily<Device> mfma_family(Kernel kernel, const char* name) {
  KernelFamily<Device> family{kernel, name};
  family.supports = [](const Operands& operands, const Hardware& hardware) {
    return size_of(operands.scalar) == 2 && (hardware.has_mfma || hardware.is_cpu);
  };
  family.suits = [](const Operands&, const Hardware& hardware) { return hardware.has_mfma; };
  family.is_trusted = [](const Exec<Device>& exec, ScalarType scalar) {
    if (scalar == ScalarType::f16) {
      static const bool is_right = agrees_with_portable<Device>(exec, Kernel::mfma, scalar);
      return is_right;
    }
    static const bool is_right = agrees_with_portable<Device>(exec, Kernel::mfma, scalar);
    return is_right;
  };
  family.tiles = [](ScalarType) { return std::vector<Tile>{{mfma::tile_side, mfma::tile_side}}; };
  family.prepare = pad_channels<Device>;
  family.forward = [](const Exec<Device>& exec, const ConvProblem& problem, const KernelPlan&,
                      std::size_t /*tile*/) {
    launch<mfma::Forward>(exec, "lacuna::convolve::mfma", problem);
    return Tile{mfma::tile_side, mfma::tile_side};
  };
  family.gradient_tiles = [](ScalarType) {
    return std::vector<GradientTile>{{mfma::tile_side, mfma::tile_side}};
  };
  family.weight_gradient = [](const Exec<Device>& exec, const GradientProblem& problem,
                              const KernelPlan&) {
    launch<mfma::Gradient>(exec, "lacuna::weight_gradient::mfma", problem);
    return GradientTile{mfma::tile_side, mfma::tile_side};
  };
  return family;
}

#define INSTANTIATE(Device) LACUNA_COMPILE(mfma_family<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail

#pragma once

#include "kernels/families.hpp"
#include "kernels/pad_channels.hpp"
#include "kernels/portable/portable.hpp"

namespace lacuna::detail {

template <class Device>
KernelFamily<Device> portable_family(Kernel kernel, const char* name) {
  KernelFamily<Device> family{kernel, name};
  family.supports = [](const Operands&, const Hardware&) { return true; };
  family.has_depthwise_form = true;
  family.tiles = [](ScalarType) { return portable_tiles(); };
  family.prepare = pad_channels<Device>;
  family.forward = [](const Exec<Device>& exec, const ConvProblem& problem, const KernelPlan& plan,
                      std::size_t index) -> Tile {
    if (plan.is_depthwise) return run_portable_depthwise<Device>(exec, problem);
    const Tile tile = portable_tiles()[index];
    run_portable<Device>(exec, problem, tile);
    return tile;
  };
  family.gradient_tiles = [](ScalarType) { return portable_gradient_tiles(); };
  family.weight_gradient = [](const Exec<Device>& exec, const GradientProblem& problem,
                              const KernelPlan& plan) {
    const GradientTile tile =
        plan.is_depthwise ? GradientTile{1, 1} : portable_gradient_tiles()[*plan.tile];
    run_portable_gradient<Device>(exec, problem, tile);
    return tile;
  };
  return family;
}

}  // namespace lacuna::detail

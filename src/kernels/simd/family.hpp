#pragma once

#include "kernels/families.hpp"
#include "kernels/simd/narrow.hpp"

namespace lacuna::detail {

template <class Device, const InstructionSet* (*instructions)()>
KernelFamily<Device> simd_family(Kernel kernel, const char* name) {
  KernelFamily<Device> family{kernel, name};
  family.supports = [](const Operands&, const Hardware& hardware) {
    return hardware.is_cpu && instructions() != nullptr;
  };
  family.has_depthwise_form = true;
  if constexpr (std::is_same_v<Device, HostDevice>) {
    family.forward = [](const Exec<HostDevice>& exec, const ConvProblem& problem,
                        const KernelPlan& plan, std::size_t /*tile*/) {
      if (problem.scalar == ScalarType::i8)
        return run_simd_int8(exec, *instructions(), problem, plan);
      const std::optional<Tile> narrow = try_simd_narrow(exec, *instructions(), problem, plan);
      return narrow ? *narrow : run_simd(exec, *instructions(), problem, plan);
    };
    family.weight_gradient = [](const Exec<HostDevice>& exec, const GradientProblem& problem,
                                const KernelPlan& plan) {
      return (has_narrow_gradient(problem) ? run_simd_narrow_gradient : run_simd_gradient)(
          exec, *instructions(), problem, plan);
    };
  }
  return family;
}

/// It suits layers of `least_channels` inputs or more, and leaves weight gradients to AVX-512.
template <class Device, const SimdRoutines<std::int32_t>* (*instructions)(), int least_channels>
KernelFamily<Device> simd_bfloat16_family(Kernel kernel, const char* name) {
  KernelFamily<Device> family{kernel, name};
  family.supports = [](const Operands& operands, const Hardware& hardware) {
    return hardware.is_cpu && operands.scalar == ScalarType::bf16 && instructions() != nullptr;
  };
  family.suits = [](const Operands& operands, const Hardware&) {
    return operands.in_channels >= least_channels;
  };
  family.gradient_family = [](const GradientProblem&, const KernelPlan&) {
    return Kernel::simd_avx512;
  };
  if constexpr (std::is_same_v<Device, HostDevice>) {
    family.forward = [](const Exec<HostDevice>& exec, const ConvProblem& problem,
                        const KernelPlan& plan, std::size_t /*tile*/) {
      return run_simd_bfloat16(exec, *instructions(), problem, plan);
    };
  }
  return family;
}

}  // namespace lacuna::detail

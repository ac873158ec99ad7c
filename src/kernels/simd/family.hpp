#pragma once

#include "kernels/families.hpp"
#include "kernels/simd/simd.hpp"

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
      return problem.scalar == ScalarType::i8 ? run_simd_int8(exec, *instructions(), problem, plan)
                                              : run_simd(exec, *instructions(), problem, plan);
    };
    family.weight_gradient = [](const Exec<HostDevice>& exec, const GradientProblem& problem,
                                const KernelPlan& plan) {
      return run_simd_gradient(exec, *instructions(), problem, plan);
    };
  }
  return family;
}

}  // namespace lacuna::detail

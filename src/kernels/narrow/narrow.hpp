#pragma once

#include "kernels/families.hpp"

/// The GPU kernels for a few channels. They take any width and alignment; bodies.hpp has the
/// method, and cuda/mma_narrow.cu a form of it for tensor cores.
namespace lacuna::detail {

template <class Device>
Tile run_narrow(const Exec<Device>& exec, const ConvProblem& problem);

/// How many rows each split of a weight gradient should have.
std::int64_t narrow_split_rows(const GradientProblem& problem);

template <class Device>
GradientTile run_narrow_gradient(const Exec<Device>& exec, const GradientProblem& problem);

bool suits_narrow(const Operands& operands, const Hardware& hardware);

template <class Device>
KernelFamily<Device> narrow_family(Kernel kernel, const char* name) {
  KernelFamily<Device> family{kernel, name};
  family.supports = [](const Operands& operands, const Hardware&) {
    return operands.scalar != ScalarType::i8;
  };
  family.suits = suits_narrow;
  family.reads_row_table = true;
  family.forward = [](const Exec<Device>& exec, const ConvProblem& problem, const KernelPlan&,
                      std::size_t /*tile*/) { return run_narrow<Device>(exec, problem); };
  family.split_rows = narrow_split_rows;
  family.weight_gradient = [](const Exec<Device>& exec, const GradientProblem& problem,
                              const KernelPlan&) {
    return run_narrow_gradient<Device>(exec, problem);
  };
  return family;
}

}  // namespace lacuna::detail

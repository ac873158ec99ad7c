#pragma once

#include "kernels/families.hpp"

/// The GPU kernels for a few channels. They take any width and alignment; bodies.hpp has the
/// method.
namespace lacuna::detail {

template <class Device>
Tile run_narrow(const Exec<Device>& exec, const ConvProblem& problem);

/// How many rows each split of a weight gradient should have.
std::int64_t narrow_split_rows(const GradientProblem& problem);

template <class Device>
GradientTile run_narrow_gradient(const Exec<Device>& exec, const GradientProblem& problem);

/// Matrix units overtake it early, above all for the 16-bit types. Many groups would make
/// its threads read scattered runs.
inline bool suits_narrow(const Operands& operands, const Hardware& hardware) {
  const bool has_matrix_units =
      operands.scalar == ScalarType::f32 ? hardware.has_fast_tf32 : hardware.cuda_generation >= 8;
  int most_products = operands.scalar == ScalarType::f32 && !operands.is_weight_gradient ? 64 : 32;
  // Inputs that are not in fours take a pass each.
  if (size_of(operands.scalar) == 2)
    most_products = operands.is_weight_gradient && operands.in_channels % 4 != 0 ? 4 : 16;
  if (!has_matrix_units) most_products = 256;
  return !hardware.is_cpu && operands.groups < 4 &&
         larger(operands.in_channels, operands.out_channels) <= 16 &&
         operands.in_channels * operands.out_channels <= most_products;
}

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

#pragma once

#include <lacuna/autodiff/operations.hpp>
#include <lacuna/autodiff/record.hpp>

namespace lacuna::detail {

/// norm_gradients(), made of operations on Variables so that it has derivatives itself. It sets the
/// gradients of the input, the weight and the bias, which are inputs 0 to 2.
template <class T, class Device>
void record_norm_gradients(const Exec<Device>& exec, const Variable<T, Device>& upstream,
                           const Variable<T, Device>& x, const Norm& norm,
                           const NormStatistics<Accumulator<T>, Device>& statistics,
                           const std::optional<Wide<T, Device>>& weight,
                           InputGradients<Device>& gradients);

}  // namespace lacuna::detail

#pragma once

#include <lacuna/autodiff/operations.hpp>

namespace lacuna::detail {

/// rectified_norm(), recorded. `residual` must have the shape of `x`.
template <class T, class Device>
Variable<T, Device> record_rectified_norm(const Exec<Device>& exec, const Variable<T, Device>& x,
                                          const Norm& norm,
                                          const std::optional<Wide<T, Device>>& weight,
                                          const std::optional<Wide<T, Device>>& bias,
                                          const NormStatistics<Accumulator<T>, Device>& statistics,
                                          const std::optional<Variable<T, Device>>& residual);

}  // namespace lacuna::detail

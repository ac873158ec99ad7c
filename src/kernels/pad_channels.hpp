#pragma once

#include <lacuna/core/device.hpp>

#include "core/buffer.hpp"
#include "kernels/conv_problem.hpp"

#include <cstdint>

namespace lacuna::detail {

/// Makes the input and the weights whole, aligned chunks, so that awkward widths run on the same
/// kernels as round ones. Those that are not are copied with zeros after each group's channels, and
/// `problem` is pointed at the copies, which the result owns.
template <class Device>
Owner pad_channels(const Exec<Device>& exec, ConvProblem& problem);

/// The same for one matrix of features, with `pitch` values from group to group.
template <class Device>
Owner pad_rows(const Exec<Device>& exec, ScalarType scalar, RowCount rows, int groups,
               const void*& values, std::int32_t& pitch);

}  // namespace lacuna::detail

#pragma once

#include <lacuna/core/device.hpp>

#include "kernels/conv_problem.hpp"

#include <cstdint>

namespace lacuna::detail {

/// Makes the input and the weights whole, aligned chunks, so that awkward widths run on the same
/// kernels as round ones. Those that are not are copied with zeros after each group's channels, and
/// `problem` is pointed at the copies, which the result owns.
template <class Device>
Vector<std::uint32_t, Device> pad_channels(const Exec<Device>& exec, ConvProblem& problem);

}  // namespace lacuna::detail

#pragma once

#include <lacuna/nn/module.hpp>

#include <vector>

namespace lacuna::nn {

/// Gives every rank the parameters, buffers and counters that rank 0 has. Waits for `exec`.
template <class Real, class Device>
void broadcast_state(const Exec<Device>& exec, const Communicator& ranks,
                     ModuleTree<Real, Device>& module);

/// For data parallelism, in which each rank runs a pass of its own on tensors that are not
/// distributed: replaces each gradient by its mean over the ranks, in a few large messages. One
/// that only some ranks have counts as zeros on the others. Call it between backward() and the
/// optimiser's step(). Passes on distributed tensors do not need it. Waits for `exec`, and throws
/// InvalidArgument on all ranks if their parameters differ.
template <class Real, class Device>
void average_gradients(const Exec<Device>& exec, const Communicator& ranks,
                       const std::vector<Parameter<Real, Device>>& parameters);

}  // namespace lacuna::nn

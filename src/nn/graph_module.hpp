#pragma once

#include "nn/saved_network.hpp"

#include <memory>

namespace lacuna::detail {

/// A module that has the layers of `network` and runs its graph, on features of any type. Its
/// tensors get their shapes from `state`, which the caller then loads. Throws InvalidArgument if
/// the graph does not fit the layers. Waits for `exec`.
template <class T, class Device>
std::unique_ptr<nn::Module<T, Device>> graph_module(const Exec<Device>& exec,
                                                    const SavedNetwork& network,
                                                    const nn::State& state,
                                                    const nn::Architecture& architecture);

}  // namespace lacuna::detail

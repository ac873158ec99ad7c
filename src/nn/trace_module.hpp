#pragma once

#include <lacuna/nn/module.hpp>

#include "graph/graph.hpp"

namespace lacuna::detail {

/// What a module does to some examples, operation by operation and with nothing folded. Its
/// parameters and buffers are constants that keep their names. Throws InvalidArgument, naming the
/// layer, for anything that a graph cannot hold, and if the graph does not give the module's very
/// results on other inputs.
template <class T, class Device>
Graph trace_module(const Exec<Device>& exec, nn::Module<T, Device>& module,
                   const std::vector<SparseTensor<T, Device>>& examples);

/// The same with constants that only name entries of the module's state, and with the nodes of
/// training_layers.hpp. It checks the graph on `others`, unless there are none. The thread must not
/// be tracing already.
template <class T, class Device>
Graph trace_for_checkpoint(const Exec<Device>& exec, nn::Module<T, Device>& module,
                           const std::vector<SparseTensor<T, Device>>& examples,
                           const std::vector<SparseTensor<T, Device>>& others);

}  // namespace lacuna::detail

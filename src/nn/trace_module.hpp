#pragma once

#include <lacuna/nn/module.hpp>

#include "graph/graph.hpp"

namespace lacuna::detail {

/// What a module does to some examples, operation by operation and with nothing folded. Its
/// parameters and buffers are constants that keep their names. Throws InvalidArgument, naming the
/// layer, for anything that a graph cannot hold, and if the graph does not give the module's very
/// results on other inputs. For `stops_at_foreign`, see Tracer.
template <class T, class Device>
Graph trace_module(const Exec<Device>& exec, nn::Module<T, Device>& module,
                   const std::vector<SparseTensor<T, Device>>& examples,
                   bool stops_at_foreign = false);

}  // namespace lacuna::detail

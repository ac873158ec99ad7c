#pragma once

#include <lacuna/deploy/model.hpp>
#include <lacuna/nn/module.hpp>

namespace lacuna {

/// Which of the three axes is z. Only the voxelising of a raw scan depends on it.
enum class AxisOrder { zyx, xyz };

struct TraceOptions {
  /// Makes each output on a grid the dense [batch, channels, a0, a1, a2]. The example's grid must
  /// be bounded.
  bool has_dense_output = false;
  AxisOrder order = AxisOrder::zyx;
};

/// What a module in evaluation mode does to one example for each of its inputs, as a Model with its
/// batch norms folded. The examples may have any rows. Those that share a set share their cells in
/// the model too.
///
/// The module may use every built-in operation on Variables. It runs twice: the second time on
/// other cells and values, to check that its operations do not depend on them. If they do, if it
/// calls rows(), batch_size() or item() on its values, or if it uses a rule, a kernel or a set of
/// its own, this throws InvalidArgument and names the cause.
template <class T>
Model trace(const Exec<DefaultDevice>& exec, nn::Module<T>& module,
            const std::vector<SparseTensor<T>>& examples, const TraceOptions& options = {});

/// The same for a module of one input.
template <class T>
Model trace(const Exec<DefaultDevice>& exec, nn::Module<T>& module, const SparseTensor<T>& example,
            const TraceOptions& options = {}) {
  return trace(exec, module, std::vector<SparseTensor<T>>{example}, options);
}

}  // namespace lacuna

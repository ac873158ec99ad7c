#pragma once

#include <lacuna/deploy/model.hpp>
#include <lacuna/nn/module.hpp>

namespace lacuna {

/// Which of the three axes is z. Only the voxelising of a raw scan depends on it.
enum class AxisOrder { zyx, xyz };

struct TraceOptions {
  /// Ends the model with the dense [batch, channels, a0, a1, a2]. The example's grid must be
  /// bounded.
  bool has_dense_output = false;
  AxisOrder order = AxisOrder::zyx;
};

/// What a module in evaluation mode does to `example`, as a Model with its batch norms folded. The
/// example may have any rows. The module may use every kind of convolution but those onto a given
/// set or with a background; linear layers; batch norm; ReLU, leaky ReLU and sigmoid; and sums and
/// concatenations on one set. Anything else throws InvalidArgument, naming the operation.
template <class T>
Model trace(const Exec<DefaultDevice>& exec, nn::Module<T>& module, const SparseTensor<T>& example,
            const TraceOptions& options = {});

}  // namespace lacuna

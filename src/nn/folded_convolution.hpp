#pragma once

#include <lacuna/ops/convolution.hpp>

#include "graph/graph.hpp"
#include "graph/markers.hpp"
#include "nn/live_tensors.hpp"

#include <optional>
#include <vector>

namespace lacuna::detail {

/// A ConvolveOp whose weights and bias come from a module's state, perhaps with norms folded in. It
/// keeps them as the kernel reads them, rounded to `T` and packed if they are pruned, until
/// something that they are made from is written.
template <class T, class Device>
class FoldedConvolution {
  using Real = Accumulator<T>;

 public:
  /// The node must have a weights_entry_of(), and a bias that is the same in every frame, or none.
  FoldedConvolution(const Exec<Device>& exec, const Graph& graph, int node,
                    const LiveTensors<Real, Device>& tensors);

  /// Sets the bias of `options`. The result takes no gradient.
  Variable<T, Device> run(const Exec<Device>& exec, const SparseTensor<T, Device>& x,
                          const Geometry& geometry, const CoordinateSet<Device>& target,
                          ConvOptions<T, Device>& options);

  [[nodiscard]] bool allows_tf32() const { return weights_.allows_tf32(); }

 private:
  struct Prepared {
    Matrix<T, Device> matrix;  ///< it owns `weights`
    Weights<const T, Device> weights;
    Vector<const T, Device> bias;
    std::optional<PackedMatrix<T, Device>> packed;
  };

  /// Nothing if a caller may have written unseen.
  [[nodiscard]] std::optional<std::uint64_t> count_writes() const;
  [[nodiscard]] Prepared prepare(const Exec<Device>& exec) const;

  Geometry geometry_;
  LiveTensor<Real, Device> weights_;
  Graph recipe_;  ///< it has no inputs, and its outputs are the weights and any bias
  std::map<int, LiveTensor<Real, Device>> sources_;  ///< by their nodes in the recipe
  std::vector<decltype(weights_.layer)> layers_;     ///< those that have the sources
  std::optional<std::uint64_t> writes_;              ///< as they were for `prepared_`
  Prepared prepared_;
};

}  // namespace lacuna::detail

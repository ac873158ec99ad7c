#pragma once

#include "graph/value.hpp"
#include "runtime/dense_layout.hpp"
#include "runtime/layer_weights.hpp"

#include <functional>

namespace lacuna::detail {

/// One value of a frame.
struct Held {
  /// A set, a map or a cloud; of a tensor, its set.
  Value<DefaultDevice> handle;
  /// Of a tensor that is alive, row-major and as its Storage says.
  Buffer<char> features = {};

  [[nodiscard]] CoordinateSet<> set() const { return handle.set(); }
  void expire() { features = {}; }
};

/// For each node of a Plan.
using FrameValues = std::vector<Held>;

/// A Plan with its constants on the default device. It runs on any sets: of exact sizes or with
/// capacities, on one rank or many. The engine, calibration, the program and C all use it.
class Executor {
 public:
  /// Waits for `exec`.
  Executor(const Instance& exec, const Graph& graph, const ExecutorSettings& settings);

  [[nodiscard]] const Plan& plan() const { return plan_; }
  [[nodiscard]] const Graph& graph() const { return plan_.graph; }
  /// Whether a node makes features anew in each frame.
  [[nodiscard]] bool computes(int node) const;

  /// Throws InvalidArgument, naming the node, if the graph does not fit these inputs' grids. The
  /// constructor does that if it is given grids.
  void check_grids(const FrameValues& inputs) const;
  /// The values before the first node runs: the inputs, and the constants.
  [[nodiscard]] FrameValues start(FrameValues inputs) const;
  /// Calls `step` for each node in turn, which calls run_node(). Features are dropped as soon as
  /// no later node needs them.
  void walk(FrameValues& values, const std::function<void(int node)>& step) const;

  /// Waits only if the node's operation does. Features that `values[node]` already has may be used
  /// for the result. `overflow` is a flag that a half raises if it is not finite, or null.
  KernelChoice run_node(const Instance& exec, int node, FrameValues& values,
                        std::int32_t* overflow = nullptr,
                        std::optional<std::int32_t> capacity = std::nullopt) const;

  /// From the inputs to the outputs, with sets of exact sizes. `observe` sees each tensor once it
  /// is launched. `places` is empty, or has memory for each output, or none. An output may be
  /// written there if it has just that size, and then has no owner. In half this waits for `exec`,
  /// and throws as check_overflows() does. On distributed sets it is collective.
  [[nodiscard]] FrameValues run(
      const Instance& exec, FrameValues inputs,
      const std::function<void(int node, const FrameValues&)>& observe = {},
      const std::vector<Buffer<char>>& places = {}) const;
  /// Only the sets, of exact sizes, for a plan that does not wait. Waits for `exec`, and throws
  /// InvalidArgument, naming the node, for sets that do not fit.
  [[nodiscard]] FrameValues derive_sets(const Instance& exec, FrameValues inputs) const;

  /// Takes a flag for each node. Throws InvalidArgument, naming the input or the node, for the
  /// first that is raised.
  void check_overflows(const std::int32_t* flags) const;

  /// Of an output that is dense, and whose source lies on `set`.
  [[nodiscard]] DenseForm form_of(const Plan::Output& output, const CoordinateSet<>& set) const;

 private:
  KernelChoice convolve(const Instance& exec, int node, FrameValues& values,
                        std::int32_t* overflow) const;
  void sum(const Instance& exec, int node, FrameValues& values, std::int32_t* overflow) const;
  void call(const Instance& exec, int node, const Op& op, FrameValues& values) const;
  void place_output(int node, const std::vector<Buffer<char>>& places, FrameValues& values) const;
  void scan(const Instance& exec, int node, const FrameValues& values, std::int32_t* flag) const;

  Plan plan_;
  Kernel wanted_;
  int axes_;
  std::int64_t digest_;
  std::vector<bool> has_own_kernel_;
  std::vector<LayerWeights> layers_;  ///< for each node
  FrameValues constants_;
};

/// They share the tensor's memory.
template <class T>
Held held_tensor(const SparseTensor<T>& x) {
  return {x.coords(),
          {reinterpret_cast<char*>(x.features().data()),
           static_cast<std::int64_t>(x.features().size() * sizeof(T)),
           std::make_shared<Matrix<T>>(x.features())}};
}

/// It does not keep the features alive.
template <class T>
SparseTensor<T> borrowed_tensor(const Held& held, std::int32_t channels) {
  const CoordinateSet<> set = held.set();
  return {set, Matrix<T>(reinterpret_cast<T*>(held.features.data), set.capacity(), channels)};
}

}  // namespace lacuna::detail

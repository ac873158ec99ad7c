#pragma once

#include <lacuna/ops/sparse_tensor.hpp>

#include "deploy/layer_weights.hpp"
#include "deploy/shapes.hpp"

#include <functional>

namespace lacuna::detail {

using Sets = std::vector<CoordinateSet<>>;
/// Row-major features for each value of a Plan, or nothing where one is not alive.
using Features = std::vector<Buffer<char>>;

/// A Plan with its weights on the default device. It runs on any sets, distributed ones too.
class Network {
 public:
  Network(const Instance& exec, std::shared_ptr<const Graph> graph,
          const NetworkSettings& settings);

  [[nodiscard]] const Graph& graph() const { return *graph_; }
  [[nodiscard]] const Plan& plan() const { return plan_; }
  [[nodiscard]] ScalarType scalar() const { return scalar_; }

  /// All the graph's sets, from those of its inputs, each of just the size it needs. Waits for
  /// `exec`. Throws InvalidArgument, naming the node, for a grid or sites that do not fit.
  [[nodiscard]] Sets derive_sets(const Instance& exec, Sets sets) const;

  /// Does not wait. `from` and `onto` are the sets of the step's first input and of its output.
  /// `overflow` is as in ConvProblem.
  KernelChoice run_step(const Instance& exec, std::size_t index, const CoordinateSet<>& from,
                        const CoordinateSet<>& onto, Features& features,
                        std::int32_t* overflow = nullptr) const;
  /// Lets go of what no step after this one needs.
  void expire(std::size_t index, Features& features) const;

  /// From the inputs' features to the outputs'. `observe` sees each step once it is launched. In
  /// half it waits for `exec`, and throws as check_overflows() does.
  [[nodiscard]] Features run(
      const Instance& exec, const Sets& sets, Features features,
      const std::function<void(const Plan::Step&, const Features&)>& observe = {}) const;

  /// A frame has a flag for each input and then for each step, raised by a half that is not finite.
  [[nodiscard]] std::size_t overflow_flags() const {
    return graph_->inputs.size() + plan_.steps.size();
  }
  /// Throws InvalidArgument, naming the input or the node, for the first that is raised.
  void check_overflows(const std::int32_t* flags) const;

  /// Of an output that is dense, and whose source lies on `set`.
  [[nodiscard]] DenseForm form_of(const Plan::Output& output, const CoordinateSet<>& set) const;

 private:
  std::shared_ptr<const Graph> graph_;
  Plan plan_;
  ScalarType scalar_;
  Kernel wanted_;
  std::vector<LayerWeights> layers_;  ///< for each step
};

/// They share the tensor's memory.
template <class T>
Buffer<char> features_of(const SparseTensor<T>& x) {
  return {reinterpret_cast<char*>(x.features().data()),
          static_cast<std::int64_t>(x.features().size() * sizeof(T)),
          std::make_shared<Matrix<T>>(x.features())};
}

/// It does not keep the features alive.
template <class T>
SparseTensor<T> borrowed_tensor(const CoordinateSet<>& set, const Buffer<char>& features,
                                std::int32_t channels) {
  return {set, Matrix<T>(reinterpret_cast<T*>(features.data), set.capacity(), channels)};
}

}  // namespace lacuna::detail

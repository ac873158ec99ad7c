#pragma once

#include <lacuna/nn/optimizers.hpp>
#include <lacuna/ops/cross_entropy.hpp>

#include <functional>
#include <memory>
#include <optional>
#include <string>

namespace lacuna::nn {

/// One batch, in the device's memory. Each View that is given has a row for each cell.
template <class T>
struct TrainingFrame {
  /// [N, 4], batch index first, or [N, 5] on a grid of four axes. No cell may repeat.
  detail::RowMajorOf<Matrix<const std::int32_t>> coordinates;
  detail::RowMajorOf<Matrix<const T>> features;
  Labels<> labels = {};
  /// For a loss that compares values.
  detail::RowMajorOf<Matrix<const T>> targets = {};
};

/// A frame's labels and targets, as its loss gets them. Their rows are those of the input's set.
template <class T>
struct Truth {
  Labels<> labels;
  std::optional<SparseTensor<T>> targets;
};

struct TrainingReport : StepReport {
  double loss = 0;
  /// The step ran from its recording, and not as ordinary calls.
  bool was_replayed = false;
};

struct ReplayOptions {
  /// A replay runs none of the host's code, and so cannot see that a loss or a module of your own
  /// would now do something else. Steps that have either are therefore ordinary ones, unless you
  /// promise by this that your code makes the same calls, with the same host numbers, in every
  /// step, and changes nothing outside the network. Tensors on the device may still change.
  bool own_code_is_fixed = false;
  /// The share by which a frame may outgrow the largest so far, at any level, without a new
  /// recording.
  double headroom = 0.125;
};

/// A whole step of training on frames whose cells change: maps, forward pass, loss, backward pass
/// and update. It does what `optimizer.minimize()` does, up to rounding.
///
/// The first two steps are ordinary ones. It then records a step with spare rows at each level, and
/// replays that for every frame that fits. On CUDA the recording is one graph, so the host launches
/// nothing else but the update. A larger frame, or a change to the network's modes, masks or frozen
/// parameters, gets an ordinary step and a new recording.
template <class T>
class TrainingStep {
 public:
  using Instance = Exec<DefaultDevice>;
  using Real = Accumulator<T>;
  using Loss =
      std::function<Variable<Real>(const Instance&, const Variable<T>& output, const Truth<T>&)>;

  /// `network` and `optimizer` must outlive this. Frames lie on `grid`. Without a `loss`, it is the
  /// cross_entropy() of the labels.
  TrainingStep(Module<T>& network, Optimizer<Real>& optimizer, const SetOptions& grid = {},
               Loss loss = nullptr, const ReplayOptions& options = {});
  TrainingStep(TrainingStep&& other) noexcept;
  TrainingStep& operator=(TrainingStep&& other) noexcept;
  ~TrainingStep();

  /// Waits for `exec`. A bad frame throws what the ordinary calls would throw.
  TrainingReport run(const Instance& exec, const TrainingFrame<T>& frame);

  /// Why every step is an ordinary one, such as a loss of your own, a dropout or an operation
  /// that waits for the device. Empty if nothing is known to stand in the way.
  [[nodiscard]] const std::string& obstacle() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace lacuna::nn

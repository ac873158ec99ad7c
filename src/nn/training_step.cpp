// When a step is replayed, when it is an ordinary one, and when it is recorded.

#include <lacuna/autodiff/operations.hpp>
#include <lacuna/nn/training_step.hpp>
#include <lacuna/ops/sums.hpp>

#include "nn/recorded_step.hpp"

namespace lacuna {

struct detail::OptimizerAccess {
  template <class Real>
  static bool has_loss_scale(const nn::Optimizer<Real>& optimizer) {
    return optimizer.config_.loss_scale != 0;
  }
  template <class Real>
  static auto step(nn::Optimizer<Real>& optimizer, const Instance& exec, double scale,
                   bool may_refuse) {
    try {
      return optimizer.step(exec, scale, may_refuse);
    } catch (...) {
      optimizer.clear_gradients();
      throw;
    }
  }
};

namespace nn {

template <class T>
class TrainingStep<T>::State {
  using Recorded = detail::RecordedStep<T>;
  static constexpr const char* name = "TrainingStep";

 public:
  State(Module<T>& network, Optimizer<Real>& optimizer, const SetOptions& grid, Loss loss,
        const ReplayOptions& options)
      : task_{network,
              std::move(loss),
              grid,
              {},
              !detail::OptimizerAccess::has_loss_scale(optimizer)},
        optimizer_(optimizer),
        options_(options),
        has_own_loss_(task_.loss) {
    if (!(options.headroom >= 0 && options.headroom <= 1000))
      detail::fail(name, "got the headroom ", options.headroom, ", expected 0 to 1000");
    detail::check_options(name, grid);
    task_.grid.defer_checks = false;
    if (!task_.loss) {
      task_.loss = [](const Instance& exec, const Variable<T>& output, const Truth<T>& truth) {
        return cross_entropy(exec, output, truth.labels);
      };
    }
    for (const auto& parameter : optimizer.parameters()) task_.leaves.push_back(parameter.value);
  }

  TrainingReport run(const Instance& exec, const TrainingFrame<T>& frame) {
    check(frame);
    detail::NetworkForm form(task_.network, task_.leaves);
    // A network that changes before every step is never recorded.
    const bool is_steady = form == form_;
    if (!is_steady) {
      recorded_.reset();
      obstacle_ = standing_obstacle();
      form_ = std::move(form);
    }
    const auto has_gradient = [](const auto& leaf) { return leaf.gradient().has_value(); };
    const bool is_usual = frame.coordinates.extent(0) != 0 &&
                          std::none_of(task_.leaves.begin(), task_.leaves.end(), has_gradient);
    if (recorded_ && is_usual) {
      if (const auto report = replay(exec, frame)) return *report;
    }
    return run_ordinarily(exec, frame, is_steady && is_usual);
  }

  [[nodiscard]] const std::string& obstacle() const { return obstacle_; }

 private:
  /// One that shows without a step.
  [[nodiscard]] std::string standing_obstacle() const {
    if (task_.grid.communicator.is_distributed()) return "the grid is shared by several ranks";
    if (options_.own_code_is_fixed) return {};
    const std::string own = has_own_loss_ ? "the loss" : detail::find_own_module(task_.network);
    if (own.empty()) return {};
    return own + " is your own code, which a replay would not run; see " +
           "ReplayOptions::own_code_is_fixed";
  }

  void check(const TrainingFrame<T>& frame) const {
    task_.grid.communicator.together([&] {
      const std::size_t rows = frame.coordinates.extent(0);
      const std::size_t columns = 1 + task_.grid.domain.axes();
      if (frame.coordinates.extent(1) != columns) {
        detail::fail(name, "got coordinates of ", frame.coordinates.extent(1),
                     " columns, expected ", columns);
      }
      const auto check_rows = [&](const char* what, std::size_t given, bool may_be_absent) {
        if (given == rows || (given == 0 && may_be_absent)) return;
        detail::fail(name, "got ", given, " rows of ", what, ", expected ", rows,
                     ", one for each cell");
      };
      check_rows("features", frame.features.extent(0), false);
      check_rows("labels", frame.labels.extent(0), true);
      check_rows("targets", frame.targets.extent(0), true);
    });
  }

  /// Nothing, with nothing changed, if the frame needs an ordinary step.
  std::optional<TrainingReport> replay(const Instance& exec, const TrainingFrame<T>& frame) {
    const auto outcome = recorded_->takes(frame)
                             ? recorded_->run(exec, frame, optimizer_.loss_scale())
                             : Recorded::Outcome::outgrown;
    if (outcome == Recorded::Outcome::outgrown) recorded_.reset();
    if (outcome != Recorded::Outcome::done) return std::nullopt;
    recorded_->lend_gradients();
    // If a scale that the pass chose has overflowed, an ordinary step tries smaller ones.
    const auto report = detail::OptimizerAccess::step(optimizer_, exec, recorded_->loss_scale(),
                                                      recorded_->has_chosen_scale());
    if (report) return TrainingReport{*report, recorded_->loss(), true};
    recorded_->undo(exec);
    return std::nullopt;
  }

  TrainingReport run_ordinarily(const Instance& exec, const TrainingFrame<T>& frame,
                                bool may_record) {
    // Lists are shared by all threads, so those that a recording refers to must be made before it.
    if (lists_.empty()) lists_ = {row_list(exec, 1), sample_list(exec, task_.grid.batch_size)};
    detail::HostChanges<Real> changes(task_.network);
    const TrainingReport report = minimize(exec, frame, changes);
    if (!may_record || recorded_ || !obstacle_.empty()) return report;
    release_cached_memory();  // the recording has memory of its own
    try {
      recorded_.emplace(exec, task_, plan_, std::move(changes), frame);
    } catch (const Error& error) {
      obstacle_ = error.what();
    } catch (const std::exception& error) {  // from Kokkos, when CUDA refuses a call in a graph
      obstacle_ = std::string("an operation waits for the device, or allocates: ") + error.what();
    }
    return report;
  }

  /// It also learns the step's maps, and any obstacle that the host can see.
  TrainingReport minimize(const Instance& exec, const TrainingFrame<T>& frame,
                          detail::HostChanges<Real>& changes) {
    const CoordinateSet<> set(
        exec, static_cast<const Matrix<const std::int32_t>&>(frame.coordinates), task_.grid);
    const auto tensor_of = [&](const Matrix<const T>& values) {
      // Nothing writes to a constant.
      return SparseTensor<T>(
          set, Matrix<T>(const_cast<T*>(values.data()), values.extent(0), values.extent(1)));
    };
    Truth<T> truth{frame.labels, std::nullopt};
    if (frame.targets.extent(1) != 0 && frame.targets.extent(0) == frame.coordinates.extent(0))
      truth.targets = tensor_of(frame.targets);
    const Variable<Real> loss =
        task_.loss(exec, task_.network(exec, tensor_of(frame.features)), truth);
    if (std::string found = changes.finish(); !found.empty()) obstacle_ = std::move(found);
    const StepReport report = optimizer_.minimize(exec, loss);
    if (obstacle_.empty()) plan_ = detail::MapPlan(set, options_.headroom, plan_);
    return {report, item(exec, loss), false};
  }

  detail::TrainingTask<T> task_;
  Optimizer<Real>& optimizer_;
  ReplayOptions options_;
  bool has_own_loss_;
  std::vector<CoordinateSet<>> lists_;
  detail::NetworkForm form_;
  detail::MapPlan plan_;
  std::string obstacle_;
  std::optional<Recorded> recorded_;
};

template <class T>
TrainingStep<T>::TrainingStep(Module<T>& network, Optimizer<Real>& optimizer,
                              const SetOptions& grid, Loss loss, const ReplayOptions& options)
    : state_(std::make_unique<State>(network, optimizer, grid, std::move(loss), options)) {}

template <class T>
TrainingStep<T>::TrainingStep(TrainingStep&& other) noexcept = default;

template <class T>
TrainingStep<T>& TrainingStep<T>::operator=(TrainingStep&& other) noexcept = default;

template <class T>
TrainingStep<T>::~TrainingStep() = default;

template <class T>
TrainingReport TrainingStep<T>::run(const Instance& exec, const TrainingFrame<T>& frame) {
  return state_->run(exec, frame);
}

template <class T>
const std::string& TrainingStep<T>::obstacle() const {
  return state_->obstacle();
}

template class TrainingStep<double>;
template class TrainingStep<float>;
template class TrainingStep<half>;
template class TrainingStep<bfloat16>;

}  // namespace nn
}  // namespace lacuna

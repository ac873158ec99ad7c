// The forward and backward pass of a TrainingStep, on sets with capacities and in memory of its
// own. Nothing in it waits, so it can be a CUDA graph. Whatever goes wrong on the device is
// reported at its end, and the pass is then undone.

#pragma once

#include <lacuna/coords/row_list.hpp>
#include <lacuna/nn/training_step.hpp>

#include "autodiff/loss_scale.hpp"
#include "coords/set_state.hpp"
#include "core/copy_bytes.hpp"
#include "core/pinned.hpp"
#include "core/side_stream.hpp"
#include "nn/network_watch.hpp"
#include "runtime/map_plan.hpp"
#include "runtime/port_kernels.hpp"

namespace lacuna::detail {

/// What a TrainingStep was made from.
template <class T>
struct TrainingTask {
  nn::Module<T>& network;
  typename nn::TrainingStep<T>::Loss loss;
  SetOptions grid;
  std::vector<Variable<Accumulator<T>>> leaves;  ///< the optimiser's parameters
  bool chooses_loss_scale;
};

template <class T>
class RecordedStep {
  using Real = Accumulator<T>;
  using Frame = nn::TrainingFrame<T>;

 public:
  enum class Outcome { done, outgrown, faulty };

  /// Rehearses on `frame`, which an ordinary step has just taken, and leaves the network as it was.
  /// Throws if the pass cannot do without waiting.
  RecordedStep(const Instance& exec, const TrainingTask<T>& task, MapPlan plan,
               HostChanges<Real> changes, const Frame& frame)
      : task_(task),
        plan_(std::move(plan)),
        changes_(std::move(changes)),
        row_bytes_(row_bytes_of(frame)),
        backup_(exec, task.network),
        ports_(pinned<Port>(exec, port_count)),
        statuses_(pinned<SetStatus>(exec, plan_.sets.size() + 1)),
        scale_(pinned<double>(exec, 1)),
        loss_(pinned<Real>(exec, 1)),
        streams_(exec, true) {
    connect(frame, 1);
    backup_.save(exec);
    try {
      // As in an engine, the pool has settled once a pass needs no new block.
      for (std::uint64_t blocks = ~0ULL; blocks != pool_.blocks_made();) {
        blocks = pool_.blocks_made();
        launch(exec);
        undo(exec);
      }
      gradients_.clear();
      const PoolScope scope(pool_);
      streams_.capture([this] { enqueue(); });
    } catch (...) {
      undo(exec);
      throw;
    }
    changes_.set_passes(0);
  }

  /// Whether it has the frame's columns, and room for its rows.
  [[nodiscard]] bool takes(const Frame& frame) const {
    return frame.coordinates.extent_int(0) <= plan_.sets.front().capacity &&
           row_bytes_of(frame) == row_bytes_;
  }

  /// Waits for `exec`. After any outcome but `done`, the network is as it was.
  Outcome run(const Instance& exec, const Frame& frame, double given_scale) {
    connect(frame, given_scale);
    launch(exec);
    const SetStatus* const first = statuses_.data;
    const SetStatus* const end = first + statuses_.size;
    if (loss_scale() != 0 && std::none_of(first, end, std::mem_fn(&SetStatus::has_fault))) {
      changes_.set_passes(1);
      backup_.note_writes();
      return Outcome::done;
    }
    undo(exec);
    const auto is_outgrown = [](const SetStatus& status) { return status.needed > status.rows; };
    return std::any_of(first, end, is_outgrown) ? Outcome::outgrown : Outcome::faulty;
  }

  /// Takes back what the last pass did to the network.
  void undo(const Instance& exec) {
    changes_.set_passes(0);
    backup_.restore(exec);
    wait_for(exec);
  }

  /// Puts the last pass's gradients on the leaves. They stay in this step's memory.
  void lend_gradients() const {
    for (std::size_t i = 0; i < gradients_.size(); ++i) {
      const auto& node = TapeAccess::node(task_.leaves[i]);
      if (!gradients_[i]) continue;
      node->gradient = gradients_[i];
      node->gradient_scale = loss_scale();
    }
  }

  [[nodiscard]] double loss() const { return *loss_.data; }
  [[nodiscard]] double loss_scale() const { return *scale_.data; }
  [[nodiscard]] bool has_chosen_scale() const { return has_chosen_scale_; }

 private:
  static constexpr const char* name = "TrainingStep";
  enum PortIndex { features_port, labels_port, targets_port, port_count };

  template <class Value>
  static Buffer<Value> pinned(const Instance& exec, std::size_t count) {
    const auto size = static_cast<std::int64_t>(count);
    const Buffer<char> bytes = allocate_pinned(exec, name, size * std::int64_t{sizeof(Value)});
    return {reinterpret_cast<Value*>(bytes.data), size, bytes.owner};
  }

  /// For each port, and 0 for what the frame lacks.
  static std::array<std::size_t, port_count> row_bytes_of(const Frame& frame) {
    return {frame.features.extent(1) * sizeof(T),
            frame.labels.size() != 0 ? sizeof(std::int32_t) : 0,
            frame.targets.size() != 0 ? frame.targets.extent(1) * sizeof(T) : 0};
  }

  void connect(const Frame& frame, double given_scale) {
    const std::int32_t rows = frame.coordinates.extent_int(0);
    const void* const values[] = {frame.features.data(), frame.labels.data(), frame.targets.data()};
    for (int port = 0; port < port_count; ++port)
      ports_.data[port] = {const_cast<void*>(values[port]), nullptr, nullptr, rows};
    ports_.data[features_port].coordinates = const_cast<std::int32_t*>(frame.coordinates.data());
    ports_.data[features_port].columns = frame.coordinates.extent_int(1);
    *scale_.data = given_scale;
    changes_.remember();
  }

  void launch(const Instance& exec) {
    if (streams_.has_graph()) return streams_.replay(exec);
    gradients_.clear();
    const PoolScope scope(pool_);
    try {
      streams_.run(exec, [this] { enqueue(); });
    } catch (...) {
      undo(exec);
      throw;
    }
  }

  void enqueue() {
    const Instance& exec = streams_[0];
    const std::int32_t capacity = plan_.sets.front().capacity;
    backup_.save(exec);
    const auto ports = allocate_buffer<Port, DefaultDevice>(exec, name, port_count);
    const auto fault = allocate_buffer<std::int32_t, DefaultDevice>(exec, name, 1);
    load_ports(exec, ports_.data, port_count, ports.data, fault.data);
    const auto stage = [&](PortIndex port) {
      return stage_input(exec, ports.data + port, task_.grid, capacity,
                         static_cast<std::int64_t>(row_bytes_[port]), {fault.data});
    };
    const StagedInput input = stage(features_port);
    SetOptions options = task_.grid;
    options.defer_checks = true;
    options.memory = Memory::share;
    const auto set = Access::create<DefaultDevice>(exec, input.coordinates,
                                                   DeviceCount<>(input.rows.data), options);
    PlannedMaps maps(plan_, set, fault.data, streams_);

    const auto tensor_of = [&](const Buffer<char>& values, PortIndex port) {
      return SparseTensor<T>(set, Matrix<T>(reinterpret_cast<T*>(values.data), capacity,
                                            row_bytes_[port] / sizeof(T)));
    };
    nn::Truth<T> truth;
    Buffer<char> labels;
    Buffer<char> targets;
    if (row_bytes_[labels_port] != 0) {
      labels = stage(labels_port).features;
      truth.labels = Vector<std::int32_t>(reinterpret_cast<std::int32_t*>(labels.data), capacity);
    }
    if (row_bytes_[targets_port] != 0) {
      targets = stage(targets_port).features;
      truth.targets = tensor_of(targets, targets_port);
    }
    const Variable<T> x(exec, tensor_of(input.features, features_port), Memory::share);
    const Variable<Real> loss = task_.loss(exec, task_.network(exec, x), truth);
    const ByteCopy value{loss.features().data(), loss_.data, sizeof(Real)};
    copy_bytes<DefaultDevice>(exec, &value, 1);

    maps.join();
    const SideStream::Loan second(streams_[1]);
    has_chosen_scale_ =
        backward_without_waiting(exec, loss, task_.leaves, task_.chooses_loss_scale, scale_.data);
    for (const Variable<Real>& leaf : task_.leaves) {
      const auto& node = TapeAccess::node(leaf);
      gradients_.push_back(node ? std::exchange(node->gradient, std::nullopt) : std::nullopt);
    }
    report_statuses(exec, maps.sets(), fault.data, statuses_.data);
  }

  const TrainingTask<T>& task_;
  MapPlan plan_;
  HostChanges<Real> changes_;
  std::array<std::size_t, port_count> row_bytes_;
  BufferBackup<Real> backup_;
  // The device reads or writes these in each pass.
  Buffer<Port> ports_;
  Buffer<SetStatus> statuses_;
  Buffer<double> scale_;
  Buffer<Real> loss_;

  bool has_chosen_scale_ = false;
  Streams streams_;
  Pool pool_{true};
  std::vector<std::optional<AnyVariable<DefaultDevice>>> gradients_;  ///< for each leaf
};

}  // namespace lacuna::detail

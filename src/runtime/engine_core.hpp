#pragma once

#include <lacuna/deploy/engine.hpp>

#include "core/execution.hpp"
#include "core/pool.hpp"
#include "runtime/frame_pass.hpp"

namespace lacuna::detail {

struct RawInput {
  const std::int32_t* coordinates = nullptr;
  const void* features = nullptr;
  std::int64_t rows = 0;
  std::int64_t columns = 4;
  std::int64_t channels = 0;
  const std::int32_t* count = nullptr;
  std::optional<CoordinateSet<>> set = {};  ///< in place of the coordinates
};

/// Without values, the engine's own.
struct RawBuffer {
  void* values = nullptr;
  std::int64_t value_count = 0;
  std::int32_t* coordinates = nullptr;
  std::int64_t coordinate_rows = 0;
  std::int64_t columns = 4;
};

struct RawOutput {
  std::vector<std::int64_t> shape;
  bool is_dense = false;
  Storage form;
  std::int64_t value_count = 0;
  const void* values = nullptr;
  const std::int32_t* coordinates = nullptr;
  std::int32_t columns = 4;
  bool is_list = false;
  /// Each rank has a part of it, and not the whole.
  bool is_distributed = false;
};

/// How several ranks share a frame.
enum class Sharing {
  by_caller,  ///< as EngineOptions::communicator says
  /// Each rank has one stretch of every input and output, as it would of a file. The engine
  /// balances the work between them.
  in_stretches,
};

/// An Engine of any scalar type, which has the contracts. It is made and freed under a FenceLock.
///
/// Sets have capacities, and only the device knows their rows, so every frame takes the same
/// launches. A frame that the device finds fault with is *measured*: its sets are built again at
/// their exact sizes, which either explains what is wrong with it or tells how far to grow.
///
/// A model that has to wait for row counts, a grid on several ranks, or a frame that comes with a
/// set takes the *direct* path: it runs at its exact sizes, and finds the maps that its sets cache.
class EngineCore {
 public:
  EngineCore(const Instance& exec, const Model& model, ScalarType scalar,
             const EngineOptions& options, Sharing sharing = Sharing::by_caller);

  /// Their types are known from the start.
  [[nodiscard]] const std::vector<RawOutput>& outputs() const { return outputs_; }
  const std::vector<RawOutput>& run(const Instance& exec, const std::vector<RawInput>& inputs,
                                    const std::vector<RawBuffer>& buffers = {});
  std::vector<LayerReport> profile(const Instance& exec, const std::vector<RawInput>& inputs);

  [[nodiscard]] const Communicator& ranks() const { return options_.communicator; }
  [[nodiscard]] std::int64_t repeated_rows() const { return repeated_rows_; }
  [[nodiscard]] std::int64_t warm_ups() const { return warm_ups_; }
  [[nodiscard]] bool has_graph() const { return streams_.has_graph(); }
  [[nodiscard]] std::size_t memory_bytes();

 private:
  struct OwnOutput {
    Buffer<char> values;
    Buffer<std::int32_t> coordinates;
  };
  struct ExactInputs {
    FrameValues values;
    std::vector<std::int32_t> given_rows;
  };

  void describe_inputs(const std::vector<Domain>& grids);
  void describe_outputs();
  void hold_lists(const Instance& exec);
  void allocate_pinned_memory();
  void check_set(const std::vector<RawInput>& inputs, std::size_t index) const;
  void connect_inputs(const std::vector<RawInput>& inputs);
  /// `rooms` has the rows of each set, for the outputs that have no buffer.
  void connect_outputs(const Instance& exec, const std::vector<RawBuffer>& buffers,
                       const std::vector<std::int32_t>& rooms);
  void check_overlaps() const;
  [[nodiscard]] Port own_port(const Instance& exec, std::size_t index, std::int32_t room);
  [[nodiscard]] ExactInputs exact_inputs(const Instance& exec,
                                         const std::vector<RawInput>& inputs = {}) const;
  void run_directly(const Instance& exec, const std::vector<RawInput>& given,
                    const std::vector<RawBuffer>& buffers);
  bool lend_outputs(const Instance& exec, const FrameValues& values);
  void make_room(const Instance& exec);
  void warm_up(const Instance& exec, const std::vector<RawBuffer>& buffers);
  void settle(const Instance& exec);
  void launch(const Instance& exec);
  [[nodiscard]] bool is_frame_sound() const;
  [[nodiscard]] std::int32_t active_rows(int set) const;
  void collect_outputs(const std::function<std::int32_t(int set)>& rows_of);

  EngineOptions options_;
  Sharing sharing_;
  Streams streams_;
  Pool lasting_{true};  ///< weights and outputs
  Pool working_{true};  ///< all that the graph refers to
  std::optional<Executor> executor_;
  std::vector<CoordinateSet<>> lists_;
  std::vector<ModelInput> inputs_;
  std::vector<std::string> output_names_;
  int axes_;
  bool is_direct_ = false;
  Kokkos::View<char*, PinnedSpace> pinned_;
  FrameSetup setup_;
  std::vector<OwnOutput> own_;
  std::vector<OwnOutput> spare_;  ///< takes turns with an output that comes back as an input
  std::vector<RawOutput> outputs_;
  /// By node, for the direct path. The capacities belong to the graph.
  std::vector<std::int32_t> direct_rooms_;
  FrameValues lent_;  ///< see lend_outputs()
  bool is_warm_ = false;
  std::int64_t warm_ups_ = 0;
  std::int64_t repeated_rows_ = 0;
};

}  // namespace lacuna::detail

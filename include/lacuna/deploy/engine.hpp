#pragma once

#include <lacuna/coords/coordinate_set.hpp>
#include <lacuna/coords/domain.hpp>
#include <lacuna/coords/point_cloud.hpp>
#include <lacuna/core/detail/row_major.hpp>
#include <lacuna/core/device.hpp>
#include <lacuna/core/scalar.hpp>
#include <lacuna/deploy/model.hpp>
#include <lacuna/deploy/quantization.hpp>
#include <lacuna/distributed/communicator.hpp>
#include <lacuna/kernels/kernel.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace lacuna {

namespace detail {
class EngineCore;
}  // namespace detail

struct EngineOptions {
  /// One for each input of the model, or none for the grids that it was exported for.
  std::vector<Domain> grids = {};
  /// Likewise, where the model does not say.
  std::vector<std::int32_t> channels = {};
  std::int32_t batch_size = 1;
  Quantization quantization = Quantization::none;
  /// See ConvOptions.
  bool allow_tf32 = false;
  Kernel kernel = Kernel::automatic;
  /// The share by which a frame may outgrow the largest so far, at any level, without a warm-up.
  double headroom = 0.125;
  /// The room that every level has from the first frame on.
  std::int32_t reserved_rows = 0;
  /// Merges repeated coordinates from the first frame on, and not only once it has met some.
  bool expects_repeats = false;
  /// On CUDA, replays each frame as one graph, unless a Kokkos tool is loaded.
  bool uses_graph = true;
  /// On CUDA, builds later maps on other streams while earlier layers compute.
  bool overlaps_maps = true;
  /// The ranks that share the grid. Each then passes the cells that it owns, and gets its own rows
  /// of a sparse output and the whole of a dense one. The constructor, run() and profile() are
  /// collective.
  Communicator communicator = {};
  /// Has classify() skip the check that its points are like those of training.
  bool allows_unlike = false;
};

/// One frame of one input, in the device's memory. Of repeated coordinates the first row counts.
template <class T>
struct EngineInput {
  EngineInput(const detail::RowMajorOf<Matrix<const std::int32_t>>& its_coordinates,
              const detail::RowMajorOf<Matrix<const T>>& its_features)
      : coordinates(its_coordinates), features(its_features) {}
  /// For an input that is a list of rows, such as points.
  explicit EngineInput(const detail::RowMajorOf<Matrix<const T>>& its_features)
      : features(its_features) {}
  /// For cells that stay from frame to frame. The set keeps their maps, so only its first frame
  /// builds any. It has the engine's grid, batch size and ranks, and the input's stride tag.
  EngineInput(const CoordinateSet<>& its_set,
              const detail::RowMajorOf<Matrix<const T>>& its_features)
      : features(its_features), set(its_set) {}

  /// [N, 4], batch index first, or [N, 5] on a grid of four axes. A 2D model takes [N, 3] too.
  /// Inputs that share their cells in the model must have the same rows.
  Matrix<const std::int32_t> coordinates;
  Matrix<const T> features;
  /// If set, only so many rows count. It is read on the device.
  std::optional<DeviceCount<>> rows;
  /// In place of `coordinates` and `rows`. Inputs that share their cells must have the same one.
  std::optional<CoordinateSet<>> set;
};

/// Memory of the caller's for one output, which may be larger than needed. It has values of the
/// output's type, or else nothing, and then the engine uses its own.
template <class T>
struct EngineBuffer {
  EngineBuffer() = default;
  EngineBuffer(const Vector<T>& its_values) : values(its_values) {}
  EngineBuffer(const Vector<T>& its_values,
               const detail::RowMajorOf<Matrix<std::int32_t>>& its_coordinates)
      : values(its_values), coordinates(its_coordinates) {}

  Vector<T> values;
  Vector<std::int8_t> int8_values;
  /// [rows, 4] for a sparse output, or [rows, 5] on a grid of four axes. It may be left out.
  Matrix<std::int32_t> coordinates;
};

/// These Views own nothing. The engine's memory stays as it is until its next run, which may take
/// them as inputs.
template <class T>
struct EngineOutput {
  /// [rows, channels] if it is sparse.
  std::vector<std::int64_t> shape;
  bool is_dense = false;
  Vector<const T> values;  ///< row-major
  /// A dense output that the model quantises has these instead, in steps of `int8_step`.
  Vector<const std::int8_t> int8_values;
  float int8_step = 0;
  /// Of a sparse output, unless its grid has four axes.
  CoordinateView<> coordinates;
  /// The same for any grid: [rows, 4] or [rows, 5].
  Matrix<const std::int32_t> cells;
};

struct LayerReport {
  std::string name;  ///< of all the nodes that were fused into it
  std::int64_t input_rows = 0;
  std::int64_t output_rows = 0;
  std::int32_t input_channels = 0;
  std::int32_t output_channels = 0;
  std::string precision;
  std::string kernel;
  double map_milliseconds = 0;
  double milliseconds = 0;
};

/// Runs a Model on frame after frame, on the default device, with features of type `T`.
///
/// The first frame, and any that outgrows the engine's room, is a *warm-up*, which takes as long as
/// several frames. Every other frame allocates no device memory, and waits for the device once.
/// That does not hold on several ranks, for a model whose row counts depend on its values, as with
/// pruning, or for a frame that comes with a set. Those run at their exact sizes, as a module does.
///
/// An engine serves one thread at a time, and several may run at once. On CUDA a warm-up captures a
/// graph. That fails with an error if the caller's own code fences the whole device from another
/// thread just then; `uses_graph = false` avoids it. Like a View, an engine goes before Kokkos
/// does.
template <class T>
class Engine {
  static_assert(detail::is_scalar<T>, "lacuna: T is double, float, half or bfloat16");

 public:
  /// Copies the weights to the device, and waits. Throws InvalidArgument, naming the node, if the
  /// model does not fit the grids.
  Engine(const Exec<DefaultDevice>& exec, const Model& model, const EngineOptions& options = {});
  Engine(Engine&& other) noexcept;
  Engine& operator=(Engine&& other) noexcept;
  ~Engine();

  /// Runs in order on `exec`, and returns when the outputs are ready. `buffers` is empty or has an
  /// entry for each output. Throws InvalidArgument for a coordinate outside its grid, for a buffer
  /// that overlaps an input or another buffer, and in half for an input that is not finite or a
  /// value that overflows anywhere in the network. Throws CapacityExceeded for a buffer of too few
  /// rows. The buffers then hold nothing of use, and the engine stays usable.
  const std::vector<EngineOutput<T>>& run(const Exec<DefaultDevice>& exec,
                                          const std::vector<EngineInput<T>>& inputs,
                                          const std::vector<EngineBuffer<T>>& buffers = {});

  /// The class id of each raw point, for a model that has a Preprocessing. `points` is a float or
  /// double View of [N, x, y, z and the feature columns], in any layout. It is turned into voxels
  /// on the device, in memory from the shared pool, and those are one frame. Returns when the
  /// classes are ready, and throws as VoxelizedPoints and run() do. On several ranks it is
  /// collective, and each gives any of the points.
  template <class View>
  Vector<std::int32_t> classify(const Exec<DefaultDevice>& exec, const View& points) {
    return classify_any(exec, detail::any_positions<DefaultDevice>(points));
  }

  /// Runs a frame one layer at a time, and keeps no output.
  std::vector<LayerReport> profile(const Exec<DefaultDevice>& exec,
                                   const std::vector<EngineInput<T>>& inputs);

  /// How many rows of the last frame were left out as repeats.
  [[nodiscard]] std::int64_t repeated_rows() const;
  [[nodiscard]] std::int64_t warm_ups() const;
  [[nodiscard]] bool has_graph() const;
  /// All that it holds on the device, weights included. memory_usage() does not count this.
  [[nodiscard]] std::size_t memory_bytes() const;

 private:
  [[nodiscard]] detail::EngineCore& core() const;
  Vector<std::int32_t> classify_any(const Exec<DefaultDevice>& exec,
                                    const detail::AnyPositions<DefaultDevice>& points);

  std::unique_ptr<detail::EngineCore> core_;
  std::vector<EngineOutput<T>> outputs_;
  std::optional<Preprocessing> preprocessing_;
  bool allows_unlike_ = false;
};

}  // namespace lacuna

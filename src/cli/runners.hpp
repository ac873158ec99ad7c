#pragma once

#include <lacuna/deploy/engine.hpp>
#include <lacuna/ops/sparse_tensor.hpp>

#include "cli/frames.hpp"

#include <memory>

namespace lacuna::cli {

/// This rank's part of an output, in host memory.
struct HostOutput {
  std::vector<std::int64_t> shape;
  detail::ScalarType type;
  std::vector<char> values;
  std::optional<std::vector<Coordinate>> cells;  ///< unless it is dense
};

/// A model with one frame on the device: in an engine, or shared between ranks.
class Runner {
 public:
  virtual ~Runner() = default;

  /// Runs the first `share` of each input's rows, with every map built anew, and waits.
  virtual void run(double share) = 0;
  /// Of the last run.
  [[nodiscard]] virtual std::vector<HostOutput> outputs() = 0;
  [[nodiscard]] virtual std::int64_t repeated_rows() const = 0;
  /// Empty on several ranks.
  [[nodiscard]] virtual std::vector<LayerReport> profile() { return {}; }
  /// Null unless the row count is read on the device.
  [[nodiscard]] virtual const void* row_count_address() const { return nullptr; }
};

std::unique_ptr<Runner> make_runner(const Model& model, const Frame& frame,
                                    detail::ScalarType scalar, const EngineOptions& options,
                                    bool counts_on_device, const Communicator& ranks);

/// Of repeated coordinates, it keeps the first.
SparseTensor<float> float_tensor(const detail::Voxels& voxels, const SetOptions& options);

}  // namespace lacuna::cli

#pragma once

#include "cli/frames.hpp"
#include "deploy/classify.hpp"

namespace lacuna::cli {

/// This rank's stretch of an output, in host memory.
struct HostOutput {
  std::vector<std::int64_t> shape;  ///< of the whole
  detail::ScalarType type;
  std::vector<char> values;
  /// Of the cells. It is 0 for an output that is dense or a list, and so has none.
  int axes = 0;
  std::vector<std::int32_t> cells = {};
};

/// An engine, with one frame on the device. On several ranks, its calls are collective.
class Runner {
 public:
  Runner(const Frames& frames, const Frame& frame, detail::ScalarType scalar,
         const EngineOptions& options, bool counts_on_device);

  /// Runs the first `share` of each input's rows, with all voxels and maps made anew, and waits.
  void run(double share);
  /// Of the last run. Raw points give one, whose values are their classes as int32.
  [[nodiscard]] std::vector<HostOutput> outputs() const;
  [[nodiscard]] std::int64_t repeated_rows() const { return engine_.repeated_rows(); }
  [[nodiscard]] std::vector<LayerReport> profile();
  /// Null unless the row count is read on the device.
  [[nodiscard]] const void* row_count_address() const { return counts_.data; }

 private:
  struct Input {
    detail::Buffer<std::int32_t> cells;
    detail::Buffer<char> features;
    detail::RawInput whole;
  };

  std::vector<detail::RawInput> inputs(double share);
  [[nodiscard]] detail::PointFrame point_frame(const Preprocessing& preprocessing,
                                               double share) const;

  std::vector<Input> inputs_;
  detail::EngineCore engine_;
  bool is_2d_;
  detail::Buffer<std::int32_t> counts_;
  double counted_share_ = -1;
  // For raw points.
  std::optional<Preprocessing> preprocessing_;
  detail::ScalarType scalar_;
  bool allows_unlike_;
  Vector<std::int32_t> classes_;
};

}  // namespace lacuna::cli

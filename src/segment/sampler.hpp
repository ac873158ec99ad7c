#pragma once

#include "segment/task.hpp"

namespace lacuna::segment {

struct LabelledBatch {
  Batch batch;
  std::vector<std::int32_t> channels;  ///< of each point's class, or -1 if that is ignored
};

/// Cuts training batches from scans. Each sample is a wedge, of about the same number of voxels
/// whatever the scan and the voxel size. It is turned, mirrored, scaled and shifted at random. A
/// batch depends only on the task's seed and the step.
///
/// Wedges meet at the sensor if the network sees places, and otherwise at the middle of a piece of
/// the scan, which is small enough for them to be wide.
class Sampler {
 public:
  /// Throws InvalidArgument for a label that the task does not know.
  Sampler(const Instance& exec, const Communicator& ranks, const Task& task,
          std::vector<LabelledScan> scans);

  [[nodiscard]] LabelledBatch batch(std::int64_t step) const;

 private:
  struct Source {
    Points points;  ///< the finite ones, by their angle around the origin
    std::vector<std::int32_t> channels;
    std::size_t wedge_points = 0;
  };

  void add_wedges(const Source& whole, double voxels);
  void add_pieces(Source whole);

  double voxel_size_;
  Position most_shift_;
  std::uint64_t seed_;
  std::vector<Source> sources_;
};

}  // namespace lacuna::segment

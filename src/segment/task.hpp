#pragma once

#include <lacuna/deploy/preprocessing.hpp>
#include <lacuna/io/checkpoint.hpp>
#include <lacuna/ops/points.hpp>

#include "distributed/collectives.hpp"
#include "io/scan_files.hpp"

#include <array>
#include <map>
#include <string>
#include <vector>

/// Semantic segmentation of lidar scans, as `lacuna train` and `lacuna predict` do it.
namespace lacuna::segment {

using detail::ClassIds;
using detail::Points;
using detail::Position;
using Instance = Exec<DefaultDevice>;

/// Starts the names of the extras that only a resumed run needs.
constexpr const char* training_prefix = "training.";

struct LabelledScan {
  std::string name;
  Points points;
  ClassIds labels;
};

/// What the training scans were like. See likeness.hpp.
struct Usual {
  /// For each measure, the bounds of nearly all its values, and the least size that they had.
  std::vector<double> lows;
  std::vector<double> highs;
  std::vector<double> sizes;
  /// The least median height of a scan, and the greatest that a tenth of its points lay below.
  std::vector<double> heights = {0, 0};
  double fill = 0;  ///< the fewest voxels of a scan for each of its blocks, or 0 if unknown
};

/// What a network's inputs and outputs mean. It is saved with the weights. Its class ids ascend,
/// and it has no `bounds`, since `usual` says more.
struct Task : Preprocessing {
  static constexpr std::size_t most_classes = 1024;

  ClassIds ignored_ids;  ///< ascending
  /// The class id of each label that is not its own. It comes before all that takes ids.
  std::map<std::int32_t, std::int32_t> class_map;
  /// If the intensity was the fourth of six or more columns that had no names: how many. Otherwise
  /// 0.
  std::int32_t unnamed_columns = 0;
  std::int64_t seed = 0;
  Usual usual;
  std::vector<std::int64_t> scan_digests;  ///< three for each scan of the last run

  /// Throws FileError if the checkpoint is not of a segmentation.
  static Task in(const Checkpoint& checkpoint);
  [[nodiscard]] nn::State state() const;

  [[nodiscard]] double measure(const Points& points, std::size_t p, std::size_t which) const;
  /// The points as the network is to see them.
  [[nodiscard]] Points placed(Points points) const;
  [[nodiscard]] std::int32_t class_of(std::int32_t label) const;
  [[nodiscard]] bool ignores(std::int32_t id) const;
  /// Empty if it has none.
  [[nodiscard]] std::string name_of(std::int32_t id) const;
};

/// Points that are placed already, sample after sample.
struct Batch {
  Points points;
  std::vector<std::int32_t> samples;  ///< empty for one sample
  std::int32_t size = 1;
};

/// The network's scores for each point of this rank's even_share() of a batch: those of its voxel.
Variable<float> score_points(const Instance& exec, const Communicator& ranks,
                             nn::Module<float>& network, const Task& task, const Batch& batch);

/// The even_share() of anything that has a value for each point, or none at all.
template <class Value>
std::vector<Value> own_share(const std::vector<Value>& values, const Communicator& ranks) {
  const detail::Share share = detail::even_share(values.size(), ranks);
  return {values.begin() + share.first, values.begin() + share.first + share.count};
}

}  // namespace lacuna::segment

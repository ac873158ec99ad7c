#pragma once

#include <lacuna/io/checkpoint.hpp>
#include <lacuna/ops/points.hpp>

#include "distributed/collectives.hpp"
#include "io/scan_files.hpp"

#include <array>
#include <string>
#include <vector>

/// Semantic segmentation of lidar scans, as `lacuna train` and `lacuna predict` do it.
namespace lacuna::segment {

using detail::ClassIds;
using detail::Points;
using detail::Position;
using Instance = Exec<DefaultDevice>;

struct LabelledScan {
  std::string name;
  Points points;
  ClassIds labels;
};

/// What a network's inputs and outputs mean. It is saved with the weights.
struct Task {
  static constexpr std::size_t most_classes = 1024;

  double voxel_size = 0;
  ClassIds class_ids;    ///< of the output channels, ascending
  ClassIds ignored_ids;  ///< ascending
  /// Of the measures: a point's height, its features, and its distance from the vertical axis.
  std::vector<double> centres;
  std::vector<double> spreads;
  std::int64_t seed = 0;
  std::vector<std::string> feature_columns = {"intensity"};
  bool centres_scans = false;  ///< see origin.hpp

  /// Takes the classes, and the centre and spread of each measure, from the finite points.
  static Task for_scans(const std::vector<LabelledScan>& scans,
                        std::vector<std::string> feature_columns, double voxel_size,
                        ClassIds ignored_ids, std::int64_t seed);
  /// Throws FileError if the checkpoint is not of a segmentation.
  static Task in(const Checkpoint& checkpoint);
  [[nodiscard]] nn::State state() const;

  [[nodiscard]] std::size_t measures() const { return feature_columns.size() + 2; }
  /// The network's input is the measures and a constant 1.
  [[nodiscard]] std::int32_t channels() const { return static_cast<std::int32_t>(measures() + 1); }
  /// The points as the network is to see them.
  [[nodiscard]] Points placed(Points points) const;
  [[nodiscard]] bool ignores(std::int32_t id) const;
};

/// Finite points, sample after sample.
struct Batch {
  Points points;
  std::vector<std::int32_t> samples;  ///< empty for one sample
  std::int32_t size = 1;
};

/// The network's scores for each point of this rank's even_share() of a batch: those of its voxel.
Variable<float> score_points(const Instance& exec, const Communicator& ranks,
                             nn::Module<float>& network, const Task& task, const Batch& batch);

/// Throws InvalidArgument, naming the scan, if its points do not fit a grid.
std::int64_t count_voxels(const Instance& exec, const Communicator& ranks, const Points& points,
                          double voxel_size, const std::string& name);

/// The same share of anything that has a value for each point, or none at all.
template <class Value>
std::vector<Value> own_share(const std::vector<Value>& values, const Communicator& ranks) {
  const detail::Share share = detail::even_share(values.size(), ranks);
  return {values.begin() + share.first, values.begin() + share.first + share.count};
}

}  // namespace lacuna::segment

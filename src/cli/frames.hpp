#pragma once

#include "cli/deployment.hpp"

namespace lacuna::cli {

/// The voxels for each input of a model, or else one list of raw points, as read_raw_points()
/// gives.
using Frame = std::vector<detail::Voxels>;

/// The frames that the arguments name, each read when it is asked for.
class Frames {
 public:
  /// Loads the model. With `is_single`, there must be just one frame, and so a comma is part of a
  /// path unless the model has several inputs.
  Frames(const FrameArguments& arguments, bool is_single);

  [[nodiscard]] const Model& model() const { return model_; }
  /// Whether the frames are raw points, for the model's own preprocessing.
  [[nodiscard]] bool are_raw_points() const { return model_.preprocessing() && !scans_.empty(); }
  /// For each input: the model's domain, with the extents of --grid_size or else of --range.
  [[nodiscard]] const std::vector<Domain>& grids() const { return grids_; }
  [[nodiscard]] std::size_t size() const;
  /// Every file that they come from, the model too.
  [[nodiscard]] std::vector<std::string> paths() const;

  /// Collective, and needs Kokkos. Checks the channels and the grid, naming the file and the row.
  [[nodiscard]] Frame read(std::size_t index, detail::ScalarType scalar,
                           const Communicator& ranks) const;

 private:
  void check_scan_flags() const;
  void assign_index_files();
  [[nodiscard]] std::vector<Domain> choose_grids() const;
  [[nodiscard]] detail::Voxels read_input(std::size_t index, std::size_t input,
                                          detail::ScalarType scalar,
                                          const Communicator& ranks) const;

  const FrameArguments& arguments_;
  Model model_;
  std::vector<std::string> features_;
  std::vector<std::string> indices_;  ///< one for each file of features; empty for a list
  std::vector<std::string> scans_;
  std::vector<Domain> grids_;
};

std::int32_t batch_size_of(const Frame& frame);
std::vector<std::int32_t> channels_of(const Frame& frame);

}  // namespace lacuna::cli

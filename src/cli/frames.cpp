#include "cli/frames.hpp"

#include "cli/arguments.hpp"
#include "coords/describe.hpp"
#include "deploy/model_data.hpp"
#include "distributed/collectives.hpp"

#include <algorithm>
#include <cstdio>

namespace lacuna::cli {
namespace {

using detail::describe;
using detail::ModelAccess;
using detail::Voxels;

void check_voxels(const Voxels& voxels, const ModelInput& input, const Domain& grid,
                  const Communicator& ranks) {
  if (input.channels != 0 && voxels.channels != input.channels) {
    throw FileError(voxels.feature_source.path + " has " + std::to_string(voxels.channels) +
                    " channels, but the model's input '" + input.name + "' takes " +
                    std::to_string(input.channels));
  }
  const auto stray = std::find_if(
      voxels.cells.begin(), voxels.cells.end(),
      [&](const Coordinate& cell) { return cell.batch < 0 || !grid.contains(cell.position); });
  if (stray == voxels.cells.end()) return;
  const std::int64_t row = detail::even_share(voxels.index_source.shape.front(), ranks).first +
                           (stray - voxels.cells.begin());
  throw FileError(voxels.index_source.path + ": row " + std::to_string(row) + ", " +
                  describe(*stray) +
                  (stray->batch < 0 ? ", has a negative batch index"
                                    : ", is outside the domain " + describe(grid)));
}

/// Detectors give their grid one more layer of z than their range has.
void warn_of_odd_scan(const detail::VoxelizedScan& scan, const Index3& spanned,
                      const Index3& grid) {
  const Voxels& voxels = scan.voxels;
  const char* const path = voxels.index_source.path.c_str();
  if (scan.not_finite > 0)
    std::fprintf(stderr, "warning: %zu points of %s are not finite, and are left out\n",
                 scan.not_finite, path);
  if (voxels.index_source.shape.front() == 0)
    std::fprintf(stderr, "warning: no point of %s lies within --range\n", path);
  for (int axis = 0; axis < 3; ++axis) {
    if (spanned[axis] == grid[axis] || spanned[axis] + 1 == grid[axis]) continue;
    std::fprintf(stderr, "warning: --range spans %s cells, but the grid has %s\n",
                 describe(spanned).c_str(), describe(grid).c_str());
    return;
  }
}

}  // namespace

Frames::Frames(const FrameArguments& arguments, bool is_single)
    : arguments_(arguments),
      model_(load_onnx(arguments.onnx, {arguments.pointwise})),
      scans_(arguments.scans) {
  if (model_.axes() == 4) {
    throw InvalidArgument(arguments.onnx +
                          " is a model with 4 axes, and frames in files have at most 3; run it "
                          "with an Engine from C++");
  }
  const std::size_t inputs = model_.inputs().size();
  const auto list = [&](const std::string& text) {
    return is_single && inputs == 1 && !text.empty() ? std::vector{text} : split_list(text);
  };
  features_ = list(arguments.feature);
  indices_ = list(arguments.indice);
  if (indices_.empty()) scans_.insert(scans_.end(), features_.begin(), features_.end());
  if (scans_.empty() && (features_.size() != indices_.size() || features_.size() % inputs != 0)) {
    throw InvalidArgument("got " + std::to_string(features_.size()) + " files in --feature and " +
                          std::to_string(indices_.size()) +
                          " in --indice, expected one each for every " +
                          "input of a frame; the model has " + std::to_string(inputs));
  }
  if (!scans_.empty() && ModelAccess::data(model_).takes_segmentation_features) {
    throw InvalidArgument(arguments.onnx +
                          " comes from lacuna train, and takes that command's voxels and features, "
                          "not a scan's x, y and z. Run lacuna predict with its checkpoint on " +
                          scans_.front() + ", or give tensor files of such features");
  }
  if (is_single && size() != 1)
    throw InvalidArgument("got " + std::to_string(size()) + " frames, expected one");
  grids_ = choose_grids();
}

std::vector<Domain> Frames::choose_grids() const {
  const detail::ModelData& data = ModelAccess::data(model_);
  const std::vector<std::int32_t>& given = arguments_.grid_size;
  const std::size_t inputs = data.inputs.size();
  std::vector<Domain> grids = data.bounded_grids();
  if (given.empty()) {
    if (grids.empty() && scans_.empty())
      throw InvalidArgument("--grid_size is needed, since the model does not say");
    if (grids.empty()) grids = {Domain::bounded(detail::grid_of(arguments_.scan, data))};
    return grids;
  }
  const std::size_t axes = given.size() == 3 ? 3 : data.axes;
  if (given.size() != axes && given.size() != axes * inputs) {
    throw InvalidArgument("--grid_size has " + std::to_string(given.size()) +
                          " extents, expected " + std::to_string(axes) +
                          (inputs > 1 ? ", or as many for each input" : ""));
  }
  grids.clear();
  for (std::size_t input = 0; input < inputs; ++input) {
    const std::int32_t* const own = &given[input * axes % given.size()];
    grids.push_back(Domain::bounded({axes == 3 ? own[0] : 1, own[axes - 2], own[axes - 1]}));
  }
  return grids;
}

std::size_t Frames::size() const {
  return scans_.empty() ? features_.size() / model_.inputs().size() : scans_.size();
}

std::vector<std::string> Frames::paths() const {
  std::vector<std::string> all = {arguments_.onnx};
  for (const auto& list : {features_, indices_, scans_})
    all.insert(all.end(), list.begin(), list.end());
  return all;
}

Frame Frames::read(std::size_t index, detail::ScalarType scalar, const Communicator& ranks) const {
  const detail::ModelData& data = ModelAccess::data(model_);
  Frame frame;
  for (std::size_t i = 0; i < data.inputs.size(); ++i) {
    const std::size_t file = index * data.inputs.size() + i;
    if (scans_.empty()) {
      frame.push_back(
          detail::read_voxels(features_[file], indices_[file], data.axes, scalar, ranks));
    } else {
      const Index3 grid = grids_[i].extents();
      auto scan = detail::voxelize_scan(scans_[index], arguments_.scan, data, grid, scalar, ranks);
      if (ranks.rank() == 0)
        warn_of_odd_scan(scan, detail::grid_of(arguments_.scan, data, grid), grid);
      frame.push_back(std::move(scan.voxels));
    }
    check_voxels(frame.back(), data.inputs[i], grids_[i], ranks);
  }
  return frame;
}

std::int32_t batch_size_of(const Frame& frame) {
  std::int32_t size = 1;
  for (const Voxels& voxels : frame) size = std::max(size, voxels.batch_size);
  return size;
}

std::vector<std::int32_t> channels_of(const Frame& frame) {
  std::vector<std::int32_t> channels;
  for (const Voxels& voxels : frame) channels.push_back(voxels.channels);
  return channels;
}

}  // namespace lacuna::cli

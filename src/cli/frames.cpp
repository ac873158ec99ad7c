#include "cli/frames.hpp"

#include "cli/arguments.hpp"
#include "cli/raw_points.hpp"
#include "coords/describe.hpp"
#include "deploy/model_data.hpp"
#include "distributed/collectives.hpp"
#include "graph/markers.hpp"

#include <algorithm>
#include <cstdio>
#include <iterator>
#include <tuple>

namespace lacuna::cli {
namespace {

using detail::describe;
using detail::ModelAccess;
using detail::Voxels;

/// Of an input on a grid.
int axes_of(const Model& model, const ModelInput& input) {
  return model.axes() == 2 ? 2 : input.domain.value_or(Domain()).axes();
}

bool is_on_grid(const ModelInput& input) { return !input.is_list; }
bool has_own_cells(const ModelInput& input) { return !input.is_list && !input.cells_of; }

template <class Predicate>
std::size_t count_inputs(const Model& model, const Predicate& holds) {
  return std::count_if(model.inputs().begin(), model.inputs().end(), holds);
}

/// Whether all inputs on grids have the same axes, and cells of the same size.
bool have_alike_grids(const Model& model) {
  const auto kind_of = [&](std::size_t i) {
    const auto& input = *ModelAccess::data(model).graph.nodes[i].op.as<detail::InputOp>();
    return std::tuple(axes_of(model, model.inputs()[i]), input.stride, input.refinement);
  };
  std::optional<std::size_t> first;
  for (std::size_t i = 0; i < model.inputs().size(); ++i) {
    if (model.inputs()[i].is_list) continue;
    if (!first) first = i;
    if (kind_of(i) != kind_of(*first)) return false;
  }
  return true;
}

/// With `count` extents for its last axes, and 1 for the first of a 2D grid. A periodic axis stays
/// so.
Domain resized(Domain domain, const std::int32_t* extents, int count) {
  for (int axis = 0; axis < domain.axes(); ++axis) {
    const int index = axis - (domain.axes() - count);
    if (domain[axis].boundary == Boundary::unbounded) domain[axis].boundary = Boundary::bounded;
    domain[axis].extent = index < 0 ? 1 : extents[index];
  }
  return domain;
}

void check_voxels(const Voxels& voxels, const ModelInput& input, const Domain& grid,
                  const Communicator& ranks) {
  if (input.channels != 0 && voxels.channels != input.channels) {
    throw FileError(voxels.feature_source.path + " has " + std::to_string(voxels.channels) +
                    " channels, but the model's input '" + input.name + "' takes " +
                    std::to_string(input.channels));
  }
  for (std::int64_t row = 0; voxels.columns != 0 && row < voxels.rows; ++row) {
    const std::int32_t* const cell = &voxels.cells[row * voxels.columns];
    bool is_inside = cell[0] >= 0;
    for (int axis = 0; axis < grid.axes(); ++axis)
      is_inside = is_inside && grid[axis].contains(cell[1 + axis]);
    if (is_inside) continue;
    std::string text;
    for (int i = 0; i < voxels.columns; ++i)
      text += (i == 0 ? "(" : ", ") + std::to_string(cell[i]);
    const std::int64_t first = detail::even_share(voxels.index_source.shape.front(), ranks).first;
    throw FileError(voxels.index_source.path + ": row " + std::to_string(first + row) + ", " +
                    text +
                    (cell[0] < 0 ? "), has a negative batch index"
                                 : "), is outside the domain " + describe(grid)));
  }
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
  const auto list = [&](const std::string& text, std::size_t most) {
    return is_single && most == 1 && !text.empty() ? std::vector{text} : split_list(text);
  };
  const std::size_t on_grids = count_inputs(model_, is_on_grid);
  features_ = list(arguments.feature, model_.inputs().size());
  indices_ = list(arguments.indice, on_grids);
  if (on_grids == 0 && !(arguments.grid_size.empty() && arguments.scan.range.empty())) {
    throw InvalidArgument(arguments.onnx + " takes lists of rows, which have no grid; leave out " +
                          "--grid_size, --voxel-size and --range");
  }
  if (!arguments.scan.range.empty())
    scans_.insert(scans_.end(), features_.begin(), features_.end());
  if (scans_.empty()) assign_index_files();
  check_scan_flags();
  if (is_single && size() != 1)
    throw InvalidArgument("got " + std::to_string(size()) + " frames, expected one");
  grids_ = are_raw_points() ? std::vector{Domain()} : choose_grids();
}

void Frames::check_scan_flags() const {
  const detail::ScanSettings& scan = arguments_.scan;
  if (are_raw_points()) {
    if (scan.range.empty() && scan.max_points == 0 && !scan.is_xyz && arguments_.grid_size.empty())
      return;
    throw InvalidArgument(arguments_.onnx + " carries its own preprocessing; leave out " +
                          "--voxel-size, --range, --max-points, --format and --grid_size");
  }
  if (!scans_.empty() && ModelAccess::data(model_).takes_segmentation_features) {
    throw InvalidArgument(
        arguments_.onnx + " comes from lacuna train, but does not carry its preprocessing, and " +
        "so cannot take " + scans_.front() + ". Export its checkpoint again without --grid_size, " +
        "run lacuna predict with that checkpoint, or give tensor files of its voxel features");
  }
  if (!arguments_.scales.empty() || !arguments_.shifts.empty() || arguments_.allows_unlike) {
    throw InvalidArgument(
        "--scale, --shift and --allow-unlike are for a scan, and a model that carries its "
        "preprocessing");
  }
}

/// Inputs that share their cells may all name a file of them, or leave that to the first.
void Frames::assign_index_files() {
  const std::vector<ModelInput>& inputs = model_.inputs();
  const std::size_t own = count_inputs(model_, has_own_cells);
  const bool names_all = indices_.size() == size() * count_inputs(model_, is_on_grid);
  if (features_.size() % inputs.size() != 0 || (!names_all && indices_.size() != size() * own)) {
    throw InvalidArgument("got " + std::to_string(features_.size()) + " files in --feature and " +
                          std::to_string(indices_.size()) + " in --indice, expected " +
                          std::to_string(inputs.size()) + " and " + std::to_string(own) +
                          " for each frame: features for every input of the model, and indices " +
                          "for every input that has cells of its own");
  }
  std::vector<std::string> files(features_.size());
  auto next = indices_.begin();
  for (std::size_t file = 0; file < files.size(); ++file) {
    const std::size_t i = file % inputs.size();
    if (inputs[i].is_list) continue;
    const std::optional<int>& owner = inputs[i].cells_of;
    files[file] = owner && !names_all ? files[file - i + *owner] : *next++;
  }
  indices_ = files;
}

std::vector<Domain> Frames::choose_grids() const {
  const std::vector<std::int32_t>& given = arguments_.grid_size;
  const std::vector<ModelInput>& inputs = model_.inputs();
  const auto extents_of = [&](const ModelInput& input) {
    const int axes = axes_of(model_, input);
    return axes == 2 && given.size() == 3 ? 3 : axes;
  };
  std::size_t for_one = 0;
  std::size_t for_each = 0;
  for (const ModelInput& input : inputs) {
    if (input.is_list) continue;
    for_one = extents_of(input);
    for_each += for_one;
  }
  const bool allows_one = for_one != for_each && have_alike_grids(model_);
  if (!given.empty() && given.size() != for_each && !(allows_one && given.size() == for_one)) {
    throw InvalidArgument("--grid_size has " + std::to_string(given.size()) +
                          " extents, expected " + std::to_string(allows_one ? for_one : for_each) +
                          (allows_one            ? ", or as many for each input"
                           : for_one != for_each ? ": those of each input in turn"
                                                 : ""));
  }

  std::vector<Domain> grids;
  std::size_t next = 0;
  for (const ModelInput& input : inputs) {
    Domain& grid = grids.emplace_back(input.domain.value_or(Domain()));
    if (input.is_list) continue;
    if (!given.empty()) {
      grid = resized(grid, &given[next % given.size()], extents_of(input));
      next += extents_of(input);
    } else if (!scans_.empty()) {
      const Index3 spanned = detail::grid_of(arguments_.scan, ModelAccess::data(model_));
      for (int axis = 0; axis < 3; ++axis) {
        if (grid[axis].boundary == Boundary::unbounded) grid[axis] = Axis::bounded(spanned[axis]);
      }
    } else if (!input.domain) {
      throw InvalidArgument("--grid_size is needed, since the model does not say");
    }
  }
  return grids;
}

std::size_t Frames::size() const {
  return scans_.empty() ? features_.size() / model_.inputs().size() : scans_.size();
}

std::vector<std::string> Frames::paths() const {
  std::vector<std::string> all = {arguments_.onnx};
  for (const auto& list : {features_, indices_, scans_})
    std::copy_if(list.begin(), list.end(), std::back_inserter(all),
                 [](const std::string& path) { return !path.empty(); });
  return all;
}

Voxels Frames::read_input(std::size_t index, std::size_t input, detail::ScalarType scalar,
                          const Communicator& ranks) const {
  const detail::ModelData& data = ModelAccess::data(model_);
  const ModelInput& about = data.inputs[input];
  if (scans_.empty()) {
    const std::size_t file = index * data.inputs.size() + input;
    return about.is_list ? detail::read_rows(features_[file], scalar, ranks)
                         : detail::read_voxels(features_[file], indices_[file],
                                               axes_of(model_, about), scalar, ranks);
  }
  if (about.is_list)
    return detail::read_scan_rows(scans_[index], arguments_.scan, data, scalar, ranks);
  const Index3 grid = grids_[input].extents();
  auto scan = detail::voxelize_scan(scans_[index], arguments_.scan, data, grid, scalar, ranks);
  if (ranks.rank() == 0) warn_of_odd_scan(scan, detail::grid_of(arguments_.scan, data, grid), grid);
  return std::move(scan.voxels);
}

Frame Frames::read(std::size_t index, detail::ScalarType scalar, const Communicator& ranks) const {
  const std::vector<ModelInput>& inputs = model_.inputs();
  Frame frame;
  if (const auto& preprocessing = model_.preprocessing(); preprocessing && are_raw_points()) {
    frame.push_back(read_raw_points(scans_[index], arguments_, *preprocessing, ranks));
    return frame;
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Voxels& voxels = frame.emplace_back(read_input(index, i, scalar, ranks));
    check_voxels(voxels, inputs[i], grids_[i], ranks);
    const std::optional<int>& owner = inputs[i].cells_of;
    if (!owner || voxels.cells == frame[*owner].cells) continue;
    throw FileError(voxels.index_source.path + " has other rows than " +
                    frame[*owner].index_source.path + ", but the model's inputs '" +
                    inputs[*owner].name + "' and '" + inputs[i].name +
                    "' share their cells; give both in the same order");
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

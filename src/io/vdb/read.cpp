#include "core/fail.hpp"
#include "distributed/collectives.hpp"
#include "io/files.hpp"
#include "io/tensor_entries.hpp"
#include "io/vdb/library.hpp"

#include <algorithm>
#include <cmath>

namespace lacuna::detail::vdb {
namespace {

constexpr double most_rows = 1 << 30;

template <class Reader>
auto reading(const char* operation, const std::string& path, const Reader& reader) {
  InputFile file = open_input(operation, path);
  try {
    return reader(file.stream, FileLayout(file.stream, static_cast<std::int64_t>(file.size)));
  } catch (const Failure& failure) {
    fail<FileError>(operation, "cannot read ", path, ": ", failure.what());
  }
}

std::size_t find_grid(const std::vector<std::string>& names, const std::string& wanted) {
  if (names.empty()) throw Failure("it has no grids");
  if (wanted.empty() && names.size() == 1) return 0;
  const auto found = std::find(names.begin(), names.end(), wanted);
  if (found != names.end()) return found - names.begin();
  std::string list;
  for (const std::string& name : names) list += (list.empty() ? "'" : ", '") + name + "'";
  throw Failure((wanted.empty() ? "it has several grids" : "it has no grid '" + wanted + "'") +
                "; name one of " + list);
}

std::string whole_number(double count) {
  const std::string digits = std::to_string(count);
  return digits.substr(0, digits.find_first_not_of("0123456789"));
}

std::int64_t count_cells(const GridLayout& grid, const VdbReadOptions& options) {
  if (grid.tile_voxels > static_cast<double>(options.max_tile_voxels)) {
    throw Failure("the grid's active tiles hold " + whole_number(grid.tile_voxels) +
                  " voxels, and VdbReadOptions::max_tile_voxels is " +
                  std::to_string(options.max_tile_voxels) +
                  "; raise that if there is memory for a cell each");
  }
  const double cells = grid.tile_voxels + static_cast<double>(grid.leaf_voxels);
  if (cells > most_rows * options.communicator.size()) {
    throw Failure("the grid has " + whole_number(cells) +
                  " active voxels, expected at most 2^30 for each rank");
  }
  return static_cast<std::int64_t>(cells);
}

/// Turns active tiles into the rows of a tensor, and keeps a range of those.
class RowCollector {
 public:
  RowCollector(Share share, int channels, const Domain& domain)
      : share_(share),
        channels_(channels),
        domain_(domain),
        cells_(nn::ElementType::int32, {share.count, 4}),
        values_(nn::ElementType::float64, {share.count, channels}),
        next_cell_(static_cast<std::int32_t*>(cells_.data())),
        next_value_(static_cast<double*>(values_.data())) {}

  void add(const Tile& tile) {
    const int bits = tile_bits[tile.level];
    const std::int64_t voxels = std::int64_t{1} << 3 * bits;
    const std::int64_t end = std::min(voxels, share_.first + share_.count - seen_);
    for (std::int64_t i = std::max<std::int64_t>(share_.first - seen_, 0); i < end; ++i) {
      Index3 position;
      for (int axis = 0; axis < 3; ++axis) {
        const std::int64_t within = (i >> (2 - axis) * bits) & ((1 << bits) - 1);
        next_cell_[1 + axis] = position[axis] =
            static_cast<std::int32_t>(tile.origin[axis] + within);
      }
      if (!domain_.contains(position)) {
        throw Failure("the active voxel (" + std::to_string(position[0]) + ", " +
                      std::to_string(position[1]) + ", " + std::to_string(position[2]) +
                      ") lies outside VdbReadOptions::domain");
      }
      next_cell_ += 4;
      next_value_ = std::copy_n(tile.value.begin(), channels_, next_value_);
    }
    seen_ += voxels;
  }

  [[nodiscard]] std::int64_t seen() const { return seen_; }

  /// As tensor_state() gives it.
  nn::State take_state() {
    std::vector<std::int32_t> boundaries(3);
    std::vector<std::int32_t> extents(3);
    for (int axis = 0; axis < 3; ++axis) {
      boundaries[axis] = static_cast<std::int32_t>(domain_[axis].boundary);
      extents[axis] = domain_[axis].extent;
    }
    nn::State state = {{"boundary", nn::Array(boundaries)},
                       {"extent", nn::Array(extents)},
                       {"stride", nn::Array(std::vector<std::int32_t>(3, 1))},
                       {"batch_size", nn::Array(std::vector<std::int32_t>{1}, {})},
                       {"is_list", nn::Array(std::vector<std::int32_t>{0}, {})}};
    state["coordinates"] = std::move(cells_);
    state["features"] = std::move(values_);
    return state;
  }

 private:
  Share share_;
  int channels_;
  Domain domain_;
  nn::Array cells_;
  nn::Array values_;
  std::int32_t* next_cell_;
  double* next_value_;
  std::int64_t seen_ = 0;
};

Background background_of(const GridHeader& header, bool has_negated_background) {
  const Value& value = header.background;
  if (header.type.channels == 3) return Background::by_channel({value.begin(), value.end()});
  const auto kind = header.metadata.find("class");
  if (has_negated_background || (kind != header.metadata.end() && kind->second == "level set"))
    return Background::with_sign({std::abs(value[0])});
  return value[0];
}

}  // namespace
}  // namespace lacuna::detail::vdb

namespace lacuna {

std::vector<std::string> vdb_grid_names(const std::string& path) {
  return detail::vdb::reading(
      "vdb_grid_names", path,
      [](std::istream& /*stream*/, const detail::vdb::FileLayout& file) { return file.names(); });
}

detail::VdbState detail::read_vdb_file(const std::string& path, const std::string& name,
                                       const VdbReadOptions& options) {
  using namespace vdb;
  constexpr const char* operation = "read_vdb";
  if (options.domain.axes() != 3) fail(operation, "got a domain with 4 axes, expected 3");
  const Communicator& ranks = options.communicator;
  return reading(operation, path, [&](std::istream& stream, const FileLayout& file) {
    const std::size_t index = find_grid(file.names(), name);
    const GridLayout layout = file.grid(index);
    const std::int64_t cells = count_cells(layout, options);
    agree(ranks, operation, "the grid that they read", {static_cast<std::int64_t>(index), cells});
    RowCollector rows(even_share(cells, ranks), layout.type.channels, options.domain);
    bool has_negated_background = false;
    const GridHeader header = read_grid(
        stream, file.version(), layout, [&](const vdb::Tile& tile, const vdb::Value& background) {
          if (tile.is_active) return rows.add(tile);
          has_negated_background = has_negated_background || tile.value[0] == -background[0];
        });
    if (rows.seen() != cells) throw Failure("it is damaged: two parts of the grid overlap");
    if (!is_finite(header.transform)) throw Failure("the grid's transform is not finite");
    VdbState state{
        rows.take_state(),
        {header.transform, background_of(header, has_negated_background), header.metadata}};
    if (ranks.is_distributed()) state.tensor[global_rows_entry] = nn::Array(std::vector{cells}, {});
    return state;
  });
}

}  // namespace lacuna

#include "core/fail.hpp"
#include "distributed/collectives.hpp"
#include "io/files.hpp"
#include "io/vdb/library.hpp"
#include "io/vdb/signs.hpp"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <system_error>

namespace lacuna::detail {
namespace {

constexpr const char* operation = "write_vdb";

void check_grid(const std::string& name, const VdbState& grid) {
  const auto refuse = [&](const auto&... parts) { fail(operation, "'", name, "' has ", parts...); };
  const auto integer = [&](const char* key) {
    return grid.tensor.at(key).values<std::int64_t>()[0];
  };
  const std::int64_t channels = grid.tensor.at("features").shape().back();
  const Background& background = grid.properties.background;
  if (std::any_of(name.begin(), name.end(), [](unsigned char c) { return c < ' '; }) ||
      name.size() > 1024) {
    fail(operation, "got a name with a control character, or of more than 1024 bytes");
  }
  if (integer("is_list") != 0) refuse("a list of rows, expected a set on a grid");
  if (grid.tensor.at("coordinates").shape().back() != 4) refuse("4 axes, expected 3");
  if (integer("batch_size") != 1)
    refuse(integer("batch_size"), " samples, expected 1; write a grid for each");
  if (channels != 1 && channels != 3)
    refuse(channels, " channels, expected 1 or 3; split it with channel_range");
  const auto values = static_cast<std::int64_t>(background.values().size());
  if (values > 1 && values != channels)
    refuse("a background of ", values, " values, expected one for each of its ", channels,
           " channels");
  if (background.is_signed() && channels != 1)
    refuse("a signed background and 3 channels, and OpenVDB's level sets have 1");
  if (!vdb::is_finite(grid.properties.transform)) refuse("a transform that is not finite");
}

Domain domain_in(const nn::State& tensor) {
  const auto boundaries = tensor.at("boundary").values<std::int32_t>();
  const auto extents = tensor.at("extent").values<std::int32_t>();
  Domain domain;
  for (int axis = 0; axis < 3; ++axis)
    domain[axis] = {static_cast<Boundary>(boundaries[axis]), extents[axis]};
  return domain;
}

/// An index names a voxel's centre, so that of a larger or smaller cell moves too.
VdbTransform at_stride_of(const nn::State& tensor, VdbTransform transform) {
  const auto stride = tensor.at("stride").values<double>();
  const auto refinement = tensor.count("refinement") != 0 ? tensor.at("refinement").values<double>()
                                                          : std::vector<double>(3, 1);
  for (int axis = 0; axis < 3; ++axis) {
    const double size = stride[axis] / refinement[axis];
    for (int i = 0; i < 3; ++i) {
      transform.origin[i] += (size - 1) / 2 * transform.axes[axis][i];
      transform.axes[axis][i] *= size;
    }
  }
  return transform;
}

/// The values of all ranks on rank 0, and none on the others.
template <class Number>
std::vector<Number> gathered(const Communicator& ranks, const nn::Array& array) {
  std::vector<Number> own = array.values<Number>();
  if (!ranks.is_distributed()) return own;
  std::vector<Number> all;
  relay_to_first(ranks, operation,
                 {reinterpret_cast<const char*>(own.data()), own.size() * sizeof(Number)},
                 [&](std::string_view bytes) {
                   const std::size_t before = all.size();
                   all.resize(before + bytes.size() / sizeof(Number));
                   if (!bytes.empty()) std::memcpy(&all[before], bytes.data(), bytes.size());
                 });
  return all;
}

vdb::GridSource source_of(const std::string& name, const VdbState& grid,
                          const Communicator& ranks) {
  const nn::Array& features = grid.tensor.at("features");
  const int channels = static_cast<int>(features.shape().back());
  compare(ranks, operation, "the names or channels of their grids",
          {static_cast<std::int64_t>(std::hash<std::string>()(name)), channels});
  auto cells = gathered<std::int32_t>(ranks, grid.tensor.at("coordinates"));
  auto values = gathered<double>(ranks, features);

  const Background& background = grid.properties.background;
  vdb::GridHeader header{{channels, features.type() == nn::ElementType::float64},
                         at_stride_of(grid.tensor, grid.properties.transform),
                         {},
                         grid.properties.metadata};
  for (int channel = 0; channel < channels; ++channel) {
    header.background[channel] =
        background.values().size() > 1 ? background.values()[channel] : background.first();
  }
  vdb::Signs signs(domain_in(grid.tensor));
  if (background.is_signed()) {
    for (std::size_t row = 0; row < values.size(); ++row)
      signs.add_active({cells[4 * row + 1], cells[4 * row + 2], cells[4 * row + 3]},
                       values[row] < 0);
    signs.spread();
    header.background[0] *= signs.far_sign();
    header.metadata.emplace("class", "level set");
  }
  auto give_tiles = [cells = std::move(cells), values = std::move(values), signs = std::move(signs),
                     channels, opposite = -header.background[0]](const vdb::TileSink& take) {
    for (std::size_t row = 0; 4 * row < cells.size(); ++row) {
      vdb::Tile voxel{{cells[4 * row + 1], cells[4 * row + 2], cells[4 * row + 3]}, 0, {}, true};
      std::copy_n(&values[row * channels], channels, voxel.value.begin());
      take(voxel);
    }
    signs.for_each_opposite([&](const vdb::Point& origin, int level) {
      take({origin, level, {opposite, 0, 0}, false});
    });
  };
  return {name, std::move(header), std::move(give_tiles)};
}

void write_sources(const std::string& path, const std::vector<vdb::GridSource>& sources) {
  PendingFile file(operation, path);
  std::ofstream stream(file.temporary_path(), std::ios::binary);
  errno = 0;
  if (stream) vdb::write_grids(stream, sources);
  stream.close();
  if (!stream) throw vdb::Failure(std::generic_category().message(errno != 0 ? errno : EIO));
  file.commit();
}

}  // namespace

void write_vdb_file(const std::string& path, const std::map<std::string, VdbState>& grids,
                    const Communicator& ranks) try {
  for (const auto& [name, grid] : grids) check_grid(name, grid);
  std::vector<vdb::GridSource> sources;
  sources.reserve(grids.size());
  for (const auto& [name, grid] : grids) sources.push_back(source_of(name, grid, ranks));
  agree(ranks, operation, "the grids that they write");
  if (ranks.rank() == 0) write_sources(path, sources);
} catch (const vdb::Failure& failure) {
  fail<FileError>(operation, "cannot write ", path, ": ", failure.what());
}

}  // namespace lacuna::detail

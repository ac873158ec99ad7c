#include "io/voxel_files.hpp"

#include "core/fail.hpp"
#include "distributed/collectives.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace lacuna::detail {
namespace {

constexpr const char* name = "read_voxels";

std::vector<char> rounded_features(const std::string& path, const TensorFile& file, Share rows,
                                   ScalarType scalar) {
  const std::int64_t channels = file.shape[1];
  std::vector<char> bytes(rows.count * channels * size_of(scalar));
  with_scalar(scalar, [&](auto zero) {
    auto* const features = reinterpret_cast<decltype(zero)*>(bytes.data());
    visit_values(file, [&](const auto* values) {
      for (std::int64_t i = 0; i < rows.count * channels; ++i) {
        const auto value = static_cast<double>(values[i]);
        features[i] = static_cast<decltype(zero)>(value);
        if (!std::isinf(static_cast<double>(features[i])) || std::isinf(value)) continue;
        fail<FileError>(name, path, ": row ", rows.first + i / channels, " has the value ", value,
                        ", which overflows in 16 bits; pass --precision=f32");
      }
    });
  });
  return bytes;
}

std::vector<Coordinate> whole_cells(const std::string& path, const TensorFile& file, Share rows) {
  const std::int64_t columns = file.shape[1];
  std::vector<Coordinate> cells(rows.count);
  visit_values(file, [&](const auto* values) {
    for (std::int64_t i = 0; i < rows.count * columns; ++i) {
      const auto value = static_cast<double>(values[i]);
      if (!(std::abs(value) < 0x1p31 - 1) || value != std::floor(value)) {
        fail<FileError>(name, path, ": row ", rows.first + i / columns, " has the index ", value,
                        ", expected a whole number within int32");
      }
      Coordinate& cell = cells[i / columns];
      const auto axis = static_cast<int>(i % columns + 3 - columns);
      (i % columns == 0 ? cell.batch : cell.position[axis]) = static_cast<std::int32_t>(value);
    }
  });
  return cells;
}

/// One stray batch index would multiply the size of every dense output.
std::int32_t count_samples(const Voxels& voxels, Share rows, const Communicator& ranks) {
  constexpr std::int64_t spare_samples = 16;
  const auto& cells = voxels.cells;
  const auto last = std::max_element(
      cells.begin(), cells.end(), [](const auto& a, const auto& b) { return a.batch < b.batch; });
  const std::int64_t own = last == cells.end() ? 0 : std::max(last->batch, 0);
  const std::int64_t samples = 1 + all_reduce(ranks, name, own, Combine::max);
  std::vector<std::int64_t> is_used(
      std::min(samples, 2 * voxels.index_source.shape[0] + spare_samples));
  for (const Coordinate& cell : cells) {
    if (cell.batch >= 0 && cell.batch < static_cast<std::int64_t>(is_used.size()))
      is_used[cell.batch] = 1;
  }
  all_reduce(ranks, name, is_used, Combine::max);
  if (samples > 2 * std::count(is_used.begin(), is_used.end(), 1) + spare_samples &&
      own == samples - 1) {
    fail<FileError>(name, voxels.index_source.path, ": row ", rows.first + (last - cells.begin()),
                    " has the batch index ", own, ", which would leave most samples empty");
  }
  return static_cast<std::int32_t>(samples);
}

}  // namespace

Voxels read_voxels(const std::string& feature_path, const std::string& index_path, int axes,
                   ScalarType scalar, const Communicator& ranks) {
  const TensorFile features = read_tensor_share(feature_path, ranks);
  return make_voxels(feature_path, features, index_path, read_tensor_share(index_path, ranks), axes,
                     scalar, ranks);
}

Voxels make_voxels(const std::string& feature_path, const TensorFile& features,
                   const std::string& index_path, const TensorFile& indices, int axes,
                   ScalarType scalar, const Communicator& ranks) {
  if (features.shape.size() != 2 || features.shape[1] < 1) {
    fail<FileError>(name, feature_path, " holds ", describe(features),
                    ", expected features [N, C]");
  }
  if (indices.shape.size() != 2 || (indices.shape[1] != 4 && indices.shape[1] != 1 + axes)) {
    fail<FileError>(name, index_path, " holds ", describe(indices), ", expected indices [N, ",
                    1 + axes, "]");
  }
  if (features.shape[0] != indices.shape[0]) {
    fail<FileError>(name, feature_path, " has ", features.shape[0], " rows and ", index_path,
                    " has ", indices.shape[0], ", expected equal counts");
  }
  const Share rows = even_share(indices.shape[0], ranks);
  Voxels voxels{{feature_path, features.type, features.shape},
                {index_path, indices.type, indices.shape},
                static_cast<std::int32_t>(features.shape[1]),
                1,
                whole_cells(index_path, indices, rows),
                rounded_features(feature_path, features, rows, scalar)};
  voxels.batch_size = count_samples(voxels, rows, ranks);
  return voxels;
}

void write_values(const std::string& path, const std::vector<std::int64_t>& shape, ScalarType type,
                  std::vector<char> values, const Communicator& ranks) {
  TensorFile file{FileType::float32, shape, std::move(values)};
  if (type == ScalarType::i8 || type == ScalarType::f16) {
    file.type = type == ScalarType::i8 ? FileType::int8 : FileType::float16;
  } else if (type != ScalarType::f32) {
    const std::size_t count = file.bytes.size() / size_of(type);
    std::vector<char> floats(count * sizeof(float));
    with_scalar(type, [&](auto zero) {
      const auto* const given = file.values<decltype(zero)>();
      std::transform(
          given, given + count, reinterpret_cast<float*>(floats.data()), [&](auto value) {
            const auto rounded = static_cast<float>(value);
            if (std::isinf(rounded) && !std::isinf(static_cast<double>(value))) {
              fail<FileError>("write_values", path, " would hold ", static_cast<double>(value),
                              ", which overflows float32, the widest type of a tensor file; run "
                              "the model from C or C++");
            }
            return rounded;
          });
    });
    file.bytes = std::move(floats);
  }
  write_tensor_shares(path, file, ranks);
}

void write_indices(const std::string& path, const std::vector<Coordinate>& cells, int axes,
                   const Communicator& ranks) {
  std::vector<std::int32_t> words;
  for (const Coordinate& cell : cells) {
    words.push_back(cell.batch);
    for (int axis = 3 - axes; axis < 3; ++axis) words.push_back(cell.position[axis]);
  }
  const auto* const bytes = reinterpret_cast<const char*>(words.data());
  const std::int64_t rows =
      all_reduce(ranks, "write_indices", static_cast<std::int64_t>(cells.size()), Combine::sum);
  write_tensor_shares(path, {FileType::int32, {rows, 1 + axes}, {bytes, bytes + 4 * words.size()}},
                      ranks);
}

std::vector<char> dense_share(const DenseLayout& layout, const std::vector<Coordinate>& cells,
                              const std::vector<char>& features, std::int32_t channels,
                              ScalarType type, const Communicator& ranks) {
  struct Entry {
    std::int64_t place;
    std::uint64_t bits;
  };
  const std::int64_t value_bytes = size_of(type);
  const std::int64_t stretch = ceil_divide(layout.size, ranks.size());
  AllToAll<Entry> records(ranks);
  for (std::int64_t i = 0; i < static_cast<std::int64_t>(cells.size()) * channels; ++i) {
    const std::int64_t offset = layout.offset(cells[i / channels], static_cast<int>(i % channels));
    Entry entry{offset % stretch, 0};
    std::memcpy(&entry.bits, &features[i * value_bytes], value_bytes);
    records.add(static_cast<int>(offset / stretch), entry);
  }
  const std::vector<Entry> entries = records.exchange("to_dense");
  std::vector<char> share(
      std::clamp<std::int64_t>(layout.size - ranks.rank() * stretch, 0, stretch) * value_bytes);
  for (const Entry& entry : entries)
    std::memcpy(&share[entry.place * value_bytes], &entry.bits, value_bytes);
  return share;
}

}  // namespace lacuna::detail

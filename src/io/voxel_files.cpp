#include "io/voxel_files.hpp"

#include "core/fail.hpp"
#include "distributed/collectives.hpp"

#include <algorithm>
#include <cmath>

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

/// A 2D grid gets a first axis of zeros.
std::vector<std::int32_t> whole_cells(const std::string& path, const TensorFile& file, Share rows) {
  const std::int64_t columns = file.shape[1];
  std::vector<std::int32_t> cells;
  cells.reserve(rows.count * std::max<std::int64_t>(columns, 4));
  visit_values(file, [&](const auto* values) {
    for (std::int64_t i = 0; i < rows.count * columns; ++i) {
      const auto value = static_cast<double>(values[i]);
      if (!(std::abs(value) < 0x1p31 - 1) || value != std::floor(value)) {
        fail<FileError>(name, path, ": row ", rows.first + i / columns, " has the index ", value,
                        ", expected a whole number within int32");
      }
      cells.push_back(static_cast<std::int32_t>(value));
      if (columns == 3 && i % columns == 0) cells.push_back(0);
    }
  });
  return cells;
}

/// One stray batch index would multiply the size of every dense output.
std::int32_t count_samples(const Voxels& voxels, Share rows, const Communicator& ranks) {
  constexpr std::int64_t spare_samples = 16;
  std::vector<std::int32_t> batches(voxels.rows);
  for (std::int64_t row = 0; row < voxels.rows; ++row)
    batches[row] = voxels.cells[row * voxels.columns];
  const auto last = std::max_element(batches.begin(), batches.end());
  const std::int64_t own = last == batches.end() ? 0 : std::max(*last, 0);
  const std::int64_t samples = 1 + all_reduce(ranks, name, own, Combine::max);
  std::vector<std::int64_t> is_used(
      std::min(samples, 2 * voxels.index_source.shape[0] + spare_samples));
  for (const std::int32_t batch : batches) {
    if (batch >= 0 && batch < static_cast<std::int64_t>(is_used.size())) is_used[batch] = 1;
  }
  all_reduce(ranks, name, is_used, Combine::max);
  if (samples > 2 * std::count(is_used.begin(), is_used.end(), 1) + spare_samples &&
      own == samples - 1) {
    fail<FileError>(name, voxels.index_source.path, ": row ", rows.first + (last - batches.begin()),
                    " has the batch index ", own, ", which would leave most samples empty");
  }
  return static_cast<std::int32_t>(samples);
}

Voxels make_rows(const std::string& path, const TensorFile& features, ScalarType scalar,
                 const Communicator& ranks) {
  if (features.shape.size() != 2 || features.shape[1] < 1) {
    fail<FileError>(name, path, " holds ", describe(features), ", expected features [N, C]");
  }
  const Share rows = even_share(features.shape[0], ranks);
  Voxels list{{path, features.type, features.shape},
              {},
              rows.count,
              static_cast<std::int32_t>(features.shape[1])};
  list.features = rounded_features(path, features, rows, scalar);
  return list;
}

}  // namespace

Voxels read_rows(const std::string& feature_path, ScalarType scalar, const Communicator& ranks) {
  return make_rows(feature_path, read_tensor_share(feature_path, ranks), scalar, ranks);
}

Voxels read_voxels(const std::string& feature_path, const std::string& index_path, int axes,
                   ScalarType scalar, const Communicator& ranks) {
  const TensorFile features = read_tensor_share(feature_path, ranks);
  return make_voxels(feature_path, features, index_path, read_tensor_share(index_path, ranks), axes,
                     scalar, ranks);
}

Voxels make_voxels(const std::string& feature_path, const TensorFile& features,
                   const std::string& index_path, const TensorFile& indices, int axes,
                   ScalarType scalar, const Communicator& ranks) {
  Voxels voxels = make_rows(feature_path, features, scalar, ranks);
  voxels.columns = 1 + std::max(axes, 3);
  if (indices.shape.size() != 2 ||
      (indices.shape[1] != voxels.columns && indices.shape[1] != 1 + axes)) {
    fail<FileError>(name, index_path, " holds ", describe(indices), ", expected indices [N, ",
                    1 + axes, "]");
  }
  if (features.shape[0] != indices.shape[0]) {
    fail<FileError>(name, feature_path, " has ", features.shape[0], " rows and ", index_path,
                    " has ", indices.shape[0], ", expected equal counts");
  }
  const Share rows = even_share(indices.shape[0], ranks);
  voxels.index_source = {index_path, indices.type, indices.shape};
  voxels.cells = whole_cells(index_path, indices, rows);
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

void write_indices(const std::string& path, const std::vector<std::int32_t>& cells, int axes,
                   const Communicator& ranks) {
  std::vector<std::int32_t> words;
  for (std::size_t i = 0; i < cells.size(); ++i) {
    if (axes != 2 || i % 4 != 1) words.push_back(cells[i]);
  }
  const auto* const bytes = reinterpret_cast<const char*>(words.data());
  const std::int64_t rows = all_reduce(
      ranks, "write_indices", static_cast<std::int64_t>(words.size()) / (1 + axes), Combine::sum);
  write_tensor_shares(path, {FileType::int32, {rows, 1 + axes}, {bytes, bytes + 4 * words.size()}},
                      ranks);
}

}  // namespace lacuna::detail

#include "io/voxel_files.hpp"

#include <algorithm>
#include "coords/set_access.hpp"
#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "core/instantiate.hpp"
#include "core/transfer.hpp"
#include "distributed/collectives.hpp"
#include "io/tensor_file.hpp"

namespace lacuna::detail {
namespace {

template <class T, class Stored>
Matrix<T> upload(const Exec<DefaultDevice>& exec, const TensorFile& file, Share rows) {
  const auto staged =
      allocate_matrix<T, HostDevice>(Exec<HostDevice>(), "read_voxels", rows.count, file.shape[1]);
  for (std::size_t i = 0; i < staged.size(); ++i) {
    staged.data()[i] = static_cast<T>(file.values<Stored>()[i]);
  }
  return transfer_rows<DefaultDevice>(exec, staged, rows.count);
}

/// [channel][cell] for this rank's stretch of the cells of a dense grid, in lexicographic order.
template <class Stored>
std::vector<Stored> dense_slab(const Communicator& ranks, const std::vector<Coordinate>& cells,
                               const std::vector<Stored>& rows, std::int64_t channels,
                               Index3 extents) {
  constexpr const char* name = "to_dense";
  if (const double values =
          1.0 * extents[0] * extents[1] * extents[2] * static_cast<double>(channels);
      values > 0x1p56) {
    fail<OutOfMemory>(name, "out of memory: the grid has ", values, " values");
  }
  const std::int64_t volume = std::int64_t{extents[0]} * extents[1] * extents[2];
  const std::int64_t stretch = ceil_divide(volume, ranks.size());
  Mail<std::int64_t> places(ranks);
  Mail<Stored> values(ranks);
  for (std::size_t row = 0; row < cells.size(); ++row) {
    const Index3& at = cells[row].position;
    const std::int64_t cell = (std::int64_t{at[0]} * extents[1] + at[1]) * extents[2] + at[2];
    const auto owner = static_cast<int>(cell / stretch);
    places.post(owner, cell % stretch);
    for (std::int64_t c = 0; c < channels; ++c) values.post(owner, rows[row * channels + c]);
  }
  const auto own_places = places.deliver(name);
  const auto own_values = values.deliver(name);
  const std::int64_t length = std::clamp<std::int64_t>(volume - ranks.rank() * stretch, 0, stretch);
  std::vector<Stored> slab(channels * length);
  for (std::size_t i = 0; i < own_values.size(); ++i)
    slab[i % channels * length + own_places[i / channels]] = own_values[i];
  return slab;
}

}  // namespace

template <class T>
Voxels<T> read_voxels(const Exec<DefaultDevice>& exec, const std::string& feature_path,
                      const std::string& index_path, const Communicator& ranks) {
  constexpr const char* name = "read_voxels";
  const TensorFile features = read_tensor_share(feature_path, ranks);
  const TensorFile indices = read_tensor_share(index_path, ranks);
  const bool is_half = features.type == FileType::float16;
  if (features.shape.size() != 2 || (!is_half && features.type != FileType::float32)) {
    fail<FileError>(name, feature_path, " holds ", describe(features),
                    ", expected features of float16 or float32 [N, C]");
  }
  if (indices.shape.size() != 2 || indices.shape[1] != 4 || indices.type != FileType::int32) {
    fail<FileError>(name, index_path, " holds ", describe(indices),
                    ", expected indices of int32 [N, 4]");
  }
  if (features.shape[0] != indices.shape[0]) {
    fail<FileError>(name, feature_path, " has ", features.shape[0], " rows and ", index_path,
                    " has ", indices.shape[0], ", expected equal counts");
  }
  const Share rows = even_share(indices.shape[0], ranks);
  return {upload<std::int32_t, std::int32_t>(exec, indices, rows),
          is_half ? upload<T, half>(exec, features, rows) : upload<T, float>(exec, features, rows)};
}

template <class T>
void write_features(const Exec<DefaultDevice>& exec, const std::string& path,
                    const SparseTensor<T>& x, bool is_dense) {
  constexpr bool is_half = std::is_same_v<T, half>;
  using Stored = std::conditional_t<is_half, half, float>;
  const std::int64_t channels = x.channels();
  const auto own = download<DefaultDevice>(exec, x.features().data(), x.rows(exec) * channels);
  std::vector<Stored> values(own.size());
  std::transform(own.begin(), own.end(), values.begin(),
                 [](T value) { return static_cast<Stored>(value); });

  TensorFile file{is_half ? FileType::float16 : FileType::float32,
                  {x.coords().global_rows(exec), channels},
                  {}};
  const Communicator& ranks = x.coords().communicator();
  if (is_dense) {
    const Index3 extents = x.coords().domain().extents();
    file.shape = {1, channels, extents[0], extents[1], extents[2]};
    values =
        dense_slab(ranks, download<DefaultDevice>(exec, cells_of(exec, x.coords()), x.rows(exec)),
                   values, channels, extents);
  }
  const auto* const bytes = reinterpret_cast<const char*>(values.data());
  file.bytes.assign(bytes, bytes + values.size() * sizeof(Stored));
  write_tensor_shares(path, file, is_dense ? channels : 1, ranks);
}

#define INSTANTIATE(T, Device)                                                                   \
  LACUNA_COMPILE(write_features<T>)                                                              \
  template Voxels<T> read_voxels<T>(const Exec<Device>&, const std::string&, const std::string&, \
                                    const Communicator&);
LACUNA_EACH_SCALAR(INSTANTIATE, DefaultDevice)

}  // namespace lacuna::detail

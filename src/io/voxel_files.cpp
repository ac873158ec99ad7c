#include "io/voxel_files.hpp"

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
    staged.data()[i] = static_cast<T>(file.values<Stored>()[rows.first * file.shape[1] + i]);
  }
  return transfer_rows<DefaultDevice>(exec, staged, rows.count);
}

}  // namespace

template <class T>
Voxels<T> read_voxels(const Exec<DefaultDevice>& exec, const std::string& feature_path,
                      const std::string& index_path, const Communicator& ranks) {
  constexpr const char* name = "read_voxels";
  const TensorFile features = read_tensor_file(feature_path);
  const TensorFile indices = read_tensor_file(index_path);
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

#define INSTANTIATE(T, Device)                                                                   \
  template Voxels<T> read_voxels<T>(const Exec<Device>&, const std::string&, const std::string&, \
                                    const Communicator&);
LACUNA_EACH_SCALAR(INSTANTIATE, DefaultDevice)

}  // namespace lacuna::detail

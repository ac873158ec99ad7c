#pragma once

#include "io/tensor_file.hpp"
#include "kernels/conv_problem.hpp"

/// Between tensor files and the inputs and outputs of a model, in host memory.
namespace lacuna::detail {

/// Where some voxels came from, without their values.
struct VoxelSource {
  std::string path;
  FileType type = FileType::float32;
  std::vector<std::int64_t> shape;
};

/// One rank's even share of the rows of an input. They have not been checked as a set.
struct Voxels {
  VoxelSource feature_source;
  VoxelSource index_source;  ///< without a path for a list
  std::int64_t rows = 0;
  std::int32_t channels = 0;
  std::int32_t batch_size = 1;  ///< one more than the largest batch index on any rank
  std::int32_t columns = 0;     ///< 4, or 5 on four axes, or 0 for a list of rows
  std::vector<std::int32_t> cells = {};
  std::vector<char> features = {};
};

/// Collective. Both files may have any type: features [N, C], which are rounded to `scalar`, and
/// whole indices [N, 1 + axes], or for 2 axes also [N, 4].
Voxels read_voxels(const std::string& feature_path, const std::string& index_path, int axes,
                   ScalarType scalar, const Communicator& ranks);

/// The same for a list of rows, which has no indices.
Voxels read_rows(const std::string& feature_path, ScalarType scalar, const Communicator& ranks);

/// read_voxels() from what the files would hold.
Voxels make_voxels(const std::string& feature_path, const TensorFile& features,
                   const std::string& index_path, const TensorFile& indices, int axes,
                   ScalarType scalar, const Communicator& ranks);

/// Collective. The values of all ranks, one after another, fill `shape`. Half and int8 are saved
/// as they are, and other types as float32.
void write_values(const std::string& path, const std::vector<std::int64_t>& shape, ScalarType type,
                  std::vector<char> values, const Communicator& ranks);

/// Collective. Likewise, as int32 [N, 1 + axes]. For 2 axes, `cells` has 4 columns.
void write_indices(const std::string& path, const std::vector<std::int32_t>& cells, int axes,
                   const Communicator& ranks);

}  // namespace lacuna::detail

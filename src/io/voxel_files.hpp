#pragma once

#include "io/tensor_file.hpp"
#include "kernels/conv_problem.hpp"
#include "runtime/dense_layout.hpp"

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
  VoxelSource index_source;
  std::int32_t channels = 0;
  std::int32_t batch_size = 1;  ///< one more than the largest batch index on any rank
  std::vector<Coordinate> cells;
  std::vector<char> features;
};

/// Collective. Both files may have any type: features [N, C], which are rounded to `scalar`, and
/// whole indices [N, 4], or for 2 axes also [N, 3].
Voxels read_voxels(const std::string& feature_path, const std::string& index_path, int axes,
                   ScalarType scalar, const Communicator& ranks);

/// The same from what the files would hold.
Voxels make_voxels(const std::string& feature_path, const TensorFile& features,
                   const std::string& index_path, const TensorFile& indices, int axes,
                   ScalarType scalar, const Communicator& ranks);

/// Collective. The values of all ranks, one after another, fill `shape`. Half and int8 are saved
/// as they are, and other types as float32.
void write_values(const std::string& path, const std::vector<std::int64_t>& shape, ScalarType type,
                  std::vector<char> values, const Communicator& ranks);

/// Collective. Likewise, as int32 [N, 1 + axes].
void write_indices(const std::string& path, const std::vector<Coordinate>& cells, int axes,
                   const Communicator& ranks);

/// Collective. This rank's stretch of a dense tensor, from the rows of all ranks.
std::vector<char> dense_share(const DenseLayout& layout, const std::vector<Coordinate>& cells,
                              const std::vector<char>& features, std::int32_t channels,
                              ScalarType type, const Communicator& ranks);

}  // namespace lacuna::detail

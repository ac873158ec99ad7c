#pragma once

#include <lacuna/ops/sparse_tensor.hpp>

#include <cstdint>
#include <string>

namespace lacuna::detail {

/// Rows on the default device that have not been checked as a coordinate set.
template <class T>
struct Voxels {
  Matrix<std::int32_t> coordinates;
  Matrix<T> features;
};

/// Reads a pair of tensor files: float16 or float32 [N, C], and int32 [N, 4]. Each rank keeps an
/// even share of the rows.
template <class T>
Voxels<T> read_voxels(const Exec<DefaultDevice>& exec, const std::string& feature_path,
                      const std::string& index_path, const Communicator& ranks = {});

/// Collective. Writes the features as a tensor file of float16 for half, and otherwise of float32:
/// [N, C], or for one sample on a bounded grid the dense [1, C, a0, a1, a2].
template <class T>
void write_features(const Exec<DefaultDevice>& exec, const std::string& path,
                    const SparseTensor<T>& x, bool is_dense);

}  // namespace lacuna::detail

#pragma once

#include "matrix/pattern_state.hpp"

namespace lacuna::detail {

/// y = alpha A x + beta y
template <class T>
struct DenseProduct {
  BatchData<T> a;
  Strided<const T> x;
  Strided<T> y;
  T alpha;
  T beta;

  /// Blocks of one scalar, and contiguous vectors.
  [[nodiscard]] bool has_plain_vectors() const {
    return a.block_size() == 1 && x.extents[1] == 1 && x.strides[0] == 1 && y.strides[0] == 1;
  }
};

/// Does the product and returns true, if one of the CPU's kernels for whole matrices suits it.
template <class T>
bool multiply_by_matrices(const Exec<HostDevice>& exec, const DenseProduct<T>& product);

}  // namespace lacuna::detail

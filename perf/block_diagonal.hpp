#pragma once

#include <lacuna/matrix/crs_matrix.hpp>

#include <functional>
#include <string>
#include <vector>

/// KokkosKernels on a block-diagonal matrix. Its kernels are slow to compile, so they stay apart.
namespace lacuna::perf {

using Crs = batched::CrsMatrix<double>;

template <class T>
void kokkos_kernels_spmv(const batched::CrsMatrix<T>& a, const Vector<T>& x, const Vector<T>& y);

struct PlannedProduct {
  Crs c;
  /// Writes the columns and values of `c`.
  std::function<void()> numeric;
};

/// Those of KokkosKernels' algorithms that suit this device.
std::vector<std::string> spgemm_algorithms();

/// Runs the symbolic phase, and allocates the result unless `reused` has its size.
PlannedProduct kokkos_kernels_spgemm(const Crs& a, const Crs& b, const std::string& algorithm,
                                     const Crs& reused = {});

}  // namespace lacuna::perf

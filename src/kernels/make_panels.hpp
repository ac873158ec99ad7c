#pragma once

#include "core/buffer.hpp"
#include "kernels/conv_problem.hpp"
#include "matrix/quads.hpp"

namespace lacuna::detail {

/// The filters of a convolution within a packed matrix. Channels come in fours.
struct PackedFilters {
  PackedRows matrix;
  ScalarType scalar = ScalarType::f16;
  std::int32_t outputs = 0;
  std::int32_t taps = 0;
  std::int32_t inputs = 0;
  /// The matrix is [tap and output, input], as for an input gradient, and not [output, tap and
  /// input].
  bool has_taps_in_rows = false;
  bool flips_taps = false;
};

/// The weights of a ConvProblem for `Kernel::wgmma_sparse`. See Panels.
template <class Device>
Buffer<char> make_panels(const Exec<Device>& exec, const PackedFilters& filters);

}  // namespace lacuna::detail

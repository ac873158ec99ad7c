#include <lacuna/ops/weights_4d.hpp>

#include "coords/describe.hpp"
#include "core/fail.hpp"

namespace lacuna::detail {

void check_weights_4d(const Index4& kernel, bool is_contiguous, const Geometry& geometry) {
  constexpr const char* name = "convolve";
  if (!is_contiguous) fail(name, "got weights with gaps, expected contiguous ones");
  if (geometry.has_tap_set()) fail(name, "got 4D weights for a tap set, expected Weights");
  if (kernel != geometry.kernel_4d()) {
    fail(name, "got weights for kernel size ", describe(kernel, 4), ", expected ",
         describe(geometry.kernel_4d(), geometry.axes()),
         "; 4D weights are [out, k0, k1, k2, k3, in / groups]");
  }
}

}  // namespace lacuna::detail

#include "kernels/cuda/warp_gradient.cuh"

namespace lacuna::detail {
namespace {

// Side, warps down and across, bytes of depth, stages; then the blocks that share a processor.
template <class T>
const std::vector<GradientKernel>& kernels_for() {
  using Small = Gradient<WarpGradient<T, 16, 1, 1, 256, 3>, 5>;
  using Medium = Gradient<WarpGradient<T, 32, 1, 1, 128, 4>, 4>;
  using Large = Gradient<WarpGradient<T, 64, 2, 2, 128, 3>, 3>;
  if constexpr (std::is_same_v<T, double>) {
    return gradient_list<Small, Medium, Large>();
  } else {
    return gradient_list<Small, Medium, Large, Gradient<WarpGradient<T, 128, 2, 2, 64, 4>, 2>>();
  }
}

}  // namespace

const std::vector<GradientKernel>& mma_sync_gradients(ScalarType scalar) {
  return *with_scalar(scalar, [](auto value) { return &kernels_for<decltype(value)>(); });
}

}  // namespace lacuna::detail

#include "kernels/cuda/lockstep.cuh"
#include "kernels/cuda/warp_product.cuh"

namespace lacuna::detail {
namespace {

// Warps down and across, 16-row blocks of each warp, channels, stages, resident blocks.
template <class T>
const std::vector<TensorCoreKernel>& kernels_for() {
  if constexpr (std::is_same_v<T, double>) {
    return kernel_list<Lockstep<WarpProduct<T, 4, 1, 2, 16, 3>, 3>,
                       Lockstep<WarpProduct<T, 4, 1, 2, 32, 3>, 3>,
                       Lockstep<WarpProduct<T, 4, 1, 2, 64, 3>, 2>>();
  } else {
    return kernel_list<
        Lockstep<WarpProduct<T, 4, 1, 1, 16, 3>, 6>, Lockstep<WarpProduct<T, 4, 1, 2, 32, 3>, 3>,
        Lockstep<WarpProduct<T, 4, 1, 2, 64, 3>, 2>, Lockstep<WarpProduct<T, 2, 2, 2, 64, 3>, 4>,
        Lockstep<WarpProduct<T, 2, 2, 4, 128, 2>, 2>>();
  }
}

}  // namespace

const std::vector<TensorCoreKernel>& mma_sync_kernels(ScalarType scalar) {
  if (scalar == ScalarType::i8) return kernels_for<std::int8_t>();
  return *with_scalar(scalar, [](auto value) { return &kernels_for<decltype(value)>(); });
}

}  // namespace lacuna::detail

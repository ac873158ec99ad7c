// NarrowForward on CUDA, where each block packs the weights into its shared memory. That saves a
// launch, and a warp reads one weight from there in half the time that it takes from the cache.

#pragma once

#include "kernels/cuda/direct_launch.hpp"
#include "kernels/cuda/gather.cuh"
#include "kernels/narrow/bodies.hpp"

namespace lacuna::detail {

constexpr int narrow_block_threads = 128;

/// Shared memory is taken from the cache, which the inputs need.
template <class Layout>
bool fits_shared_memory(const Layout& layout) {
  return layout.lines() * sizeof(typename Layout::Line) <= 16 * 1024;
}

/// The kernel waits for memory, so more warps gain more than more registers would. Eight sums of
/// double for each row need them all the same.
template <class Layout>
constexpr int narrow_resident_blocks = Layout::products == 1
                                           ? 8
                                           : (sizeof(typename Layout::Line) < 64 ? 4 : 3);

template <class Body, class Layout>
__global__ void __launch_bounds__(narrow_block_threads, narrow_resident_blocks<Layout>)
    narrow_kernel(const LACUNA_GRID_CONSTANT Body body, const Layout layout, std::int64_t threads) {
  extern __shared__ Pack<std::uint64_t, 2> narrow_weights[];
  await_previous_kernel();
  const std::int64_t index = std::int64_t{blockIdx.x} * narrow_block_threads + threadIdx.x;
  const auto share = body.share_of(index);
  if (index < threads)
    prefetch_segments(body.problem.row_table, share.first_slot, Body::tile_rows / narrow_lanes);
  auto* const packed = reinterpret_cast<typename Layout::Line*>(narrow_weights);
  const auto lines = static_cast<std::uint32_t>(layout.lines());
  for (std::uint32_t i = threadIdx.x; i < lines; i += narrow_block_threads)
    packed[i] = layout.line(i);
  __syncthreads();
  if (index < threads) body.run(share, packed->values);
}

template <class Body, class Layout>
void launch_with_shared_weights(const Kokkos::Cuda& exec, Body body, Layout layout) {
  std::int64_t threads = body.threads();
  const LaunchShape shape{static_cast<int>(ceil_divide(threads, +narrow_block_threads)),
                          narrow_block_threads,
                          static_cast<int>(layout.lines() * sizeof(typename Layout::Line))};
  void* arguments[] = {&body, &layout, &threads};
  const auto* const kernel = reinterpret_cast<const void*>(narrow_kernel<Body, Layout>);
  launch_directly(
      exec, "convolve",
      [&](cudaStream_t stream) { return launch_chained(kernel, shape, arguments, stream); },
      "narrow");
}

}  // namespace lacuna::detail

// The weight gradient on tensor cores. A block owns a tile of one tap's weights in one split, and
// reduces over that tap's pairs. A stage of shared memory holds `depth` pairs: for each, the tile's
// part of its upstream row and of its input row, channels fastest. Both operands therefore reach
// the tensor cores transposed. The last stage is filled up with zeros.
//
// `Product` supplies the shape, the layout of a stage and the multiplication. Each warp keeps
// `row_blocks` blocks of 16 output channels by `warp_inputs` sums, in the layout of mma.m16n8.
// After `multiply`, the products of the last `pending` stages may still run, so those are not
// refilled. `with_width` chooses how many of the tile's input channels to multiply.

#pragma once

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/ptx.cuh"

namespace lacuna::detail {

template <int channels>
struct Width {};

/// The part of one thread in filling stages: a few chunks of a few pairs. The pairs themselves come
/// from far memory, so each stage's copies also bring those of a later stage into a ring of lists.
template <class Product>
class PairLoader {
  using T = typename Product::Scalar;
  static constexpr int chunk_length = chunk_bytes / sizeof(T);
  static constexpr int output_chunks = Product::outputs / chunk_length;
  static constexpr int input_chunks = Product::inputs / chunk_length;
  static constexpr int lanes = smaller(8, smaller(output_chunks, input_chunks));
  static constexpr int pairs_per_pass = Product::threads / lanes;
  static constexpr int own_pairs = Product::depth / pairs_per_pass;
  static_assert(own_pairs * pairs_per_pass == Product::depth);

  struct Side {
    const T* first;  ///< this thread's first chunk of row 0
    std::uint32_t row_bytes;
    int channels_left;

    __device__ __forceinline__ Side(const void* values, int groups, int pitch, int group,
                                    int channel)
        : first(static_cast<const T*>(values) + group * pitch + channel),
          row_bytes(groups * pitch * sizeof(T)),
          channels_left(pitch - channel) {}
  };

 public:
  static constexpr int lookahead = Product::stages - 1 - Product::pending;
  static constexpr int lists = 2 * lookahead;
  static constexpr int list_bytes = lists * Product::depth * sizeof(Pair);
  static_assert(Product::depth <= Product::threads);

  /// All the block's threads call it, and it waits for the first lists.
  __device__ __forceinline__ PairLoader(const GradientProblem& problem, const GradientPlace& place,
                                        const Pair* ring)
      : place_(place),
        upstream_(problem.upstream, problem.groups, problem.out_pitch, place.group,
                  place.first_output + threadIdx.x % lanes * chunk_length),
        input_(problem.input, problem.groups, problem.in_pitch, place.group,
               place.first_input + threadIdx.x % lanes * chunk_length),
        ring_(ring) {
#pragma unroll
    for (int step = 0; step < lookahead; ++step) fetch(step);
    ptx::commit_copies();
    ptx::wait_for_copies<0>();
    __syncthreads();
  }

  /// The copies of step `step - lookahead` must have landed.
  __device__ __forceinline__ void load(unsigned step, std::uint32_t stage) {
#pragma unroll
    for (int i = 0; i < own_pairs; ++i) {
      const int pair = threadIdx.x / lanes + i * pairs_per_pass;
      pairs_[i] = ring_[step % lists * Product::depth + pair];
      if (static_cast<int>(step * Product::depth + pair) >= place_.pair_count)
        pairs_[i] = {not_found, not_found};
    }
    copy<Product::outputs, output_chunks>(upstream_, &Pair::output, stage);
    copy<Product::inputs, input_chunks>(input_, &Pair::input, stage + Product::upstream_bytes);
    fetch(step + lookahead);
  }

 private:
  __device__ __forceinline__ void fetch(unsigned step) const {
    const int pair = step * Product::depth + threadIdx.x;
    if (threadIdx.x >= Product::depth || pair >= place_.pair_count) return;
    ptx::copy_eight_bytes(ptx::shared_address(ring_ + step % lists * Product::depth + threadIdx.x),
                          place_.pairs + pair);
  }

  template <int channels, int chunks>
  __device__ __forceinline__ void copy(const Side& side, std::int32_t Pair::*which,
                                       std::uint32_t to) const {
#pragma unroll
    for (int i = 0; i < own_pairs; ++i) {
      const std::int32_t row = pairs_[i].*which;
      const char* const from = ptx::offset_by(side.first, row, side.row_bytes);
      const int pair = threadIdx.x / lanes + i * pairs_per_pass;
#pragma unroll
      for (int chunk = 0; chunk < chunks; chunk += lanes) {
        ptx::copy_chunk(to + Product::template offset<channels>(pair, threadIdx.x % lanes, chunk),
                        from + chunk * chunk_bytes,
                        row >= 0 && chunk * chunk_length < side.channels_left);
      }
    }
  }

  const GradientPlace& place_;
  Side upstream_;
  Side input_;
  const Pair* ring_;
  Pair pairs_[own_pairs];
};

template <class Product, class Sums>
__device__ __forceinline__ void store_gradient(const GradientProblem& problem,
                                               const GradientPlace& place, const Sums& sums) {
  using Sum = Accumulator<typename Product::Scalar>;
  const int first_input = place.first_input + Product::first_input() + threadIdx.x % 4 * 2;
  const int inputs_left = problem.in_channels - first_input;
#pragma unroll
  for (int r = 0; r < 2 * Product::row_blocks; ++r) {
    const int output =
        place.first_output + Product::first_output(r / 2) + r % 2 * 8 + threadIdx.x % 32 / 4;
    if (output >= problem.out_channels) continue;
    Sum* const line = static_cast<Sum*>(problem.sums) + first_input +
                      problem.line(place.split, place.group, output, place.tap);
#pragma unroll
    for (int n = 0; n < Product::warp_inputs; n += 8) {
      const Pack<Sum, 2> two = {
          {sums[r / 2][n / 2 + r % 2 * 2], sums[r / 2][n / 2 + r % 2 * 2 + 1]}};
      if (problem.in_channels % 2 == 0) {
        if (n < inputs_left) *reinterpret_cast<Pack<Sum, 2>*>(line + n) = two;
      } else {
        if (n < inputs_left) line[n] = two.values[0];
        if (n + 1 < inputs_left) line[n + 1] = two.values[1];
      }
    }
  }
}

template <class Product, int resident_blocks>
__global__ void __launch_bounds__(Product::threads, resident_blocks)
    gradient_kernel(const __grid_constant__ GradientProblem problem) {
  constexpr int lookahead = PairLoader<Product>::lookahead;
  extern __shared__ __align__(1024) char shared[];
  const std::uint32_t stages = ptx::shared_address(shared);
  await_previous_kernel();
  const GradientPlace place(problem, {Product::outputs, Product::inputs}, blockIdx.x);
  // A tile with no pairs takes one step of zeros.
  const int steps = __shfl_sync(~0U, larger(ceil_divide(place.pair_count, Product::depth), 1), 0);

  PairLoader<Product> loader(
      problem, place, reinterpret_cast<Pair*>(shared + Product::stages * Product::stage_bytes));
  int writing = 0;
  const auto load = [&](int step) {
    if (step < steps) loader.load(step, stages + writing * Product::stage_bytes);
    ptx::commit_copies();
    writing = writing + 1 == Product::stages ? 0 : writing + 1;
  };
#pragma unroll 1
  for (int step = 0; step < lookahead; ++step) load(step);

  typename Product::Sums sums = {};
  Product::with_width(problem.in_channels - place.first_input, [&](auto width) {
    int reading = 0;
    int step = 0;
#pragma unroll 1
    do {
      ptx::wait_for_copies<lookahead - 1>();
      Product::publish();
      __syncthreads();
      Product::multiply(sums, width, stages + reading * Product::stage_bytes,
                        [&] { load(step + lookahead); });
      reading = reading + 1 == Product::stages ? 0 : reading + 1;
    } while (++step < steps);
  });
  if (Product::finish(sums, shared)) store_gradient<Product>(problem, place, sums);
}

template <class Product, int resident_blocks>
struct Gradient {
  static constexpr GradientTile tile{Product::outputs, Product::inputs};

  static int launch(const GradientProblem& problem, cudaStream_t stream) {
    constexpr int bytes = Product::stages * Product::stage_bytes + PairLoader<Product>::list_bytes;
    static_assert(bytes <= Product::shared_limit);
    return launch_kernel<gradient_kernel<Product, resident_blocks>, bytes>(
        problem, {tile.teams(problem), Product::threads, bytes}, stream);
  }
};

template <class... Pipelines>
const std::vector<GradientKernel>& gradient_list() {
  static const std::vector<GradientKernel> kernels = {{Pipelines::tile, Pipelines::launch}...};
  return kernels;
}

}  // namespace lacuna::detail

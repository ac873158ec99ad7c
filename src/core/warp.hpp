// Atomics that many threads aim at one address, and prefix sums. On CUDA the threads of a warp
// combine their values first. Elsewhere these are the plain operations.

#pragma once

#include "core/arithmetic.hpp"

#include "core/execution.hpp"
#include "core/reductions.hpp"

namespace lacuna::detail {

/// A function that takes *whole warps* is called by all the indices of a for_each_index() from a
/// multiple of this to the next, or by none of them.
constexpr int warp_size = 32;

#if defined(KOKKOS_ENABLE_CUDA)
/// The sum over this lane and those before it. Takes whole warps.
template <class Sum>
__device__ __forceinline__ Sum sum_through_lane(Sum value) {
  LACUNA_UNROLL
  for (unsigned reach = 1; reach < warp_size; reach *= 2) {
    const Sum before = __shfl_up_sync(~0U, value, reach);
    if (threadIdx.x % warp_size >= reach) value += before;
  }
  return value;
}

template <class Sum>
__device__ __forceinline__ Sum from_last_lane(Sum value) {
  return __shfl_sync(~0U, value, warp_size - 1);
}
#endif

/// Returns the counter, and adds `count`. Takes whole warps, with one counter.
KOKKOS_INLINE_FUNCTION std::int32_t reserve(std::int32_t* counter, std::int32_t count) {
#if defined(__CUDA_ARCH__)
  const std::int32_t end = sum_through_lane(count);
  const bool adds = threadIdx.x % warp_size == warp_size - 1 && end != 0;
  return from_last_lane(adds ? atomicAdd(counter, end) : 0) + end - count;
#else
  return count != 0 ? Kokkos::atomic_fetch_add(counter, count) : 0;
#endif
}

/// Those of all lanes in the first, and none in the others. Takes whole warps.
KOKKOS_INLINE_FUNCTION std::uint32_t gather_bits(std::uint32_t bits) {
#if defined(__CUDA_ARCH__)
#if __CUDA_ARCH__ >= 800
  bits = __reduce_or_sync(~0U, bits);
#else
  for (int reach = 1; reach < warp_size; reach *= 2) bits |= __shfl_xor_sync(~0U, bits, reach);
#endif
  if (threadIdx.x % warp_size != 0) return 0;
#endif
  return bits;
}

/// Takes whole warps, with one word.
KOKKOS_INLINE_FUNCTION void set_bits(std::uint32_t* word, std::uint32_t bits) {
  bits = gather_bits(bits);
  if (bits != 0) Kokkos::atomic_fetch_or(word, bits);
}

/// Whether store_bits() overwrites its word. If not, that must start as zero.
template <class Space>
constexpr bool overwrites_bits = false;
#if defined(KOKKOS_ENABLE_CUDA)
template <>
inline constexpr bool overwrites_bits<Kokkos::Cuda> = true;
#endif

/// set_bits() for a word that no other warp writes.
KOKKOS_INLINE_FUNCTION void store_bits(std::uint32_t* word, std::uint32_t bits) {
#if defined(__CUDA_ARCH__)
  bits = gather_bits(bits);
  if (threadIdx.x % warp_size == 0) *word = bits;
#else
  set_bits(word, bits);
#endif
}

/// Sets bit `index % 32` of a word, where `index` is that of a for_each_index().
KOKKOS_INLINE_FUNCTION void set_own_bit(std::uint32_t* words, std::int32_t which,
                                        std::int64_t index) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 700
  const unsigned peers = __match_any_sync(__activemask(), which);
  if (lowest_bit(peers) == index % warp_size) atomicOr(words + which, peers);
#else
  Kokkos::atomic_fetch_or(words + which, 1U << index % warp_size);
#endif
}

/// Returns one of many counters, and adds one to it.
KOKKOS_INLINE_FUNCTION std::int32_t take_ticket(std::int32_t* counters, std::int32_t which) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 700
  const unsigned peers = __match_any_sync(__activemask(), which);
  const int place = __popc(peers & ((1U << threadIdx.x % warp_size) - 1));
  const std::int32_t first = place == 0 ? atomicAdd(counters + which, __popc(peers)) : 0;
  return __shfl_sync(peers, first, lowest_bit(peers)) + place;
#else
  return Kokkos::atomic_fetch_add(counters + which, 1);
#endif
}

#if defined(KOKKOS_ENABLE_CUDA)
/// Each warp sums a piece of the terms, awaits the sums of the pieces before, and then scans its
/// own. CUDA may start blocks in any order, so a warp draws the number of its piece when it runs:
/// then it waits only for warps that are running already.
template <class Sum, class Body, class User>
struct ScanPiece {
  static constexpr int own_terms = 8;
  static constexpr int step = own_terms * warp_size;

  std::int64_t count;
  std::int64_t length;  ///< of a piece, in whole steps
  Sum* pieces_drawn;
  volatile Sum* totals;  ///< one more than each piece's sum, or 0 until that is known
  Sum* offsets;
  Body term;
  User use_total;

  __device__ void operator()(std::int64_t index) const {
    const auto lane = static_cast<int>(index % warp_size);
    const auto piece = static_cast<int>(from_last_lane(
        lane == warp_size - 1 ? Kokkos::atomic_fetch_add(pieces_drawn, Sum{1}) : Sum{0}));
    const std::int64_t first = piece * length + lane * own_terms;
    Sum terms[own_terms];
    const auto read = [&](std::int64_t start) {
      Sum own = 0;
#pragma unroll
      for (int j = 0; j < own_terms; ++j) terms[j] = start + j < count ? term(start + j) : 0;
#pragma unroll
      for (const Sum value : terms) own += value;
      return own;
    };
    // Backward, which leaves the first terms in registers.
    Sum sum = 0;
    Sum own = 0;
    for (std::int64_t i = first + length - step; i >= first; i -= step) sum += own = read(i);
    sum = sum_through_lane(sum);
    if (lane == warp_size - 1) totals[piece] = sum + 1;
    __syncwarp();

    for (bool is_complete = false; !is_complete;) {
      is_complete = true;
      sum = 0;
#pragma unroll 16
      for (int before = lane; before < piece; before += warp_size) {
        const Sum total = totals[before];
        is_complete = is_complete && total != 0;
        sum += total - 1;
      }
    }
    sum = from_last_lane(sum_through_lane(sum));
    for (std::int64_t i = first; i < first + length; i += step) {
      if (i > first) own = read(i);
      const Sum through = sum_through_lane(own);
      Sum offset = sum + through - own;
#pragma unroll
      for (int j = 0; j < own_terms; offset += terms[j++]) {
        if (i + j <= count) offsets[i + j] = offset;
      }
      sum += from_last_lane(through);
    }
    if (lane == 0 && first + length > count) use_total(sum);
  }
};
#endif

/// The zeros that chained_sum() uses up.
constexpr int scan_zeros = 2048;

struct IgnoreTotal {
  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t /*total*/) const {}
};

template <class Sum, class User>
struct UseTotal {
  const Sum* total;
  User use;

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t /*index*/) const { use(*total); }
};

/// exclusive_sum() of counts, in one launch on CUDA, where Kokkos takes two slower ones. One thread
/// then calls `use_total(total)`.
template <class Space, class Sum, class Body, class User = IgnoreTotal>
void chained_sum(const Space& exec, const char* label, std::int64_t count, Sum* offsets,
                 [[maybe_unused]] Sum* zeros, const Body& term, const User& use_total = {}) {
#if defined(KOKKOS_ENABLE_CUDA)
  if constexpr (!runs_on_host<Space>) {
    using Piece = ScanPiece<Sum, Body, User>;
    const std::int64_t length = round_up(ceil_divide(count + 1, scan_zeros - 1), +Piece::step);
    for_each_index(exec, label, ceil_divide(count + 1, length) * warp_size,
                   Piece{count, length, zeros + scan_zeros - 1, zeros, offsets, term, use_total});
  } else
#endif
  {
    exclusive_sum(exec, label, count, offsets, term);
    if constexpr (!std::is_same_v<User, IgnoreTotal>)
      for_each_index(exec, label, 1, UseTotal<Sum, User>{offsets + count, use_total});
  }
}

}  // namespace lacuna::detail

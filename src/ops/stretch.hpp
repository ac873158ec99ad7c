#pragma once

#include "core/runs.hpp"

namespace lacuna::detail {

/// In an unrolled loop, nvcc turns a plain assignment into stores of four bytes.
template <class T>
LACUNA_INLINE void store_whole(T* to, const Pack<T, run_length>& packed) {
#if defined(__CUDA_ARCH__)
  constexpr int chunks = sizeof(packed) / sizeof(uint4);
  const auto words = bit_cast<Pack<uint4, chunks>>(packed);
  LACUNA_UNROLL
  for (int i = 0; i < chunks; ++i) __stwb(reinterpret_cast<uint4*>(to) + i, words.values[i]);
#else
  *reinterpret_cast<Pack<T, run_length>*>(to) = packed;
#endif
}

/// One run of channels in some rows, which lie `step` apart.
struct Stretch {
  RunPlace first;
  int rows;
  int channels;
  int step = 1;

  /// Calls `visit(RunPlace, const Run<Value>*)` for each row in order, with its run of each of some
  /// row-major matrices. A GPU thread asks for several rows before it waits for any.
  template <class Value, class T, int count, class Visitor>
  KOKKOS_FORCEINLINE_FUNCTION void read(const T* const (&matrices)[count],
                                        const Visitor& visit) const {
    walk<Value>(matrices, nullptr, visit, visit);
  }

  /// The same, but `function(const Run<Value>*)` gives the run to store in `output`.
  template <class Value, class T, int count, class Function>
  KOKKOS_FORCEINLINE_FUNCTION void map(const T* const (&matrices)[count], T* output,
                                       const Function& function) const {
    // Not store_run() for both: unrolled, the compiler merges its two ways into the slow one.
    walk<Value>(
        matrices, output,
        [&](RunPlace at, const Run<Value>* runs) {
          const Run<Value> result = function(runs);
          Pack<T, run_length> packed;
          LACUNA_EACH_LANE(i) packed.values[i] = static_cast<T>(result[i]);
          store_whole(output + at.offset, packed);
        },
        [&](RunPlace at, const Run<Value>* runs) {
          store_run(output + at.offset, at.count, function(runs));
        });
  }

  template <class Value, class T, int count, class Aligned, class Other>
  KOKKOS_FORCEINLINE_FUNCTION void walk(const T* const (&matrices)[count],
                                        [[maybe_unused]] const void* output,
                                        [[maybe_unused]] const Aligned& visit_aligned,
                                        const Other& visit) const {
    RunPlace at = first;
    Run<Value> runs[count];
    int left = rows;
    const std::int64_t pitch = std::int64_t{step} * channels;
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
    using Packed = Pack<T, run_length>;
    constexpr int burst = larger<int>(128 / (count * sizeof(Packed)), 1);
    bool is_whole = channels % run_length == 0 && is_aligned(output, alignof(Packed));
    for (const T* matrix : matrices) is_whole = is_whole && is_aligned(matrix, alignof(Packed));
    for (; is_whole && left >= burst; left -= burst) {
      Packed packed[burst * count];
      LACUNA_UNROLL
      for (int j = 0; j < burst * count; ++j) {
        packed[j] =
            *reinterpret_cast<const Packed*>(matrices[j % count] + at.offset + j / count * pitch);
      }
#if defined(__CUDA_ARCH__)
      // The next burst is then on its way while this one is used.
      LACUNA_UNROLL
      for (int j = 0; j < burst * count; ++j) {
        if (left < 2 * burst) break;
        asm volatile("prefetch.global.L2 [%0];" ::"l"(matrices[j % count] + at.offset +
                                                      (burst + j / count) * pitch));
      }
#endif
      LACUNA_UNROLL
      for (int j = 0; j < burst * count; ++j) {
        LACUNA_EACH_LANE(i) runs[j % count][i] = static_cast<Value>(packed[j].values[i]);
        if (j % count < count - 1) continue;
        visit_aligned(RunPlace{at.row, at.channel, run_length, at.offset}, runs);
        at.row += step;
        at.offset += pitch;
      }
    }
#pragma unroll 1
#endif
    for (; left > 0; --left, at.row += step, at.offset += pitch) {
      LACUNA_UNROLL
      for (int m = 0; m < count; ++m) runs[m] = load_run<Value>(matrices[m] + at.offset, at.count);
      visit(at, runs);
    }
  }
};

}  // namespace lacuna::detail

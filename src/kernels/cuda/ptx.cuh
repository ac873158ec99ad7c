#pragma once

#include <lacuna/core/scalar.hpp>

#include <cstdint>
#include <type_traits>

/// One wrapper for each instruction of sm_80 that the kernels need. Shared memory is addressed by
/// 32-bit offsets.
namespace lacuna::detail::ptx {

__device__ __forceinline__ std::uint32_t shared_address(const void* pointer) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
}

/// `base + index * bytes` in one instruction. The assembler makes that of this pair, but often
/// splits plain arithmetic, and even `mad.wide`, into three.
__device__ __forceinline__ const char* offset_by(const void* base, std::uint32_t index,
                                                 std::uint32_t bytes) {
  const char* address = nullptr;
  asm("{ .reg .u32 low, high; mov.b64 {low, high}, %3;"
      "  mad.lo.cc.u32 low, %1, %2, low; madc.hi.u32 high, %1, %2, high;"
      "  mov.b64 %0, {low, high}; }"
      : "=l"(address)
      : "r"(index), "r"(bytes), "l"(base));
  return address;
}

/// Starts a 16-byte copy to shared memory; without `exists`, writes zeros and reads nothing.
__device__ __forceinline__ void copy_chunk(std::uint32_t destination, const void* source,
                                           bool exists) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(destination), "l"(source),
               "r"(exists ? 16 : 0));
}

__device__ __forceinline__ void copy_eight_bytes(std::uint32_t destination, const void* source) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 8;" ::"r"(destination), "l"(source)
               : "memory");
}

__device__ __forceinline__ void commit_copies() { asm volatile("cp.async.commit_group;"); }

/// Waits for all but the latest `pending` groups of this thread's copies.
template <int pending>
__device__ __forceinline__ void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory");
}

/// Loads four matrices of 8 rows by 16 bytes. Lane i gives the address of row i.
__device__ __forceinline__ void load_matrices(std::uint32_t (&to)[4], std::uint32_t address) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(address));
}

/// The same, with each matrix of 16-bit values transposed.
__device__ __forceinline__ void load_transposed(std::uint32_t (&to)[4], std::uint32_t address) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(address));
}

__device__ __forceinline__ void load_word(std::uint32_t& to, std::uint32_t address) {
  asm volatile("ld.shared.b32 %0, [%1];" : "=r"(to) : "r"(address));
}

__device__ __forceinline__ void load_word(double& to, std::uint32_t address) {
  asm volatile("ld.shared.f64 %0, [%1];" : "=d"(to) : "r"(address));
}

__device__ __forceinline__ void load_doubles(double (&to)[2], std::uint32_t address) {
  asm volatile("ld.shared.v2.f64 {%0, %1}, [%2];" : "=d"(to[0]), "=d"(to[1]) : "r"(address));
}

#define LACUNA_MMA(shape_and_types)                                          \
  asm("mma.sync.aligned." shape_and_types                                    \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])           \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

/// Adds the product of 16 rows and 8 columns, 32 bytes deep.
template <class T>
__device__ __forceinline__ void multiply_16x8(float* sums, const std::uint32_t* a,
                                              const std::uint32_t* b) {
  if constexpr (std::is_same_v<T, half>) {
    LACUNA_MMA("m16n8k16.row.col.f32.f16.f16");
  } else if constexpr (std::is_same_v<T, bfloat16>) {
    LACUNA_MMA("m16n8k16.row.col.f32.bf16.bf16");
  } else {
    LACUNA_MMA("m16n8k8.row.col.f32.tf32.tf32");
  }
}

#undef LACUNA_MMA

/// The same for int8.
template <class T>
__device__ __forceinline__ void multiply_16x8(std::int32_t* sums, const std::uint32_t* a,
                                              const std::uint32_t* b) {
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

/// The same for double. `upper` is from rows 0 to 7, and `lower` from rows 8 to 15.
__device__ __forceinline__ void multiply_16x8(double* sums, double upper, double lower, double b) {
#if __CUDA_ARCH__ >= 900
  asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 "
      "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
      : "d"(upper), "d"(lower), "d"(b));
#else
  for (int half = 0; half < 2; ++half) {
    asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
        : "+d"(sums[2 * half]), "+d"(sums[2 * half + 1])
        : "d"(half == 0 ? upper : lower), "d"(b));
  }
#endif
}

}  // namespace lacuna::detail::ptx

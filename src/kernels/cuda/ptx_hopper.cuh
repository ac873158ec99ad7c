#pragma once

#include <lacuna/core/scalar.hpp>

#include <cstdint>
#include <type_traits>

/// One wrapper for each instruction of sm_90a that the kernels need.
namespace lacuna::detail::ptx {

/// Orders copies to shared memory before the tensor cores' reads. It goes on either side of the
/// barrier between them.
__device__ __forceinline__ void publish_to_tensor_cores() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

__device__ __forceinline__ void begin_products() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ __forceinline__ void commit_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/// Waits for all but the latest `pending` groups of this warpgroup's products.
template <int pending>
__device__ __forceinline__ void wait_for_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(pending) : "memory");
}

/// Keeps the compiler from moving a use of `sum` across this point.
__device__ __forceinline__ void pin(float& sum) { asm volatile("" : "+f"(sum)::"memory"); }
__device__ __forceinline__ void pin(std::int32_t& sum) { asm volatile("" : "+r"(sum)::"memory"); }

__device__ __forceinline__ void init_barrier(std::uint32_t barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

__device__ __forceinline__ void arrive(std::uint32_t barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

/// Arrives once all this thread's copies so far have landed.
__device__ __forceinline__ void arrive_when_copied(std::uint32_t barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(barrier) : "memory");
}

/// Starts a copy to shared memory, for which the barrier's current phase then waits too.
__device__ __forceinline__ void copy_in_bulk(std::uint32_t destination, const void* source,
                                             std::uint32_t bytes, std::uint32_t barrier) {
  asm volatile(
      "mbarrier.expect_tx.relaxed.cta.shared::cta.b64 [%3], %2;\n"
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
          "r"(destination),
      "l"(source), "r"(bytes), "r"(barrier)
      : "memory");
}

/// The same for the box of a five-axis tensor map that begins at (first, 0, 0, 0, last).
__device__ __forceinline__ void copy_box(std::uint32_t destination, const void* map, int first,
                                         int last, std::uint32_t bytes, std::uint32_t barrier) {
  asm volatile(
      "mbarrier.expect_tx.relaxed.cta.shared::cta.b64 [%6], %5;\n"
      "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%2, %3, %3, %3, %4}], [%6];" ::"r"(destination),
      "l"(map), "r"(first), "r"(0), "r"(last), "r"(bytes), "r"(barrier)
      : "memory");
}

/// Waits until the barrier's phase of this parity is complete.
__device__ __forceinline__ void wait_at(std::uint32_t barrier, std::uint32_t parity) {
  asm volatile(
      "{ .reg .pred is_open;\n"
      "again: mbarrier.try_wait.parity.shared::cta.b64 is_open, [%0], %1;\n"
      "@!is_open bra again; }" ::"r"(barrier),
      "r"(parity)
      : "memory");
}

/// A barrier among the loading warps alone.
template <int threads>
__device__ __forceinline__ void sync_loaders() {
  asm volatile("bar.sync 1, %0;" ::"n"(threads) : "memory");
}

template <int count>
__device__ __forceinline__ void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(count));
}

template <int count>
__device__ __forceinline__ void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(count));
}

/// Describes rows of 128 swizzled bytes, in groups of 8 that lie 1024 bytes apart. A
/// transposed operand of more than 64 channels goes on in further panels of such rows.
__device__ __forceinline__ std::uint64_t describe_rows(std::uint32_t address,
                                                       std::uint32_t panel_bytes = 16) {
  constexpr std::uint64_t swizzle_128 = std::uint64_t{1} << 62;
  constexpr std::uint64_t group_stride = std::uint64_t{1024 >> 4} << 32;
  return swizzle_128 | group_stride | (panel_bytes >> 4) << 16 | (address & 0x3ffff) >> 4;
}

// The instruction names every accumulator. The descriptors are operands 0 and 1 in all widths.
// clang-format off
#define LACUNA_NAMES_16 "%2, %3, %4, %5, %6, %7, %8, %9"
#define LACUNA_NAMES_32 LACUNA_NAMES_16 ", %10, %11, %12, %13, %14, %15, %16, %17"
#define LACUNA_NAMES_64 LACUNA_NAMES_32 ", %18, %19, %20, %21, %22, %23, %24, %25" \
  ", %26, %27, %28, %29, %30, %31, %32, %33"
#define LACUNA_NAMES_96 LACUNA_NAMES_64 ", %34, %35, %36, %37, %38, %39, %40, %41" \
  ", %42, %43, %44, %45, %46, %47, %48, %49"
#define LACUNA_NAMES_128 LACUNA_NAMES_96 ", %50, %51, %52, %53, %54, %55, %56, %57" \
  ", %58, %59, %60, %61, %62, %63, %64, %65"
#define LACUNA_NAMES_160 LACUNA_NAMES_128 ", %66, %67, %68, %69, %70, %71, %72, %73" \
  ", %74, %75, %76, %77, %78, %79, %80, %81"
#define LACUNA_NAMES_192 LACUNA_NAMES_160 \
  ", %82, %83, %84, %85, %86, %87, %88, %89" \
  ", %90, %91, %92, %93, %94, %95, %96, %97"
#define LACUNA_NAMES_256 LACUNA_NAMES_192 ", %98, %99, %100, %101, %102, %103, %104, %105" \
  ", %106, %107, %108, %109, %110, %111, %112, %113" \
  ", %114, %115, %116, %117, %118, %119, %120, %121" \
  ", %122, %123, %124, %125, %126, %127, %128, %129"
#define LACUNA_SUMS_16(as, i) as(sums[i]), as(sums[i + 1]), as(sums[i + 2]), as(sums[i + 3]), \
  as(sums[i + 4]), as(sums[i + 5]), as(sums[i + 6]), as(sums[i + 7])
#define LACUNA_SUMS_32(as, i) LACUNA_SUMS_16(as, i), LACUNA_SUMS_16(as, i + 8)
#define LACUNA_SUMS_64(as, i) LACUNA_SUMS_32(as, i), LACUNA_SUMS_32(as, i + 16)
#define LACUNA_SUMS_96(as, i) LACUNA_SUMS_64(as, i), LACUNA_SUMS_32(as, i + 32)
#define LACUNA_SUMS_128(as, i) LACUNA_SUMS_64(as, i), LACUNA_SUMS_64(as, i + 32)
#define LACUNA_SUMS_160(as, i) LACUNA_SUMS_128(as, i), LACUNA_SUMS_32(as, i + 64)
#define LACUNA_SUMS_192(as, i) LACUNA_SUMS_128(as, i), LACUNA_SUMS_64(as, i + 64)
#define LACUNA_SUMS_256(as, i) LACUNA_SUMS_128(as, i), LACUNA_SUMS_128(as, i + 64)

#define LACUNA_WGMMA_AS(as, n, depth_and_types, options)                          \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #n depth_and_types " {"        \
               LACUNA_NAMES_##n "}, %0, %1, 1" options ";"                        \
               : "+l"(rows), "+l"(columns), LACUNA_SUMS_##n(as, 0))
#define LACUNA_WGMMA(n, depth_and_types, transposes)                              \
  LACUNA_WGMMA_AS("+f", n, depth_and_types, ", 1, 1" transposes)

#define LACUNA_DEFINE_PRODUCT(n)                                                  \
  template <class T, bool is_transposed = false>                                  \
  __device__ __forceinline__ void start_product(float (&sums)[n / 2],             \
                                                std::uint64_t rows,               \
                                                std::uint64_t columns) {          \
    if constexpr (is_transposed && std::is_same_v<T, half>) {                     \
      LACUNA_WGMMA(n, "k16.f32.f16.f16", ", 1, 1");                               \
    } else if constexpr (is_transposed) {                                         \
      LACUNA_WGMMA(n, "k16.f32.bf16.bf16", ", 1, 1");                             \
    } else if constexpr (std::is_same_v<T, half>) {                               \
      LACUNA_WGMMA(n, "k16.f32.f16.f16", ", 0, 0");                               \
    } else if constexpr (std::is_same_v<T, bfloat16>) {                           \
      LACUNA_WGMMA(n, "k16.f32.bf16.bf16", ", 0, 0");                             \
    } else {                                                                      \
      LACUNA_WGMMA(n, "k8.f32.tf32.tf32", "");                                    \
    }                                                                             \
  }                                                                               \
  template <class T>                                                              \
  __device__ __forceinline__ void start_product(std::int32_t (&sums)[n / 2],      \
                                                std::uint64_t rows,               \
                                                std::uint64_t columns) {          \
    LACUNA_WGMMA_AS("+r", n, "k32.s32.s8.s8", "");                                \
  }

// start_product<T>(sums, rows, columns) adds the product of 64 rows and n columns, 32 bytes deep.
LACUNA_DEFINE_PRODUCT(16)
LACUNA_DEFINE_PRODUCT(32)
LACUNA_DEFINE_PRODUCT(64)
LACUNA_DEFINE_PRODUCT(96)
LACUNA_DEFINE_PRODUCT(128)
LACUNA_DEFINE_PRODUCT(160)
LACUNA_DEFINE_PRODUCT(192)
LACUNA_DEFINE_PRODUCT(256)

#define LACUNA_WGMMA_SPARSE(as, n, next, last, depth_and_types, options)          \
  asm volatile("wgmma.mma_async.sp.sync.aligned.m64n" #n depth_and_types " {"     \
               LACUNA_NAMES_##n "}, %0, %1, %" #next ", %" #last ", 1" options ";" \
               : "+l"(lines), "+l"(columns), LACUNA_SUMS_##n(as, 0)               \
               : "r"(metadata), "n"(selector))

#define LACUNA_DEFINE_SPARSE_PRODUCT(n, next, last)                               \
  template <class T, int selector, class Sum>                                     \
  __device__ __forceinline__ void start_sparse_product(                           \
      Sum (&sums)[n / 2], std::uint64_t lines, std::uint64_t columns,             \
      std::uint32_t metadata) {                                                   \
    if constexpr (std::is_same_v<T, half>) {                                      \
      LACUNA_WGMMA_SPARSE("+f", n, next, last, "k32.f32.f16.f16", ", 1, 1, 0, 0"); \
    } else if constexpr (std::is_same_v<T, bfloat16>) {                           \
      LACUNA_WGMMA_SPARSE("+f", n, next, last, "k32.f32.bf16.bf16", ", 1, 1, 0, 0"); \
    } else {                                                                      \
      LACUNA_WGMMA_SPARSE("+r", n, next, last, "k64.s32.s8.s8", "");              \
    }                                                                             \
  }

// start_sparse_product<T, selector>(sums, lines, columns, metadata) adds the product of 64 packed
// lines and n columns, 64 bytes deep. With 16-bit values, the selector says which two of each four
// threads give the metadata. The two numbers after n are the operands that follow the sums.
LACUNA_DEFINE_SPARSE_PRODUCT(32, 18, 19)
LACUNA_DEFINE_SPARSE_PRODUCT(64, 34, 35)
LACUNA_DEFINE_SPARSE_PRODUCT(128, 66, 67)

#define LACUNA_DEFINE_REGISTER_PRODUCT(n, rows_operands, adds_operand)            \
  template <bool adds>                                                            \
  __device__ __forceinline__ void start_register_product(                         \
      float (&sums)[n / 2], const std::uint32_t (&rows)[4], std::uint64_t columns) { \
    std::uint64_t unused = 0;                                                     \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k8.f32.tf32.tf32 {"      \
                 LACUNA_NAMES_##n "}, {" rows_operands "}, %1, " adds_operand ", 1, 1;" \
                 : "+l"(unused), "+l"(columns), LACUNA_SUMS_##n("+f", 0)          \
                 : "r"(rows[0]), "r"(rows[1]), "r"(rows[2]), "r"(rows[3]), "n"(adds ? 1 : 0)); \
  }

// start_register_product<adds>(sums, rows, columns) multiplies TF32, with the rows in registers as
// for mma.m16n8k8. Unless it adds, it overwrites the sums.
LACUNA_DEFINE_REGISTER_PRODUCT(32, "%18, %19, %20, %21", "%22")
LACUNA_DEFINE_REGISTER_PRODUCT(64, "%34, %35, %36, %37", "%38")
LACUNA_DEFINE_REGISTER_PRODUCT(96, "%50, %51, %52, %53", "%54")
LACUNA_DEFINE_REGISTER_PRODUCT(128, "%66, %67, %68, %69", "%70")
// clang-format on

}  // namespace lacuna::detail::ptx

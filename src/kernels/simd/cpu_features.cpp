#include "kernels/simd/cpu_features.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif
#if defined(__linux__)
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace lacuna::detail {

CpuFeatures cpu_features() {
  CpuFeatures features;
#if defined(__x86_64__)
  // The builtins also ask whether the system saves the wide registers. Clang's know no F16C.
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  const bool has_f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_F16C) != 0;
  features.has_avx2 = has_f16c && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  features.has_avx512 = features.has_avx2 && __builtin_cpu_supports("avx512f") &&
                        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                        __builtin_cpu_supports("avx512vl");
  features.has_vnni = features.has_avx512 && __builtin_cpu_supports("avx512vnni");
  features.has_bfloat16_dot = features.has_avx512 && __builtin_cpu_supports("avx512bf16");
  constexpr unsigned amx_bfloat16_and_tiles = 1U << 22 | 1U << 24;
  features.has_amx = features.has_bfloat16_dot &&
                     __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) != 0 &&
                     (edx & amx_bfloat16_and_tiles) == amx_bfloat16_and_tiles;
#elif defined(__aarch64__) && defined(__linux__)
  features.has_sdot = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#endif
  return features;
}

bool request_amx() {
#if defined(__x86_64__) && defined(__linux__)
  constexpr int request_permission = 0x1023;
  constexpr int tile_data = 18;
  return syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
#else
  return false;
#endif
}

}  // namespace lacuna::detail

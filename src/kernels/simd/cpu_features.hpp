#pragma once

namespace lacuna::detail {

struct CpuFeatures {
  bool has_avx2 = false;          ///< with FMA and F16C
  bool has_avx512 = false;        ///< F, BW, DQ and VL
  bool has_vnni = false;          ///< with AVX-512
  bool has_bfloat16_dot = false;  ///< AVX512-BF16
  bool has_amx = false;           ///< for bfloat16, with AVX512-BF16
  bool has_sdot = false;          ///< Arm's dot products of bytes
};

/// Asks the processor, which is slow in a virtual machine.
CpuFeatures cpu_features();

/// Asks Linux to save the tile registers of this process, and returns whether it will.
bool request_amx();

}  // namespace lacuna::detail

#pragma once

namespace lacuna::detail {

struct CpuFeatures {
  bool has_avx2 = false;    ///< with FMA and F16C
  bool has_avx512 = false;  ///< F, BW, DQ and VL
};

/// Asks the processor, which is slow in a virtual machine.
CpuFeatures cpu_features();

}  // namespace lacuna::detail

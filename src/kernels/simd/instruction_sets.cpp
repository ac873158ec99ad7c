#include "kernels/simd/instruction_sets.hpp"

#include "kernels/simd/cpu_features.hpp"

namespace lacuna::detail {
namespace {

[[maybe_unused]] const CpuFeatures& cpu() {
  static const CpuFeatures features = cpu_features();
  return features;
}

Int8Routines baseline_int8_routines() {
#if defined(LACUNA_HAS_ARM_SIMD)
  if (cpu().has_sdot) return sdot_int8_routines();
#endif
  return generic_int8_routines();
}

}  // namespace

const InstructionSet* generic_instructions() {
  static const InstructionSet set{{generic_routines<double>(), generic_routines<float>(),
                                   generic_routines<half>(), generic_routines<bfloat16>()},
                                  baseline_int8_routines()};
  return &set;
}

#if defined(LACUNA_HAS_X86_SIMD)
const InstructionSet* avx2_instructions() {
  if (!cpu().has_avx2) return nullptr;
  static const InstructionSet set{{avx2_routines<double>(), avx2_routines<float>(),
                                   avx2_routines<half>(), avx2_routines<bfloat16>()},
                                  avx2_int8_routines()};
  return &set;
}

const InstructionSet* avx512_instructions() {
  if (!cpu().has_avx512) return nullptr;
  static const InstructionSet set{{avx512_routines<double>(), avx512_routines<float>(),
                                   avx512_routines<half>(), avx512_routines<bfloat16>()},
                                  cpu().has_vnni ? vnni_int8_routines() : avx2_int8_routines()};
  return &set;
}

const SimdRoutines<std::int32_t>* bfloat16_dot_instructions() {
  if (!cpu().has_bfloat16_dot) return nullptr;
  static const SimdRoutines<std::int32_t> words = bfloat16_dot_routines();
  return &words;
}

const SimdRoutines<std::int32_t>* bfloat16_amx_instructions() {
  static const bool is_usable = cpu().has_amx && request_amx();
  if (!is_usable) return nullptr;
  static const SimdRoutines<std::int32_t> words = bfloat16_amx_routines();
  return &words;
}
#else
const SimdRoutines<std::int32_t>* bfloat16_dot_instructions() { return nullptr; }
const SimdRoutines<std::int32_t>* bfloat16_amx_instructions() { return nullptr; }
const InstructionSet* avx2_instructions() { return nullptr; }
const InstructionSet* avx512_instructions() { return nullptr; }
#endif

}  // namespace lacuna::detail

target_sources(lacuna PRIVATE
  dispatch.cpp
  families.cpp
  gradient_dispatch.cpp
  kernel.cpp
  make_panels.cpp
  merged_groups.cpp
  pad_channels.cpp
  self_check.cpp
  tile_choice.cpp
  mfma/mfma.cpp
  narrow/narrow.cpp
  portable/depthwise.cpp
  portable/team_gemm.cpp
  portable/team_gradient.cpp
  simd/gradient.cpp
  simd/instruction_sets.cpp
  simd/narrow.cpp
  simd/simd.cpp
  simd/simd_bfloat16.cpp
  simd/simd_int8.cpp)

# The SIMD routines: host code with its own instruction-set flags, kept away from Kokkos's.
add_library(lacuna_simd OBJECT simd/cpu_features.cpp simd/generic.cpp simd/int8_generic.cpp)
lacuna_configure_target(lacuna_simd)
lacuna_compile_for_host_only(lacuna_simd)
set_target_properties(lacuna_simd PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_options(lacuna_simd PRIVATE -ffp-contract=fast -fno-trapping-math)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_sources(lacuna_simd PRIVATE
    simd/avx2.cpp simd/avx512.cpp simd/bfloat16_amx.cpp simd/bfloat16_dot.cpp
    simd/int8_avx2.cpp simd/int8_vnni.cpp)
  set(avx2 -mavx2 -mfma -mf16c)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mprefer-vector-width=512)
  set_source_files_properties(simd/avx2.cpp simd/int8_avx2.cpp PROPERTIES COMPILE_OPTIONS "${avx2}")
  set_source_files_properties(simd/avx512.cpp PROPERTIES COMPILE_OPTIONS "${avx512}")
  set_source_files_properties(simd/int8_vnni.cpp PROPERTIES COMPILE_OPTIONS "${avx512};-mavx512vnni")
  set_source_files_properties(simd/bfloat16_dot.cpp PROPERTIES COMPILE_OPTIONS "${avx512};-mavx512bf16")
  set_source_files_properties(simd/bfloat16_amx.cpp PROPERTIES COMPILE_OPTIONS "${avx512};-mamx-tile;-mamx-bf16")
  target_compile_definitions(lacuna PRIVATE LACUNA_HAS_X86_SIMD)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  target_sources(lacuna_simd PRIVATE simd/int8_sdot.cpp)
  set_source_files_properties(simd/int8_sdot.cpp PROPERTIES COMPILE_OPTIONS -march=armv8.2-a+dotprod)
  target_compile_definitions(lacuna PRIVATE LACUNA_HAS_ARM_SIMD)
endif()
target_sources(lacuna PRIVATE $<TARGET_OBJECTS:lacuna_simd>)

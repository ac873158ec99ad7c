# The language level, headers and warnings of every target that Lacuna builds. None reach users.
function(lacuna_configure_target target)
  target_compile_features(${target} PRIVATE cxx_std_17)
  target_include_directories(${target} PRIVATE
    ${lacuna_SOURCE_DIR}/include ${lacuna_BINARY_DIR}/include ${lacuna_SOURCE_DIR}/src)
  target_compile_options(${target} PRIVATE -Wall -Wextra)
  if(LACUNA_WARNINGS_AS_ERRORS)
    target_compile_options(${target} PRIVATE -Werror)
  endif()
endfunction()

# Keeps a GPU compiler driver from treating a target without Kokkos as device code.
function(lacuna_compile_for_host_only target)
  get_filename_component(compiler ${CMAKE_CXX_COMPILER} NAME)
  if(compiler MATCHES "nvcc_wrapper")
    target_compile_options(${target} PRIVATE --host-only)
  elseif(compiler MATCHES "hipcc")
    target_compile_options(${target} PRIVATE "SHELL:-x c++")
  endif()
endfunction()

# Whether GCC or Clang compiles for the host alone. GPU compilers have rules of their own for flags.
set(LACUNA_IS_HOST_BUILD OFF)
if(CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang" AND Kokkos_DEVICES
    AND NOT Kokkos_DEVICES MATCHES "CUDA|HIP")
  set(LACUNA_IS_HOST_BUILD ON)
endif()

# lacuna_precompile_headers(<target> <argument>...) is target_precompile_headers, where it is wanted.
function(lacuna_precompile_headers target)
  if(LACUNA_PRECOMPILE_HEADERS AND LACUNA_IS_HOST_BUILD)
    target_precompile_headers(${target} ${ARGN})
  endif()
endfunction()

# For code whose speed does not matter. In a release build this halves the time to compile it.
function(lacuna_optimize_lightly target)
  if(LACUNA_IS_HOST_BUILD)
    target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
  endif()
endfunction()

# Adds the tensor-core kernels to the lacuna target.
#
# wgmma needs the architecture sm_90a, and nvcc_wrapper refuses that beside the -arch=sm_90 that
# Kokkos exports. These files do not include Kokkos, so nvcc compiles them directly, and no flag
# or language of the user's project changes.

find_package(CUDAToolkit REQUIRED)

function(lacuna_kokkos_cuda_architecture result)
  get_target_property(options Kokkos::kokkoscore INTERFACE_COMPILE_OPTIONS)
  if(options MATCHES "sm_([0-9]+)")
    set(${result} ${CMAKE_MATCH_1} PARENT_SCOPE)
  elseif("${Kokkos_CUDA_ARCHITECTURES};${CMAKE_CUDA_ARCHITECTURES}" MATCHES "([0-9]+)")
    set(${result} ${CMAKE_MATCH_1} PARENT_SCOPE)
  else()
    message(FATAL_ERROR "Cannot tell Kokkos's GPU architecture; set CMAKE_CUDA_ARCHITECTURES")
  endif()
endfunction()

function(lacuna_add_cuda_kernel name gencode)
  set(source ${PROJECT_SOURCE_DIR}/src/kernels/cuda/${name}.cu)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
  set(flags -std=c++17 -O3 -Xcompiler=-fPIC,-Wall,-Wextra ${LACUNA_NVCC_FLAGS})
  if(LACUNA_WARNINGS_AS_ERRORS)
    list(APPEND flags -Werror=all-warnings)
  endif()
  add_custom_command(OUTPUT ${object}
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} ${flags} -gencode=${gencode}
      -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_SOURCE_DIR}/src
      -MD -MF ${object}.d -c ${source} -o ${object}
    DEPENDS ${source}
    DEPFILE ${object}.d
    COMMENT "Building CUDA object ${name}.o"
    VERBATIM)
  target_sources(lacuna PRIVATE ${object})
endfunction()

function(lacuna_add_cuda_family name gencode)
  lacuna_add_cuda_kernel(${name} ${gencode})
  lacuna_add_cuda_kernel(${name}_gradient ${gencode})
  string(TOUPPER ${name} macro)
  target_compile_definitions(lacuna PRIVATE LACUNA_HAS_${macro})
endfunction()

set(LACUNA_NVCC_FLAGS "" CACHE STRING "More nvcc flags for the tensor-core kernels, such as -ccbin")
lacuna_kokkos_cuda_architecture(arch)
if(arch GREATER_EQUAL 80)
  lacuna_add_cuda_family(mma_sync "arch=compute_${arch},code=[sm_${arch},compute_${arch}]")
  lacuna_add_cuda_kernel(mma_narrow "arch=compute_${arch},code=[sm_${arch},compute_${arch}]")
  lacuna_add_cuda_family(mma_split "arch=compute_${arch},code=[sm_${arch},compute_${arch}]")
endif()
if(arch GREATER_EQUAL 90)
  set_source_files_properties(${PROJECT_SOURCE_DIR}/src/core/chained_launch.cpp
    TARGET_DIRECTORY lacuna PROPERTIES COMPILE_DEFINITIONS LACUNA_HAS_CHAINED_LAUNCH)
endif()
if(arch EQUAL 90)
  lacuna_add_cuda_family(wgmma "arch=compute_90a,code=sm_90a")
  lacuna_add_cuda_kernel(wgmma_split "arch=compute_90a,code=sm_90a")
  lacuna_add_cuda_kernel(wgmma_sparse "arch=compute_90a,code=sm_90a")
endif()

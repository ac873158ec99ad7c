add_library(lacuna)
add_library(lacuna::lacuna ALIAS lacuna)
lacuna_configure_target(lacuna)
lacuna_precompile_headers(lacuna PRIVATE <Kokkos_Core.hpp>)
set_target_properties(lacuna PROPERTIES POSITION_INDEPENDENT_CODE ON
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_compile_features(lacuna PUBLIC cxx_std_17)
target_link_libraries(lacuna PUBLIC Kokkos::kokkos)
if(LACUNA_ENABLE_KOKKOS_KERNELS)
  target_link_libraries(lacuna PUBLIC Kokkos::kokkoskernels)
endif()

configure_file(${PROJECT_SOURCE_DIR}/cmake/config.hpp.in
  ${PROJECT_BINARY_DIR}/include/lacuna/config.hpp)
target_include_directories(lacuna
  PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
    $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

# lacuna_add_sources(<topic> <name>...) adds <topic>/<name>.cpp to the library.
function(lacuna_add_sources topic)
  list(TRANSFORM ARGN REPLACE "(.+)" "${topic}/\\1.cpp")
  target_sources(lacuna PRIVATE ${ARGN})
endfunction()

# lacuna_add_host_sources(<name> <source>... [LIBRARIES <library>...]) adds files that do not include
# Kokkos. They and those libraries' headers go to the host compiler only.
function(lacuna_add_host_sources name)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "" LIBRARIES)
  add_library(lacuna_${name} OBJECT ${given_UNPARSED_ARGUMENTS})
  lacuna_configure_target(lacuna_${name})
  lacuna_compile_for_host_only(lacuna_${name})
  set_target_properties(lacuna_${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_link_libraries(lacuna_${name} PRIVATE ${given_LIBRARIES})
  target_sources(lacuna PRIVATE $<TARGET_OBJECTS:lacuna_${name}>)
endfunction()

lacuna_add_sources(core any_matrix buffer chained_launch copy_bytes copy_rows device_locks fill
  host_threads pinned pool start_kokkos)
lacuna_add_host_sources(host_core core/call_name.cpp core/write_watch.cpp)
lacuna_add_sources(matrix batch block_diagonal dense_product pattern product_plan rearrange shapes
  small_dense_product small_product sparse_product structured term_lists triplets)
include(distributed/sources.cmake)
lacuna_add_sources(coords any_coordinates apply brick_reader bricks capped_voxels cell_groups
  coordinate_set coordinate_table folded_rows geometry interpolation kernel_map level links
  neighbor_table output_coords pair_lists point_cloud pooling_maps proposal_sieve row_list row_order
  set_status set_transfer subsets)
lacuna_add_sources(coords/sharding halo ownership shared_settings)
lacuna_add_host_sources(sharding
  coords/sharding/cell_masks.cpp coords/sharding/curve.cpp coords/sharding/directory.cpp)
lacuna_add_sources(ops activations assemble batch convolution convolution_gradients cross_entropy
  dense distribution elementwise merge_repeats norm norm_statistics random remap run_convolution
  sparse_tensor structured sums top_k weights_4d)
lacuna_add_sources(autodiff backward batched_rules convolution_rules elementwise_rules loss_scale
  row_rules variable)
include(nn/sources.cmake)
include(deploy/sources.cmake)
# Neither flag changes a value. They let comparisons and square roots be vectorised.
set_source_files_properties(deploy/row_kernels.cpp nn/update.cpp ops/activations.cpp ops/elementwise.cpp
  PROPERTIES COMPILE_OPTIONS "-fno-trapping-math;-fno-math-errno" SKIP_PRECOMPILE_HEADERS ON)

add_subdirectory(io)
add_subdirectory(kernels)
if(Kokkos_ENABLE_CUDA OR "CUDA" IN_LIST Kokkos_DEVICES)
  include(${PROJECT_SOURCE_DIR}/cmake/tensor_cores.cmake)
endif()

if(LACUNA_ENABLE_ONNX)
  add_subdirectory(onnx)
endif()
lacuna_add_sources(capi interface model)
if(LACUNA_BUILD_PROGRAM)
  if(LACUNA_ENABLE_HDF5)
    add_subdirectory(segment)
  endif()
  add_subdirectory(cli)
endif()

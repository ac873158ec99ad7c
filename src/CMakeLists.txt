# lacuna_add_library(<target> <part>) makes the library that users link as lacuna::<part>.
function(lacuna_add_library target part)
  add_library(${target})
  add_library(lacuna::${part} ALIAS ${target})
  lacuna_configure_target(${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${part} POSITION_INDEPENDENT_CODE ON
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
endfunction()

lacuna_add_library(lacuna core)
lacuna_precompile_headers(lacuna PRIVATE <Kokkos_Core.hpp>)
target_compile_features(lacuna PUBLIC cxx_std_17)
target_link_libraries(lacuna PUBLIC Kokkos::kokkos)

configure_file(${PROJECT_SOURCE_DIR}/cmake/config.hpp.in
  ${PROJECT_BINARY_DIR}/include/lacuna/config.hpp)
target_include_directories(lacuna
  PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
    $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

# lacuna_add_sources(<topic> <name>...) adds <topic>/<name>.cpp to the core.
function(lacuna_add_sources topic)
  list(TRANSFORM ARGN REPLACE "(.+)" "${topic}/\\1.cpp")
  target_sources(lacuna PRIVATE ${ARGN})
endfunction()

# lacuna_add_host_sources(<name> <source>... [TO <target>] [LIBRARIES <library>...]) adds files that
# do not include Kokkos, by default to the core. They and those libraries' headers go to the host
# compiler only.
function(lacuna_add_host_sources name)
  cmake_parse_arguments(PARSE_ARGV 1 given "" TO LIBRARIES)
  if(NOT DEFINED given_TO)
    set(given_TO lacuna)
  endif()
  add_library(lacuna_${name} OBJECT ${given_UNPARSED_ARGUMENTS})
  lacuna_configure_target(lacuna_${name})
  lacuna_compile_for_host_only(lacuna_${name})
  set_target_properties(lacuna_${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_link_libraries(lacuna_${name} PRIVATE ${given_LIBRARIES})
  target_sources(${given_TO} PRIVATE $<TARGET_OBJECTS:lacuna_${name}>)
endfunction()

lacuna_add_sources(core any_matrix buffer chained_launch copy_bytes copy_rows device_locks fill
  host_threads memory owning_view pinned pool side_stream start_kokkos)
lacuna_add_host_sources(host_core core/call_name.cpp core/dry_run.cpp core/frame_reads.cpp
  core/write_watch.cpp)
lacuna_add_sources(matrix structured)
include(distributed/sources.cmake)
lacuna_add_sources(coords any_coordinates brick_reader bricks capped_voxels cell_groups checked_call
  coordinate_set coordinate_table folded_rows geometry interpolation kernel_map level links
  make_row_table neighbor_table offset_table output_coords padding pair_lists parent_rows point_cloud
  pooling_maps proposal_sieve refinement_maps row_list row_order schedule set_status set_transfer subsets)
lacuna_add_sources(coords/sharding balance blocks ghost_maps halo outline ownership rim_tables
  shared_settings territory)
lacuna_add_host_sources(sharding
  coords/sharding/boxes.cpp coords/sharding/curve.cpp coords/sharding/neighborhood.cpp)
include(ops/sources.cmake)
lacuna_add_sources(autodiff backward loss_scale recomputation variable)
lacuna_add_sources(graph attributes fuse graph markers op replay table tracer value)
include(nn/sources.cmake)
include(deploy/sources.cmake)
# Neither flag changes a value. They let comparisons and square roots be vectorised.
set_source_files_properties(runtime/row_kernels.cpp nn/update.cpp ops/activations.cpp ops/combine.cpp
  ops/elementwise.cpp ops/pad.cpp
  PROPERTIES COMPILE_OPTIONS "-fno-trapping-math;-fno-math-errno" SKIP_PRECOMPILE_HEADERS ON)

add_subdirectory(io)
add_subdirectory(kernels)
if(Kokkos_ENABLE_CUDA OR "CUDA" IN_LIST Kokkos_DEVICES)
  include(${PROJECT_SOURCE_DIR}/cmake/tensor_cores.cmake)
endif()

if(LACUNA_ENABLE_ONNX)
  add_subdirectory(onnx)
endif()
include(capi/sources.cmake)

# The parts that the core does not link, and the target that gives users all of them.
add_subdirectory(io/points)
add_subdirectory(matrix)
add_library(lacuna_all INTERFACE)
add_library(lacuna::lacuna ALIAS lacuna_all)
set_target_properties(lacuna_all PROPERTIES EXPORT_NAME lacuna)
target_include_directories(lacuna_all INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(lacuna_all INTERFACE lacuna_batched lacuna_points lacuna)
if(LACUNA_ENABLE_KOKKOS_KERNELS)
  target_link_libraries(lacuna_all INTERFACE Kokkos::kokkoskernels)
endif()

# This part stays out of that target, so that only the programs that ask for it load OpenVDB.
if(LACUNA_ENABLE_OPENVDB)
  add_subdirectory(io/vdb)
endif()

# So does this one, for libpng.
if(LACUNA_ENABLE_SEGMENT)
  add_subdirectory(segment)
endif()

if(LACUNA_BUILD_PROGRAM)
  add_subdirectory(cli)
endif()

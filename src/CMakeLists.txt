add_library(lacuna)
add_library(lacuna::lacuna ALIAS lacuna)
lacuna_configure_target(lacuna)
set_target_properties(lacuna PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_features(lacuna PUBLIC cxx_std_17)
target_link_libraries(lacuna PUBLIC Kokkos::kokkos Kokkos::kokkoskernels)

configure_file(${PROJECT_SOURCE_DIR}/cmake/config.hpp.in
  ${PROJECT_BINARY_DIR}/include/lacuna/config.hpp)
target_include_directories(lacuna
  PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
    $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

target_sources(lacuna PRIVATE
  coords/any_coordinates.cpp
  coords/bricks.cpp
  coords/coordinate_set.cpp
  coords/coordinate_table.cpp
  coords/geometry.cpp
  coords/kernel_map.cpp
  coords/neighbor_table.cpp
  coords/output_coords.cpp
  coords/row_order.cpp
  coords/set_status.cpp
  coords/set_transfer.cpp
  core/any_matrix.cpp
  core/fill.cpp
  core/pool.cpp
  io/files.cpp
  io/tensor_file.cpp
  io/voxel_files.cpp
  ops/batch.cpp
  ops/convolution.cpp
  ops/dense.cpp
  ops/elementwise.cpp
  ops/merge_repeats.cpp
  ops/random.cpp
  ops/sparse_tensor.cpp)

add_subdirectory(kernels)
if(Kokkos_ENABLE_CUDA OR "CUDA" IN_LIST Kokkos_DEVICES)
  include(${PROJECT_SOURCE_DIR}/cmake/tensor_cores.cmake)
endif()

if(LACUNA_ENABLE_ONNX)
  add_subdirectory(onnx)
  add_subdirectory(cli)
endif()

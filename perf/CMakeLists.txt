add_library(lacuna_perf_chains OBJECT fma_chains.cpp)
lacuna_configure_target(lacuna_perf_chains)
lacuna_compile_for_host_only(lacuna_perf_chains)
# A peak that was not optimised would flatter the kernels.
target_compile_options(lacuna_perf_chains PRIVATE -O3 -ffp-contract=fast)

add_executable(lacuna_perf growth.cpp hash_table.cpp layers.cpp main.cpp maps.cpp masks.cpp
  network.cpp peak.cpp save.cpp space_time.cpp structured.cpp sweep.cpp training.cpp workloads.cpp
  $<TARGET_OBJECTS:lacuna_perf_chains>)
if(LACUNA_ENABLE_KOKKOS_KERNELS)
  target_sources(lacuna_perf PRIVATE assembled.cpp batched.cpp block_diagonal.cpp)
endif()
lacuna_configure_target(lacuna_perf)
target_include_directories(lacuna_perf PRIVATE ${PROJECT_SOURCE_DIR}/examples)
target_link_libraries(lacuna_perf PRIVATE lacuna::lacuna benchmark::benchmark)

if(LACUNA_ENABLE_MPI)
  add_executable(lacuna_perf_ranks ranks/checkpoint.cpp ranks/layer.cpp ranks/main.cpp
    ranks/steps.cpp ranks/support.cpp)
  lacuna_configure_target(lacuna_perf_ranks)
  target_link_libraries(lacuna_perf_ranks PRIVATE lacuna::lacuna)
endif()

add_executable(lacuna_perf_walls walls/main.cpp)
lacuna_configure_target(lacuna_perf_walls)
target_link_libraries(lacuna_perf_walls PRIVATE lacuna::core)

if(LACUNA_ENABLE_ONNX)
  add_executable(lacuna_perf_fixed_cells fixed_cells/main.cpp)
  lacuna_configure_target(lacuna_perf_fixed_cells)
  target_link_libraries(lacuna_perf_fixed_cells PRIVATE lacuna::lacuna)
endif()

find_package(benchmark REQUIRED)

add_executable(lacuna_perf hash_table.cpp layers.cpp main.cpp maps.cpp masks.cpp network.cpp
  structured.cpp training.cpp workloads.cpp)
target_sources(lacuna_perf PRIVATE batched.cpp block_diagonal.cpp)
lacuna_configure_target(lacuna_perf)
target_include_directories(lacuna_perf PRIVATE ${PROJECT_SOURCE_DIR}/examples)
target_link_libraries(lacuna_perf PRIVATE lacuna::lacuna benchmark::benchmark)

if(LACUNA_ENABLE_MPI)
  add_executable(lacuna_perf_ranks ranks.cpp)
  lacuna_configure_target(lacuna_perf_ranks)
  target_link_libraries(lacuna_perf_ranks PRIVATE lacuna::lacuna)
endif()

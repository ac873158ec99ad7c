add_library(lacuna_test_support STATIC
  support/conv_case.cpp
  support/conv_check.cpp
  support/dense_reference.cpp
  support/fields.cpp
  support/gradient_check.cpp
  support/int8_check.cpp
  support/main.cpp)
lacuna_configure_target(lacuna_test_support)
target_link_libraries(lacuna_test_support PUBLIC lacuna::lacuna Catch2::Catch2)
target_include_directories(lacuna_test_support PUBLIC .)
lacuna_optimize_lightly(lacuna_test_support)
lacuna_precompile_headers(lacuna_test_support PRIVATE <lacuna/lacuna.hpp> support/catch.hpp)
# These configure Catch2 before they include it.
set_source_files_properties(support/main.cpp distributed/main.cpp
  PROPERTIES SKIP_PRECOMPILE_HEADERS ON SKIP_UNITY_BUILD_INCLUSION ON)

function(lacuna_add_test_program name)
  add_executable(${name} ${ARGN})
  lacuna_configure_target(${name})
  lacuna_optimize_lightly(${name})
  lacuna_precompile_headers(${name} REUSE_FROM lacuna_test_support)
  target_link_libraries(${name} PRIVATE lacuna_test_support)
endfunction()

# lacuna_add_tests(<topic> <name>...) builds test_<topic> from <topic>/<name>_test.cpp. Each of its
# cases is a CTest entry, labelled with the topic.
function(lacuna_add_tests topic)
  list(TRANSFORM ARGN REPLACE "(.+)" "${topic}/\\1_test.cpp")
  lacuna_add_test_program(test_${topic} ${ARGN})
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${topic}_cases.cmake)
  file(GENERATE OUTPUT ${script} CONTENT "
    include([[${PROJECT_SOURCE_DIR}/cmake/list_test_cases.cmake]])
    lacuna_list_test_cases(${topic} [[$<TARGET_FILE:test_${topic}>]] ${Catch2_VERSION})")
  set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${script})
endfunction()

lacuna_add_tests(core allocator memory scalar)
lacuna_add_tests(coords coordinate_set coordinate_table kernel_map)
lacuna_add_tests(kernels agreement dispatch float_range gradient_agreement int8 pipeline)
lacuna_add_tests(structured convolution packing training)
lacuna_add_tests(ops algebra arithmetic convolution elementwise instances known_faults levels norm
  ownership points pooling remap_coords solver_input sparse_tensor)
lacuna_add_tests(autodiff finite_difference overwriting tape)
lacuna_add_tests(space_time engine layers network sets)
target_sources(test_space_time PRIVATE space_time/dense_4d.cpp)
lacuna_add_tests(batched algebra container gradient handle)
if(LACUNA_ENABLE_KOKKOS_KERNELS)
  target_sources(test_batched PRIVATE batched/crs_matrix_test.cpp)
endif()
target_sources(test_batched PRIVATE batched/dense_batch.cpp)
include(operations/tests.cmake)
lacuna_add_tests(solver solver)
include(nn/tests.cmake)
include(io/tests.cmake)
include(points/tests.cmake)

if(LACUNA_ENABLE_HDF5)
  lacuna_add_tests(golden golden)
  target_sources(test_golden PRIVATE golden/graph_case.cpp)
  target_link_libraries(test_golden PRIVATE ${LACUNA_HDF5_LIBRARIES})
endif()

if(LACUNA_ENABLE_ONNX)
  include(deploy/tests.cmake)
  lacuna_add_test_program(test_threads threads/concurrent_test.cpp)
  add_test(NAME "threads: any thread may call" COMMAND test_threads)
  set_tests_properties("threads: any thread may call" PROPERTIES LABELS threads PROCESSORS 2
    TIMEOUT 300 ENVIRONMENT "OMP_NUM_THREADS=2;OMP_PROC_BIND=false;OMP_WAIT_POLICY=passive")
endif()

if(LACUNA_BUILD_PROGRAM AND LACUNA_ENABLE_ONNX AND LACUNA_ENABLE_HDF5)
  include(cli/tests.cmake)
endif()

if(LACUNA_BUILD_PROGRAM AND LACUNA_ENABLE_ONNX)
  include(python.cmake)
endif()

if(LACUNA_BUILD_PYTHON)
  include(python/tests.cmake)
endif()

if(LACUNA_ENABLE_MPI)
  include(distributed/launching.cmake)
  target_sources(test_distributed PRIVATE solver/ranks_test.cpp)
  foreach(ranks 1 3)
    lacuna_add_distributed_test(solver ${ranks})
    set_property(TEST "distributed: solver on ${ranks} ranks" APPEND PROPERTY LABELS solver)
  endforeach()
endif()

include(io/other_libraries.cmake)
include(capi/tests.cmake)
include(solver/pressure.cmake)
add_subdirectory(docs)

if(LACUNA_BUILD_EXAMPLES)
  add_test(NAME "examples: first convolution" COMMAND 01_first_convolution)
  set_tests_properties("examples: first convolution" PROPERTIES PASS_REGULAR_EXPRESSION "3 7 6\n")
  add_test(NAME "examples: training" COMMAND 03_training)
  set_tests_properties("examples: training" PROPERTIES PASS_REGULAR_EXPRESSION "unseen voxels: 0\\.00")
  add_test(NAME "examples: pruning" COMMAND 08_pruning)
  set_tests_properties("examples: pruning" PROPERTIES LABELS structured PASS_REGULAR_EXPRESSION "2:4.*recovered")
  add_test(NAME "examples: engine" COMMAND 09_engine)
  set_tests_properties("examples: engine" PROPERTIES PASS_REGULAR_EXPRESSION "2500 voxels gave \\(1, 128, 2, 12, 12\\)\nwarm-ups: 1\n")
  add_test(NAME "examples: CenterPoint" COMMAND 02_centerpoint_layers)
  set_tests_properties("examples: CenterPoint" PROPERTIES PASS_REGULAR_EXPRESSION "output +128 -> 128.*useful GFLOP")
  add_test(NAME "examples: small systems" COMMAND 10_small_systems)
  set_tests_properties("examples: small systems" PROPERTIES LABELS batched)
  if(TARGET 07_poisson)
    add_test(NAME "examples: Poisson" COMMAND 07_poisson)
    set_tests_properties("examples: Poisson" PROPERTIES LABELS batched)
  endif()
endif()

# The level set trains a network, restarts on other ranks, and leaves it for C and Fortran to run.
if(TARGET 04_level_set)
  set(saved ${CMAKE_CURRENT_BINARY_DIR}/level_set.h5)
  function(lacuna_add_level_set_test name needs gives)
    add_test(NAME "examples: ${name}" COMMAND ${ARGN})
    set_tests_properties("examples: ${name}" PROPERTIES ENVIRONMENT "${mpi_environment}"
      FIXTURES_REQUIRED "${needs}" FIXTURES_SETUP "${gives}" TIMEOUT 900)
  endfunction()
  if(LACUNA_ENABLE_MPI)
    set(on_two ${mpirun} 2)
    set(on_three ${mpirun} 3)
  endif()
  lacuna_add_level_set_test("level set, cleared" "" cleared ${CMAKE_COMMAND} -E rm -f ${saved})
  lacuna_add_level_set_test("level set" cleared started
    ${on_two} $<TARGET_FILE:04_level_set> ${saved} 197)
  lacuna_add_level_set_test("level set, restarted" started trained
    ${on_three} $<TARGET_FILE:04_level_set> ${saved} 200)
  set_tests_properties("examples: level set, restarted" PROPERTIES
    PASS_REGULAR_EXPRESSION "Restarting at step 197.*better on every shape")
  lacuna_add_level_set_test("level set from C" trained "" 05_curvature ${saved})
  if(TARGET 06_curvature)
    lacuna_add_level_set_test("level set from Fortran" trained "" 06_curvature ${saved})
  endif()
endif()

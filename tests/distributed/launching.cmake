# The tests that run under mpirun. Sets `mpirun`, which a number of ranks completes, and
# `mpi_environment`.

set(mpirun ${MPIEXEC_EXECUTABLE})
execute_process(COMMAND ${MPIEXEC_EXECUTABLE} --version OUTPUT_VARIABLE launcher ERROR_QUIET)
if(launcher MATCHES "Open ?(MPI|RTE)")
  list(APPEND mpirun --oversubscribe --allow-run-as-root --bind-to none)
endif()
list(APPEND mpirun ${MPIEXEC_PREFLAGS} ${MPIEXEC_NUMPROC_FLAG})
# There may be more ranks than cores, so they must not be bound to the same one. Open MPI leaks.
set(mpi_environment OMP_NUM_THREADS=1 OMP_PROC_BIND=false KOKKOS_DISABLE_WARNINGS=1
  LSAN_OPTIONS=detect_leaks=0)

lacuna_add_test_program(test_distributed distributed/main.cpp distributed/ranks.cpp
  distributed/gpu_aware_test.cpp distributed/leaving_test.cpp distributed/reproducible_test.cpp
  distributed/settings_test.cpp distributed/threads_test.cpp distributed/traffic_test.cpp)

set(parts convolution errors ghosts modules neighbors networks operations replicas space_time)
if(LACUNA_ENABLE_HDF5)
  list(APPEND parts files)
  target_link_libraries(test_distributed PRIVATE ${LACUNA_HDF5_LIBRARIES})
endif()

if(LACUNA_ENABLE_ONNX)
  list(APPEND parts deployment)
endif()

function(lacuna_add_distributed_test tag ranks)
  set(name "distributed: ${tag} on ${ranks} ranks")
  add_test(NAME ${name} COMMAND ${mpirun} ${ranks} $<TARGET_FILE:test_distributed> [${tag}])
  set_tests_properties(${name} PROPERTIES LABELS distributed PROCESSORS ${ranks} TIMEOUT 900
    ENVIRONMENT "${mpi_environment}" FAIL_REGULAR_EXPRESSION "No test cases matched")
endfunction()

foreach(part IN LISTS parts)
  target_sources(test_distributed PRIVATE distributed/${part}_test.cpp)
  foreach(ranks 1 2 3 4 7)
    lacuna_add_distributed_test(${part} ${ranks})
  endforeach()
endforeach()
target_sources(test_distributed PRIVATE distributed/cases_test.cpp)
target_link_libraries(test_distributed PRIVATE lacuna_test_cases)
lacuna_add_distributed_test(engines 3)
lacuna_add_distributed_test(gpu_aware 1)
lacuna_add_distributed_test(leaving 3)
lacuna_add_distributed_test(traffic 3)
lacuna_add_distributed_test(trees 25) # the fewest for a rank with two children
lacuna_add_distributed_test(reproducible 7)
lacuna_add_distributed_test(finalizing 3)
lacuna_add_distributed_test(exiting 2)
set_tests_properties("distributed: exiting on 2 ranks" PROPERTIES
  PASS_REGULAR_EXPRESSION "rank 1 has left: it exited without MPI_Finalize")
foreach(level funneled serialized multiple)
  lacuna_add_distributed_test(${level} 2)
  set_property(TEST "distributed: ${level} on 2 ranks" APPEND PROPERTY
    ENVIRONMENT LACUNA_TEST_THREAD_LEVEL=${level})
endforeach()
lacuna_add_distributed_test(large 2)
lacuna_add_distributed_test(huge 2)
if(LACUNA_ENABLE_HDF5 AND launcher MATCHES "Open ?(MPI|RTE)")
  lacuna_add_distributed_test(full 3)
  set_property(TEST "distributed: full on 3 ranks" APPEND PROPERTY
    ENVIRONMENT OMPI_MCA_io=ompio OMPI_MCA_fcoll=individual)
endif()

if(TARGET test_cli)
  lacuna_add_test_program(test_launch cli/launch_test.cpp)
  target_link_libraries(test_launch PRIVATE lacuna_test_models)
  add_dependencies(test_launch lacuna_program test_distributed)
  list(JOIN mpirun " " command)
  add_test(NAME "distributed: programs under mpirun" COMMAND test_launch)
  set_tests_properties("distributed: programs under mpirun" PROPERTIES LABELS distributed
    PROCESSORS 3 TIMEOUT 900 ENVIRONMENT "${mpi_environment};LACUNA_MPIRUN=${command}")
endif()

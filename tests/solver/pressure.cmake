# The pressure example on a small tank. Needs `mpirun` to be set.
if(TARGET 11_pressure)
  set(name "examples: a learned pressure solve on 2 ranks, loaded on 3")
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} "-Dmpirun=${mpirun}"
    -Dprogram=$<TARGET_FILE:11_pressure> -Dfolder=${CMAKE_CURRENT_BINARY_DIR}/pressure
    -Dhas_hypre=${LACUNA_EXAMPLES_WITH_HYPRE} -P ${CMAKE_CURRENT_LIST_DIR}/check_pressure.cmake)
  set_tests_properties(${name} PROPERTIES LABELS solver PROCESSORS 2 TIMEOUT 300
    ENVIRONMENT "${mpi_environment}")
endif()

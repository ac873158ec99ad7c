# The tests in which OpenVDB and VTK judge our files, through their Python modules. Each is skipped
# if no Python has its module.

lacuna_add_test_program(test_file_tool io/file_tool.cpp)

function(lacuna_add_file_test module needs name)
  list(JOIN mpirun " " launcher)
  set(command ${CMAKE_COMMAND} -E echo "SKIPPED: no python3 has numpy and ${needs}")
  foreach(candidate ${LACUNA_TEST_PYTHON} python3 /usr/bin/python3)
    execute_process(COMMAND ${candidate} -c "import numpy, ${needs}" RESULT_VARIABLE status
      OUTPUT_QUIET ERROR_QUIET)
    if(status EQUAL 0)
      set(command ${candidate} -B -m unittest -v ${module}.Case)
      break()
    endif()
  endforeach()
  add_test(NAME ${name} COMMAND ${command} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/io)
  set(environment ${mpi_environment} "LACUNA_MPIRUN=${launcher}"
    LACUNA_FILE_TOOL=$<TARGET_FILE:test_file_tool>)
  set_tests_properties(${name} PROPERTIES LABELS "io;solver" TIMEOUT 900
    SKIP_REGULAR_EXPRESSION "SKIPPED:" ENVIRONMENT "${environment}")
endfunction()

if(LACUNA_ENABLE_OPENVDB)
  target_link_libraries(test_file_tool PRIVATE lacuna::vdb)
  target_compile_definitions(test_file_tool PRIVATE LACUNA_TEST_OPENVDB)
  lacuna_add_file_test(with_openvdb pyopenvdb "io: OpenVDB reads back what it gave")
endif()
if(LACUNA_ENABLE_HDF5)
  lacuna_add_file_test(with_vtk vtkmodules.vtkIOHDF "io: VTK contours levels and series")
endif()

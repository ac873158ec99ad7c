# The tests of the C and Fortran interfaces. Those on several ranks need `mpirun` to be set.

# lacuna_add_caller(<target> <source>...) builds a program in C or Fortran.
function(lacuna_add_caller target)
  add_executable(${target} ${ARGN})
  lacuna_configure_target(${target})
  target_link_libraries(${target} PRIVATE lacuna::lacuna)
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX
    Fortran_MODULE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${target}_modules)
endfunction()

# lacuna_add_capi_test(<name> <command>... [PROPERTIES <name> <value>...])
function(lacuna_add_capi_test name)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "" PROPERTIES)
  add_test(NAME "capi: ${name}" COMMAND ${given_UNPARSED_ARGUMENTS})
  set_tests_properties("capi: ${name}" PROPERTIES LABELS capi TIMEOUT 300
    ENVIRONMENT "${mpi_environment}" ${given_PROPERTIES})
endfunction()

enable_language(C)
include(CheckLanguage)
check_language(Fortran)
if(CMAKE_Fortran_COMPILER)
  enable_language(Fortran)
endif()

lacuna_add_caller(test_c_device_training capi/device_training.c)
if(Kokkos_ENABLE_CUDA OR "CUDA" IN_LIST Kokkos_DEVICES)
  find_package(CUDAToolkit REQUIRED)
  target_link_libraries(test_c_device_training PRIVATE CUDA::cudart)
  target_compile_definitions(test_c_device_training PRIVATE LACUNA_TESTS_CUDA)
endif()
lacuna_add_capi_test("C trains on device arrays" test_c_device_training)

if(CMAKE_Fortran_COMPILER)
  lacuna_add_caller(test_fortran_builder capi/builder.f90 ${lacuna_FORTRAN_MODULE})
  lacuna_add_capi_test("Fortran builds and trains a network on array sections" test_fortran_builder)
endif()

find_program(LACUNA_MAKE NAMES gmake make)
find_program(LACUNA_PKG_CONFIG pkg-config)
if(LACUNA_INSTALL AND LACUNA_MAKE AND LACUNA_PKG_CONFIG AND NOT CMAKE_CROSSCOMPILING
    AND NOT CMAKE_CXX_FLAGS MATCHES "sanitize")
  set(fortran "")
  if(CMAKE_Fortran_COMPILER)
    set(fortran ${CMAKE_Fortran_COMPILER})
  endif()
  # A library with sanitizers needs their runtimes.
  string(TOUPPER "${CMAKE_BUILD_TYPE}" type)
  string(REGEX MATCH "-fsanitize=[^ ]+" sanitizers "${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_${type}}")
  lacuna_add_capi_test("Make links the installed package by pkg-config" ${CMAKE_COMMAND}
    -Dbuild=${PROJECT_BINARY_DIR} -Dlibdir=${CMAKE_INSTALL_LIBDIR} -Dmake=${LACUNA_MAKE}
    -Dc=${CMAKE_C_COMPILER} -Dfortran=${fortran} -Dsanitizers=${sanitizers}
    -P ${CMAKE_CURRENT_LIST_DIR}/make.cmake)
endif()

if(NOT LACUNA_ENABLE_ONNX)
  return()
endif()

lacuna_add_tests(capi inputs interface training)
target_link_libraries(test_capi PRIVATE lacuna_test_models)
if(TARGET test_cli AND LACUNA_ENABLE_MPI)
  list(JOIN mpirun " " command)
  lacuna_add_capi_test("raw points on 3 ranks"
    ${CMAKE_COMMAND} -E env "LACUNA_MPIRUN=${command}" $<TARGET_FILE:test_cli> [ranks]
    PROPERTIES PROCESSORS 3 FAIL_REGULAR_EXPRESSION "No test cases matched")
endif()
if(NOT CMAKE_Fortran_COMPILER)
  return()
endif()

lacuna_add_caller(test_fortran_caller capi/caller.f90 ${lacuna_FORTRAN_MODULE})
add_dependencies(test_capi test_fortran_caller)
set_source_files_properties(capi/inputs_test.cpp PROPERTIES COMPILE_DEFINITIONS LACUNA_TESTS_FORTRAN)
if(TARGET test_cli)
  add_dependencies(test_cli test_fortran_caller)
  set_property(SOURCE cli/raw_points_test.cpp APPEND PROPERTY COMPILE_DEFINITIONS LACUNA_TESTS_FORTRAN)
endif()

if(LACUNA_BUILD_PYTHON AND LACUNA_ENABLE_MPI AND LACUNA_ENABLE_HDF5)
  find_package(MPI COMPONENTS Fortran)
endif()
if(LACUNA_BUILD_PYTHON AND LACUNA_ENABLE_HDF5 AND MPI_Fortran_HAVE_F90_MODULE)
  lacuna_add_caller(test_fortran_resume capi/resume.f90 ${lacuna_FORTRAN_MODULE})
  target_link_libraries(test_fortran_resume PRIVATE MPI::MPI_Fortran)
  set(resume $<TARGET_FILE:test_fortran_resume>)
  lacuna_add_capi_test("PyTorch exports a network of two inputs"
    ${CMAKE_COMMAND} -E env PYTHONPATH=${PROJECT_BINARY_DIR}/python
    ${Python_EXECUTABLE} -B ${CMAKE_CURRENT_LIST_DIR}/export_two_inputs.py two_inputs.onnx
    PROPERTIES FIXTURES_SETUP two_inputs_exported)
  lacuna_add_capi_test("Fortran trains it on 2 ranks"
    ${mpirun} 2 ${resume} two_inputs.onnx two_inputs_started.h5 5
    PROPERTIES FIXTURES_REQUIRED two_inputs_exported FIXTURES_SETUP two_inputs_started)
  lacuna_add_capi_test("Fortran resumes it on 3 ranks"
    ${mpirun} 3 ${resume} two_inputs_started.h5 two_inputs_resumed.h5 12
    PROPERTIES FIXTURES_REQUIRED two_inputs_started FIXTURES_SETUP two_inputs_resumed)
  lacuna_add_capi_test("Fortran's resumed run matches one in C++" test_capi [resumed]
    PROPERTIES FIXTURES_REQUIRED two_inputs_resumed FAIL_REGULAR_EXPRESSION "No test cases matched")
endif()

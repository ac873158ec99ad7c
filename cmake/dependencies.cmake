# A program can hold only one Kokkos, so a parent project's targets come before any search.
set(LACUNA_MINIMUM_KOKKOS 3.4)

if(NOT TARGET Kokkos::kokkos)
  find_package(Kokkos REQUIRED)
  if(Kokkos_VERSION VERSION_LESS LACUNA_MINIMUM_KOKKOS)
    message(FATAL_ERROR
      "Lacuna needs Kokkos ${LACUNA_MINIMUM_KOKKOS} or later, and found ${Kokkos_VERSION}")
  endif()
endif()

if(Kokkos_DEVICES MATCHES "SYCL|OPENMPTARGET|OPENACC")
  message(FATAL_ERROR "Lacuna runs on CPUs, CUDA and HIP, and the Kokkos in ${Kokkos_DIR} has the "
    "backend ${CMAKE_MATCH_0}. Set Kokkos_ROOT to a Kokkos that was built without it.")
endif()

# The GPU presets set this, so that they never fall back on a CPU build in silence.
if(LACUNA_REQUIRE_BACKEND AND NOT LACUNA_REQUIRE_BACKEND IN_LIST Kokkos_DEVICES)
  message(FATAL_ERROR "The Kokkos in ${Kokkos_DIR} has the backends ${Kokkos_DEVICES}. "
    "Set Kokkos_ROOT to one with ${LACUNA_REQUIRE_BACKEND}.")
endif()

# Only matrix/crs_matrix.hpp includes KokkosKernels, so the libraries are the same without it.
if(NOT TARGET Kokkos::kokkoskernels)
  find_package(KokkosKernels QUIET
    HINTS ${Kokkos_DIR}/../KokkosKernels ${Kokkos_ROOT} $ENV{Kokkos_ROOT})
  include(${CMAKE_CURRENT_LIST_DIR}/trilinos.cmake)
  lacuna_adapt_trilinos_targets()
endif()
set(LACUNA_ENABLE_KOKKOS_KERNELS OFF)
if(TARGET Kokkos::kokkoskernels)
  set(LACUNA_ENABLE_KOKKOS_KERNELS ON)
else()
  message(STATUS "Found no KokkosKernels. Lacuna is built without matrix/crs_matrix.hpp.")
endif()

if(LACUNA_ENABLE_MPI)
  if(PROJECT_IS_TOP_LEVEL)
    set(MPI_CXX_SKIP_MPICXX ON)
  endif()
  find_package(MPI 3.0 COMPONENTS CXX)
  lacuna_settle_part(LACUNA_ENABLE_MPI "MPI 3" MPI_CXX_FOUND)
endif()

if(LACUNA_ENABLE_ONNX)
  find_package(ONNX QUIET)
  lacuna_settle_part(LACUNA_ENABLE_ONNX "ONNX and protobuf" ONNX_FOUND)
endif()
if(LACUNA_ENABLE_ONNX)
  include(${CMAKE_CURRENT_LIST_DIR}/onnx.cmake)
  lacuna_define_onnx_messages()
endif()

if(LACUNA_ENABLE_HDF5)
  enable_language(C)  # FindHDF5 needs it
  set(HDF5_PREFER_PARALLEL ${LACUNA_ENABLE_MPI})
  find_package(HDF5 1.10.2 COMPONENTS C)
  lacuna_settle_part(LACUNA_ENABLE_HDF5
    "HDF5 1.10.2, in a parallel build if LACUNA_ENABLE_MPI is on (HDF5_ROOT chooses one)"
    HDF5_FOUND AND (HDF5_IS_PARALLEL OR NOT LACUNA_ENABLE_MPI))
endif()
if(LACUNA_ENABLE_HDF5)
  # A parallel HDF5's header includes mpi.h, whether we use MPI or not.
  set(LACUNA_HDF5_LIBRARIES HDF5::HDF5)
  if(HDF5_IS_PARALLEL)
    find_package(MPI REQUIRED COMPONENTS CXX)
    list(APPEND LACUNA_HDF5_LIBRARIES MPI::MPI_CXX)
  endif()
endif()

if(LACUNA_BUILD_PYTHON)
  if(NOT LACUNA_ENABLE_ONNX)
    message(FATAL_ERROR "The Python package needs LACUNA_ENABLE_ONNX.")
  endif()
  find_package(Python 3.9 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
endif()

if(LACUNA_ENABLE_SAFETENSORS)
  find_package(nlohmann_json 3.7 QUIET)
  lacuna_settle_part(LACUNA_ENABLE_SAFETENSORS "nlohmann-json 3.7" nlohmann_json_FOUND)
endif()

if(LACUNA_ENABLE_LZF)
  find_package(liblzf QUIET)
  lacuna_settle_part(LACUNA_ENABLE_LZF "liblzf" liblzf_FOUND)
endif()

if(LACUNA_ENABLE_LAZ)
  include(${CMAKE_CURRENT_LIST_DIR}/laszip.cmake)
  lacuna_settle_part(LACUNA_ENABLE_LAZ "LASzip 3.2 or later (LASzip_ROOT chooses one)"
    LACUNA_LASZIP_FOUND)
endif()

if(LACUNA_ENABLE_OPENVDB)
  include(${CMAKE_CURRENT_LIST_DIR}/openvdb.cmake)
  lacuna_settle_part(LACUNA_ENABLE_OPENVDB
    "a shared OpenVDB 10 or later, with the headers of TBB and Boost (OpenVDB_ROOT chooses one)"
    LACUNA_OPENVDB_FOUND)
endif()

if(LACUNA_ENABLE_SEGMENT)
  find_package(nlohmann_json 3.9 QUIET)
  find_package(PNG QUIET)
  find_package(Threads QUIET)
  lacuna_settle_part(LACUNA_ENABLE_SEGMENT "LACUNA_ENABLE_HDF5, nlohmann-json 3.9 and libpng"
    LACUNA_ENABLE_HDF5 AND nlohmann_json_FOUND AND PNG_FOUND AND Threads_FOUND)
endif()

if(NOT LACUNA_ENABLE_ONNX AND NOT LACUNA_ENABLE_HDF5)
  set(LACUNA_BUILD_PROGRAM OFF)  # it would have no command that runs a network
elseif(LACUNA_BUILD_PROGRAM)
  find_package(CLI11 QUIET)
  find_package(nlohmann_json 3.9 QUIET)
  lacuna_settle_part(LACUNA_BUILD_PROGRAM
    "CLI11 and nlohmann-json 3.9, and with HDF5 also LACUNA_ENABLE_SEGMENT"
    CLI11_FOUND AND nlohmann_json_FOUND AND (LACUNA_ENABLE_SEGMENT OR NOT LACUNA_ENABLE_HDF5))
endif()

if(LACUNA_BUILD_TESTS)
  find_package(Catch2 QUIET)
  lacuna_settle_part(LACUNA_BUILD_TESTS "Catch2" Catch2_FOUND)
endif()

if(LACUNA_BUILD_PERF)
  find_package(benchmark QUIET)
  lacuna_settle_part(LACUNA_BUILD_PERF "Google Benchmark" benchmark_FOUND)
endif()

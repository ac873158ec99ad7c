# A program can hold only one Kokkos, so a parent project's targets come before any search.
set(LACUNA_MINIMUM_KOKKOS 3.4)

if(NOT TARGET Kokkos::kokkos)
  find_package(Kokkos REQUIRED)
  if(Kokkos_VERSION VERSION_LESS LACUNA_MINIMUM_KOKKOS)
    message(FATAL_ERROR
      "Lacuna needs Kokkos ${LACUNA_MINIMUM_KOKKOS} or later, and found ${Kokkos_VERSION}")
  endif()
endif()

# The GPU presets set this, so that they never fall back on a CPU build in silence.
if(LACUNA_REQUIRE_BACKEND AND NOT LACUNA_REQUIRE_BACKEND IN_LIST Kokkos_DEVICES)
  message(FATAL_ERROR "The Kokkos in ${Kokkos_DIR} has the backends ${Kokkos_DEVICES}. "
    "Set Kokkos_ROOT to one with ${LACUNA_REQUIRE_BACKEND}.")
endif()

if(NOT TARGET Kokkos::kokkoskernels)
  find_package(KokkosKernels REQUIRED HINTS ${Kokkos_ROOT} $ENV{Kokkos_ROOT})
endif()

if(LACUNA_ENABLE_ONNX)
  find_package(Protobuf REQUIRED)
  find_package(ONNX REQUIRED)
endif()

if(LACUNA_ENABLE_HDF5)
  enable_language(C)  # FindHDF5 needs it
  find_package(HDF5 1.10.2 REQUIRED COMPONENTS C)
endif()

if(LACUNA_ENABLE_SAFETENSORS)
  find_package(nlohmann_json 3.7 REQUIRED)
endif()

# A program can hold only one Kokkos, so a parent project's targets come before any search.
set(LACUNA_MINIMUM_KOKKOS 3.4)

if(NOT TARGET Kokkos::kokkos)
  find_package(Kokkos REQUIRED)
  if(Kokkos_VERSION VERSION_LESS LACUNA_MINIMUM_KOKKOS)
    message(FATAL_ERROR
      "Lacuna needs Kokkos ${LACUNA_MINIMUM_KOKKOS} or later, and found ${Kokkos_VERSION}")
  endif()
endif()

if(NOT TARGET Kokkos::kokkoskernels)
  find_package(KokkosKernels REQUIRED HINTS ${Kokkos_ROOT} $ENV{Kokkos_ROOT})
endif()

if(LACUNA_ENABLE_ONNX)
  find_package(Protobuf REQUIRED)
  find_package(ONNX REQUIRED)
endif()

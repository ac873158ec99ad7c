# Gives the Kokkos of Trilinos 13, which Debian ships, the targets of a Kokkos built by itself.
# Lacuna's build and its installed package both call this, after looking for KokkosKernels.
function(lacuna_adapt_trilinos_targets)
  get_target_property(libraries Kokkos::kokkos INTERFACE_LINK_LIBRARIES)
  if("trilinos_kokkoscore" IN_LIST libraries AND Kokkos_INCLUDE_DIRS)
    # The target names a folder that does not exist. The variable is right, unless it was reached
    # through the link /lib.
    file(REAL_PATH "${Kokkos_DIR}" real_dir)
    string(REPLACE "${Kokkos_DIR}" "${real_dir}" headers "${Kokkos_INCLUDE_DIRS}")
    cmake_path(NORMAL_PATH headers)
    set_property(TARGET Kokkos::kokkos PROPERTY INTERFACE_INCLUDE_DIRECTORIES ${headers})
  endif()

  if(TARGET Kokkos::kokkoskernels OR NOT TARGET trilinos_kokkoskernels)
    return()
  endif()
  if(NOT "trilinos_kokkoscore" IN_LIST libraries)
    message(FATAL_ERROR "The KokkosKernels in ${KokkosKernels_DIR} was built for another Kokkos than "
      "${Kokkos_DIR}. Set KokkosKernels_DIR to one that belongs to it.")
  endif()

  # It links development files of BLAS and LAPACK that its package does not depend on. The shared
  # library loads both by itself.
  get_target_property(libraries trilinos_kokkoskernels INTERFACE_LINK_LIBRARIES)
  foreach(library IN LISTS libraries)
    if(IS_ABSOLUTE "${library}" AND NOT EXISTS "${library}")
      list(REMOVE_ITEM libraries "${library}")
    endif()
  endforeach()
  set_property(TARGET trilinos_kokkoskernels PROPERTY INTERFACE_LINK_LIBRARIES ${libraries})

  add_library(Kokkos::kokkoskernels INTERFACE IMPORTED)
  target_link_libraries(Kokkos::kokkoskernels INTERFACE trilinos_kokkoskernels Kokkos::kokkos)
endfunction()

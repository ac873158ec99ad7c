# The installed package, and CPack's archive of it. Both work wherever they are moved.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/lacuna)

# The Kokkos that the scripts build lies in the checkout, which a user may delete. So the package
# takes a copy, in a folder of its own, where it cannot replace or hide another Kokkos.
set(installed_kokkos "")
set(scripts_kokkos ${PROJECT_SOURCE_DIR}/build/kokkos)
cmake_path(IS_PREFIX scripts_kokkos "${Kokkos_DIR}" NORMALIZE is_from_scripts)
if(is_from_scripts)
  cmake_path(RELATIVE_PATH Kokkos_DIR BASE_DIRECTORY ${scripts_kokkos} OUTPUT_VARIABLE below)
  string(REGEX MATCH "^[^/]+" kokkos_name ${below})
  set(installed_kokkos ${CMAKE_INSTALL_LIBDIR}/lacuna/kokkos)
  install(DIRECTORY ${scripts_kokkos}/${kokkos_name}/ DESTINATION ${installed_kokkos}
    USE_SOURCE_PERMISSIONS PATTERN complete EXCLUDE)
  foreach(package kokkos kokkos-kernels)
    install(FILES ${scripts_kokkos}/source/${package}/LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR}
      RENAME LICENSE.${package} OPTIONAL)
  endforeach()
endif()

get_target_property(library_type lacuna TYPE)
configure_package_config_file(cmake/lacunaConfig.cmake.in lacunaConfig.cmake
  INSTALL_DESTINATION ${package_dir} PATH_VARS CMAKE_INSTALL_INCLUDEDIR installed_kokkos)
# Every release keeps the interface of those before it.
write_basic_package_version_file(lacunaConfigVersion.cmake COMPATIBILITY AnyNewerVersion)

set(libraries lacuna lacuna_batched lacuna_points)
if(LACUNA_ENABLE_OPENVDB)
  list(APPEND libraries lacuna_vdb)
endif()
if(LACUNA_ENABLE_SEGMENT)
  list(APPEND libraries lacuna_segment)
endif()
if(LACUNA_INSTALLED_LASZIP)
  install(DIRECTORY ${LACUNA_SCRIPTS_LASZIP}/lib/ DESTINATION ${LACUNA_INSTALLED_LASZIP}
    FILES_MATCHING PATTERN "liblaszip.*")
  install(FILES ${LACUNA_SCRIPTS_LASZIP}/COPYING DESTINATION ${CMAKE_INSTALL_DOCDIR}
    RENAME LICENSE.laszip OPTIONAL)
endif()
install(TARGETS ${libraries} lacuna_all EXPORT lacunaTargets)
install(EXPORT lacunaTargets NAMESPACE lacuna:: DESTINATION ${package_dir})
install(DIRECTORY include/lacuna ${PROJECT_BINARY_DIR}/include/lacuna TYPE INCLUDE)
install(FILES ${PROJECT_BINARY_DIR}/lacunaConfig.cmake ${PROJECT_BINARY_DIR}/lacunaConfigVersion.cmake
  cmake/onnx.cmake cmake/trilinos.cmake DESTINATION ${package_dir})
include(${CMAKE_CURRENT_LIST_DIR}/pkg_config.cmake)
install(FILES LICENSE TYPE DOC)

# lacuna_set_run_path(<target> <folder>) lets a target installed in that folder find the package's
# libraries by a relative path, and other libraries where they were linked.
function(lacuna_set_run_path target folder)
  set(origin $ORIGIN)
  if(APPLE)
    set(origin @loader_path)
  endif()
  file(RELATIVE_PATH to_libraries ${folder} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH ${origin}/${to_libraries})
  if(LACUNA_INSTALLED_LASZIP)
    set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH
      ${origin}/${to_libraries}/lacuna/laszip)
  endif()
  if(NOT DEFINED CMAKE_INSTALL_RPATH_USE_LINK_PATH)
    set_property(TARGET ${target} PROPERTY INSTALL_RPATH_USE_LINK_PATH ON)
  endif()
endfunction()

foreach(library IN LISTS libraries)
  lacuna_set_run_path(${library} ${CMAKE_INSTALL_FULL_LIBDIR})
endforeach()
if(TARGET lacuna_program)
  lacuna_set_run_path(lacuna_program ${CMAKE_INSTALL_FULL_BINDIR})
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_SYSTEM_NAME ${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_STRIP_FILES ON)
  set(CPACK_SOURCE_GENERATOR TGZ)
  set(CPACK_SOURCE_IGNORE_FILES [[/\.git/]] "^${PROJECT_SOURCE_DIR}/build[-/]")
  set(CPACK_VERBATIM_VARIABLES ON)
  include(CPack)
endif()

include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/lacuna)
configure_package_config_file(cmake/lacunaConfig.cmake.in lacunaConfig.cmake
  INSTALL_DESTINATION ${package_dir} PATH_VARS CMAKE_INSTALL_INCLUDEDIR)
# Every release keeps the interface of those before it.
write_basic_package_version_file(lacunaConfigVersion.cmake COMPATIBILITY AnyNewerVersion)

install(TARGETS lacuna EXPORT lacunaTargets)
install(EXPORT lacunaTargets NAMESPACE lacuna:: DESTINATION ${package_dir})
install(DIRECTORY include/lacuna ${PROJECT_BINARY_DIR}/include/lacuna TYPE INCLUDE)
install(FILES ${PROJECT_BINARY_DIR}/lacunaConfig.cmake ${PROJECT_BINARY_DIR}/lacunaConfigVersion.cmake
  DESTINATION ${package_dir})
install(FILES LICENSE TYPE DOC)

lacuna_add_tests(points child_process label_file point_file survey)
add_custom_command(TARGET test_points POST_BUILD COMMAND ${CMAKE_COMMAND} -E copy_directory
  ${CMAKE_CURRENT_SOURCE_DIR}/fuzz/inputs $<TARGET_FILE_DIR:test_points>/inputs)

if(LACUNA_ENABLE_HDF5)
  target_sources(test_points PRIVATE points/hdf5_points_test.cpp)
  target_link_libraries(test_points PRIVATE ${LACUNA_HDF5_LIBRARIES})
endif()

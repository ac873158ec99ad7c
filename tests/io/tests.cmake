lacuna_add_tests(io import tensor_file)

if(LACUNA_ENABLE_SAFETENSORS)
  target_sources(test_io PRIVATE io/safetensors_test.cpp io/smart_tree_test.cpp)
endif()

if(LACUNA_ENABLE_HDF5)
  target_sources(test_io PRIVATE io/checkpoint_test.cpp io/checkpoint_damage_test.cpp
    io/resume_test.cpp io/vtk_test.cpp)
  target_link_libraries(test_io PRIVATE ${LACUNA_HDF5_LIBRARIES})
  add_custom_command(TARGET test_io POST_BUILD COMMAND ${CMAKE_COMMAND} -E copy
    ${CMAKE_CURRENT_SOURCE_DIR}/data/checkpoint_v1.h5
    ${CMAKE_CURRENT_SOURCE_DIR}/data/checkpoint_v1_adamw.h5
    ${CMAKE_CURRENT_SOURCE_DIR}/data/checkpoint_v1_sgd.h5
    ${CMAKE_CURRENT_SOURCE_DIR}/data/checkpoint_v1_ranks.h5 $<TARGET_FILE_DIR:test_io>)
endif()

if(LACUNA_ENABLE_OPENVDB)
  target_sources(test_io PRIVATE io/vdb_test.cpp)
  target_link_libraries(test_io PRIVATE lacuna::vdb)
endif()

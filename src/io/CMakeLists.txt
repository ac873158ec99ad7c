target_sources(lacuna PRIVATE import.cpp scan_voxels.cpp tensor_state.cpp)
lacuna_add_host_sources(files files.cpp scan_files.cpp tensor_file.cpp voxel_files.cpp)

if(LACUNA_ENABLE_HDF5)
  lacuna_add_host_sources(hdf5 checkpoint_file.cpp hdf5.cpp hdf5_file.cpp vtk_file.cpp
    LIBRARIES ${LACUNA_HDF5_LIBRARIES})
  target_link_libraries(lacuna PRIVATE ${LACUNA_HDF5_LIBRARIES})
endif()
if(LACUNA_ENABLE_SAFETENSORS)
  lacuna_add_host_sources(safetensors safetensors.cpp LIBRARIES nlohmann_json::nlohmann_json)
endif()

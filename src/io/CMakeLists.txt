target_sources(lacuna PRIVATE import.cpp weight_layouts.cpp scan_voxels.cpp tensor_state.cpp)
lacuna_add_host_sources(files child_process.cpp files.cpp scan_files.cpp strings.cpp tensor_file.cpp
  voxel_files.cpp)

set(readers arrays columns labels las las_extra_bytes npy pcd ply point_file raw table text
  text_doubts text_fields text_header text_layout words)
list(TRANSFORM readers REPLACE "(.+)" "points/\\1.cpp")
lacuna_add_host_sources(points ${readers})
if(LACUNA_ENABLE_LZF)
  target_link_libraries(lacuna_points PRIVATE liblzf::liblzf)
  target_link_libraries(lacuna PRIVATE liblzf::liblzf)
endif()

if(LACUNA_ENABLE_HDF5)
  lacuna_add_host_sources(hdf5 checkpoint_file.cpp hdf5.cpp hdf5_file.cpp points/hdf5.cpp vtk_file.cpp
    vtk_corners.cpp LIBRARIES ${LACUNA_HDF5_LIBRARIES})
  target_link_libraries(lacuna PRIVATE ${LACUNA_HDF5_LIBRARIES})
endif()
if(LACUNA_ENABLE_SAFETENSORS)
  lacuna_add_host_sources(safetensors safetensors.cpp LIBRARIES nlohmann_json::nlohmann_json)
endif()

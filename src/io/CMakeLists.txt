target_sources(lacuna PRIVATE checkpoint_graph.cpp graph_summary.cpp import.cpp
  optimizer_entries.cpp weight_layouts.cpp tensor_state.cpp)
lacuna_add_host_sources(files child_process.cpp files.cpp strings.cpp tensor_file.cpp voxel_files.cpp)

if(LACUNA_ENABLE_HDF5)
  lacuna_add_host_sources(hdf5 checkpoint_file.cpp checkpoint_rows.cpp hdf5.cpp hdf5_file.cpp
    vtk_corners.cpp vtk_file.cpp vtk_index.cpp vtk_leaves.cpp vtk_series.cpp
    LIBRARIES ${LACUNA_HDF5_LIBRARIES})
  target_link_libraries(lacuna PRIVATE ${LACUNA_HDF5_LIBRARIES})
endif()
if(LACUNA_ENABLE_SAFETENSORS)
  lacuna_add_host_sources(safetensors safetensors.cpp LIBRARIES nlohmann_json::nlohmann_json)
endif()

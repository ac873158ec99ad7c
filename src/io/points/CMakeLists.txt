# lacuna::points: the readers of point files and label files.
lacuna_add_library(lacuna_points points)
target_link_libraries(lacuna_points PUBLIC lacuna)
target_sources(lacuna_points PRIVATE ../scan_voxels.cpp)

set(readers arrays columns labels las las_extra_bytes npy pcd ply point_file raw table text
  text_doubts text_fields text_header text_layout words)
list(TRANSFORM readers APPEND .cpp)
lacuna_add_host_sources(readers ${readers} ../scan_files.cpp TO lacuna_points)

if(LACUNA_ENABLE_LZF)
  target_link_libraries(lacuna_readers PRIVATE liblzf::liblzf)
  target_link_libraries(lacuna_points PRIVATE liblzf::liblzf)
endif()
if(LACUNA_ENABLE_HDF5)
  lacuna_add_host_sources(hdf5_reader hdf5.cpp TO lacuna_points LIBRARIES ${LACUNA_HDF5_LIBRARIES})
  target_link_libraries(lacuna_points PRIVATE ${LACUNA_HDF5_LIBRARIES})
endif()

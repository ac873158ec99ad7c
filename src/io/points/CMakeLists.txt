# lacuna::points: the readers of point files and label files.
lacuna_add_library(lacuna_points points)
target_link_libraries(lacuna_points PUBLIC lacuna)
target_sources(lacuna_points PRIVATE ../scan_voxels.cpp)

set(readers arrays columns labels las las_extra_bytes las_header model_columns npy pcd ply point_file
  raw source table text text_doubts text_fields text_file text_header text_layout words)
list(TRANSFORM readers APPEND .cpp)
lacuna_add_host_sources(readers ${readers} ../scan_files.cpp TO lacuna_points)

if(LACUNA_ENABLE_LZF)
  target_link_libraries(lacuna_readers PRIVATE liblzf::liblzf)
  target_link_libraries(lacuna_points PRIVATE liblzf::liblzf)
endif()
# The fuzzer links these readers by themselves, and is not for LASzip's code.
if(LACUNA_ENABLE_LAZ AND NOT LACUNA_BUILD_FUZZER)
  lacuna_add_host_sources(laz laz.cpp TO lacuna_points)
  target_include_directories(lacuna_laz SYSTEM PRIVATE ${LACUNA_LASZIP_INCLUDE_DIR})
  set(laszip ${LACUNA_LASZIP_LIBRARY})
  if(LACUNA_INSTALLED_LASZIP)
    cmake_path(GET laszip FILENAME name)
    set(laszip $<BUILD_INTERFACE:${laszip}>
      $<INSTALL_INTERFACE:$<INSTALL_PREFIX>/${LACUNA_INSTALLED_LASZIP}/${name}>)
  endif()
  target_link_libraries(lacuna_points PRIVATE ${laszip})
else()
  target_sources(lacuna_readers PRIVATE no_laz.cpp)
endif()
if(LACUNA_ENABLE_HDF5)
  lacuna_add_host_sources(hdf5_reader hdf5.cpp TO lacuna_points LIBRARIES ${LACUNA_HDF5_LIBRARIES})
  target_link_libraries(lacuna_points PRIVATE ${LACUNA_HDF5_LIBRARIES})
endif()

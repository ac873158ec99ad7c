# lacuna::vdb: OpenVDB grids in and out. None of its files includes Kokkos.
lacuna_add_library(lacuna_vdb vdb)
set_target_properties(lacuna_vdb PROPERTIES LINKER_LANGUAGE CXX)
target_link_libraries(lacuna_vdb PUBLIC lacuna PRIVATE ${LACUNA_OPENVDB_LIBRARIES})

lacuna_add_host_sources(vdb_files layout.cpp read.cpp signs.cpp write.cpp TO lacuna_vdb)
lacuna_add_host_sources(vdb_library library.cpp TO lacuna_vdb)
target_include_directories(lacuna_vdb_library SYSTEM PRIVATE ${LACUNA_OPENVDB_INCLUDES})
lacuna_optimize_lightly(lacuna_vdb_library)

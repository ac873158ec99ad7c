target_sources(lacuna PRIVATE files.cpp import.cpp tensor_file.cpp tensor_state.cpp voxel_files.cpp)

# lacuna_add_file_format(<name> <library> <source>...): that library's headers go to the host
# compiler only.
function(lacuna_add_file_format name library)
  add_library(lacuna_${name} OBJECT ${ARGN})
  lacuna_configure_target(lacuna_${name})
  lacuna_compile_for_host_only(lacuna_${name})
  set_target_properties(lacuna_${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_link_libraries(lacuna_${name} PRIVATE ${library})
  target_sources(lacuna PRIVATE $<TARGET_OBJECTS:lacuna_${name}>)
endfunction()

if(LACUNA_ENABLE_HDF5)
  lacuna_add_file_format(hdf5 HDF5::HDF5 checkpoint_file.cpp hdf5.cpp)
  target_link_libraries(lacuna PRIVATE HDF5::HDF5)
endif()
if(LACUNA_ENABLE_SAFETENSORS)
  lacuna_add_file_format(safetensors nlohmann_json::nlohmann_json safetensors.cpp)
endif()

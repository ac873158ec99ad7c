# The extension lacuna._native. An ordinary build puts it, with links to the Python files, in
# <build>/python/lacuna. Under pip it is installed into the wheel.

execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
  OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind 2.9 CONFIG REQUIRED)

add_library(lacuna_python_calls STATIC native/batch_norm.cpp native/convolution.cpp native/dense.cpp
  native/matrices.cpp native/models.cpp native/operations.cpp native/runtime.cpp native/sets.cpp
  native/voxels.cpp)
lacuna_configure_target(lacuna_python_calls)
set_target_properties(lacuna_python_calls PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(lacuna_python_calls PRIVATE lacuna::batched lacuna::core)

nanobind_add_module(_native STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS native/layer.cpp
  native/module.cpp native/modules.cpp native/tensors.cpp)
lacuna_configure_target(_native)
target_link_libraries(_native PRIVATE lacuna_python_calls)
foreach(target _native nanobind-static nanobind-static-abi3)
  if(TARGET ${target})
    lacuna_compile_for_host_only(${target})
  endif()
endforeach()
# Another extension in the process may have a Kokkos of its own.
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL)

if(SKBUILD)
  include(wheel.cmake)
else()
  set(package ${CMAKE_CURRENT_BINARY_DIR}/lacuna)
  set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
  file(MAKE_DIRECTORY ${package})
  file(GLOB entries RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/lacuna CONFIGURE_DEPENDS lacuna/*)
  list(REMOVE_ITEM entries __pycache__)
  foreach(entry IN LISTS entries)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/lacuna/${entry} ${package}/${entry} SYMBOLIC)
  endforeach()
endif()

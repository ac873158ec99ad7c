# A user's project. .ci/package copies it out of the checkout and builds it in each of three ways.
cmake_minimum_required(VERSION 3.21)
project(consumer LANGUAGES CXX)
set(CMAKE_CXX_EXTENSIONS OFF)

if(WAY STREQUAL "installed")
  find_package(lacuna 0.1 REQUIRED)
elseif(WAY STREQUAL "subdirectory")
  add_subdirectory(lacuna)
elseif(WAY STREQUAL "fetched")
  include(FetchContent)
  # The folders are those of the way above, so that a compiler cache serves both.
  FetchContent_Declare(lacuna GIT_REPOSITORY ${REPOSITORY} GIT_TAG ${COMMIT}
    SOURCE_DIR ${PROJECT_SOURCE_DIR}/lacuna BINARY_DIR ${PROJECT_BINARY_DIR}/lacuna)
  FetchContent_MakeAvailable(lacuna)
else()
  message(FATAL_ERROR "WAY must be installed, subdirectory or fetched")
endif()

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE lacuna::lacuna)
target_compile_options(consumer PRIVATE -Wall -Wextra -Werror)

# The same program on the core alone, which must link without the other parts.
add_executable(core_consumer main.cpp)
target_link_libraries(core_consumer PRIVATE lacuna::core)
target_compile_definitions(core_consumer PRIVATE ONLY_CORE)

if(lacuna_HAS_OPENVDB)
  add_executable(vdb_consumer vdb.cpp)
  target_link_libraries(vdb_consumer PRIVATE lacuna::vdb)
endif()

if(lacuna_HAS_SEGMENT)
  add_executable(segment_consumer segment.cpp)
  target_link_libraries(segment_consumer PRIVATE lacuna::segment)
endif()

# Sets `reaches_kokkos` to whether the header includes Kokkos_Core.hpp, itself or through others.
function(look_for_kokkos header)
  file(STRINGS ${include_dir}/${header} lines REGEX "^#include <(lacuna/|Kokkos_Core.hpp)")
  set(reaches_kokkos OFF)
  foreach(line IN LISTS lines)
    if(line MATCHES "Kokkos_Core")
      set(reaches_kokkos ON)
    elseif(NOT reaches_kokkos AND line MATCHES "<(.+)>")
      look_for_kokkos(${CMAKE_MATCH_1})
    endif()
  endforeach()
  set(reaches_kokkos ${reaches_kokkos} PARENT_SCOPE)
endfunction()

# Each installed header must compile by itself, and twice.
if(WAY STREQUAL "installed")
  get_target_property(include_dir lacuna::lacuna INTERFACE_INCLUDE_DIRECTORIES)
  file(GLOB_RECURSE headers RELATIVE ${include_dir} ${include_dir}/lacuna/*.hpp)
  if(NOT lacuna_HAS_KOKKOS_KERNELS)
    list(REMOVE_ITEM headers lacuna/matrix/crs_matrix.hpp)
  endif()
  add_library(headers OBJECT EXCLUDE_FROM_ALL)
  target_link_libraries(headers PRIVATE lacuna::lacuna)
  target_compile_options(headers PRIVATE -Wall -Wextra -Werror)
  if(NOT Kokkos_DEVICES MATCHES "CUDA|HIP")
    target_precompile_headers(headers PRIVATE <Kokkos_Core.hpp>)
  endif()
  foreach(header IN LISTS headers)
    file(CONFIGURE OUTPUT ${header}.cpp CONTENT "#include <${header}>\n#include <${header}>\n")
    target_sources(headers PRIVATE ${PROJECT_BINARY_DIR}/${header}.cpp)
    look_for_kokkos(${header})
    if(NOT reaches_kokkos)  # it must not get Kokkos by way of the precompiled header
      set_source_files_properties(${PROJECT_BINARY_DIR}/${header}.cpp
        PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
    endif()
  endforeach()
endif()

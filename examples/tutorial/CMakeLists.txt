cmake_minimum_required(VERSION 3.21)
project(denoiser LANGUAGES C CXX)
set(CMAKE_CXX_EXTENSIONS OFF)  # as Kokkos asks

find_package(lacuna 0.1 REQUIRED)  # also finds the Kokkos that Lacuna was built with

add_executable(train train.cpp)
add_executable(deploy deploy.cpp)
add_executable(from_c from_c.c)
set_target_properties(from_c PROPERTIES LINKER_LANGUAGE CXX)  # Lacuna is a C++ library

foreach(program train deploy from_c)
  target_link_libraries(${program} PRIVATE lacuna::lacuna)
endforeach()

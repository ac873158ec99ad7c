# Also a project of its own, which needs only an installed Lacuna.
cmake_minimum_required(VERSION 3.21)
project(lacuna_examples LANGUAGES CXX)

if(NOT TARGET lacuna::lacuna)
  set(CMAKE_CXX_EXTENSIONS OFF)
  find_package(lacuna 0.1 REQUIRED)
endif()

foreach(example 01_first_convolution 02_centerpoint_layers 03_training simulate_scan)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE lacuna::lacuna)
  if(COMMAND lacuna_configure_target)
    lacuna_configure_target(${example})
  endif()
endforeach()

# Also a project of its own, which needs only an installed Lacuna.
cmake_minimum_required(VERSION 3.21)
project(lacuna_examples LANGUAGES CXX)

if(NOT TARGET lacuna::lacuna)
  set(CMAKE_CXX_EXTENSIONS OFF)
  find_package(lacuna 0.1 REQUIRED)
endif()

function(add_example name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE lacuna::lacuna)
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX)
  if(COMMAND lacuna_configure_target)
    lacuna_configure_target(${name})
  endif()
endfunction()

foreach(example 01_first_convolution 02_centerpoint_layers 03_training 08_pruning 09_engine
    simulate_scan)
  add_example(${example} ${example}.cpp)
endforeach()

if(lacuna_HAS_KOKKOS_KERNELS)
  add_example(07_poisson 07_poisson.cpp)
endif()
add_example(10_small_systems 10_small_systems.cpp)

if(lacuna_HAS_HDF5)
  add_example(04_level_set 04_level_set/main.cpp)

  enable_language(C)
  add_example(05_curvature 05_curvature.c)

  include(CheckLanguage)
  check_language(Fortran)
  if(CMAKE_Fortran_COMPILER)
    enable_language(Fortran)
    add_example(06_curvature 06_curvature.f90 ${lacuna_FORTRAN_MODULE})
    if(lacuna_HAS_MPI AND lacuna_HAS_KOKKOS_KERNELS)
      find_package(MPI COMPONENTS Fortran)
      if(MPI_Fortran_HAVE_F90_MODULE)
        add_subdirectory(11_pressure)
      endif()
    endif()
  endif()
endif()

# tutorial/CMakeLists.txt is the reader's own project, which needs an installed Lacuna.
if(lacuna_HAS_HDF5 AND lacuna_HAS_ONNX)
  add_example(tutorial_train tutorial/train.cpp)
  add_example(tutorial_deploy tutorial/deploy.cpp)
  add_example(tutorial_from_c tutorial/from_c.c)
endif()

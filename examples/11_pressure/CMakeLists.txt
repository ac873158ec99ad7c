add_example(11_pressure main.f90 interface.f90 projection.f90 tanks.f90
  history.cpp interface.cpp jacobi_cg.cpp learned_cg.cpp network.cpp problem.cpp)
# Only the module's folder and the libraries: MPI's Fortran flags would also reach a GPU compiler.
target_include_directories(11_pressure PRIVATE
  "$<$<COMPILE_LANGUAGE:Fortran>:${MPI_Fortran_MODULE_DIR};${MPI_Fortran_INCLUDE_DIRS}>")
target_link_libraries(11_pressure PRIVATE ${MPI_Fortran_LIBRARIES})

option(LACUNA_EXAMPLES_WITH_HYPRE "Compare the pressure solve with hypre's BoomerAMG" OFF)
if(LACUNA_EXAMPLES_WITH_HYPRE)
  find_path(HYPRE_INCLUDE_DIR HYPRE_parcsr_ls.h PATH_SUFFIXES hypre REQUIRED)
  find_library(HYPRE_LIBRARY HYPRE REQUIRED)
  target_sources(11_pressure PRIVATE boomeramg.cpp)
  target_include_directories(11_pressure SYSTEM PRIVATE ${HYPRE_INCLUDE_DIR})
  target_link_libraries(11_pressure PRIVATE ${HYPRE_LIBRARY})
  set_source_files_properties(interface.cpp PROPERTIES COMPILE_DEFINITIONS PRESSURE_HAS_HYPRE)
endif()

# For a build by pip, which has no preset and no script before it.
cmake_path(GET CMAKE_COMMAND PARENT_PATH cmake_folder)
cmake_path(GET CMAKE_MAKE_PROGRAM PARENT_PATH ninja_folder)
execute_process(
  COMMAND ${CMAKE_COMMAND} -E env "PATH=${cmake_folder}:${ninja_folder}:$ENV{PATH}"
    "Kokkos_ROOT=${Kokkos_ROOT}$ENV{Kokkos_ROOT}" bash ${CMAKE_CURRENT_LIST_DIR}/dependencies
  OUTPUT_VARIABLE prefixes COMMAND_ERROR_IS_FATAL ANY)
list(APPEND CMAKE_PREFIX_PATH ${prefixes})

# Installs a build, moves it, and runs the Makefile beside this script on it.

set(work ${build}/tests/made_by_make)
file(REMOVE_RECURSE ${work})
execute_process(COMMAND ${CMAKE_COMMAND} --install ${build} --prefix ${work}/installed
  OUTPUT_QUIET COMMAND_ERROR_IS_FATAL ANY)
file(RENAME ${work}/installed ${work}/moved)
set(ENV{PKG_CONFIG_PATH} ${work}/moved/${libdir}/pkgconfig)

file(READ $ENV{PKG_CONFIG_PATH}/lacuna.pc text)
string(FIND "${text}" ${build}/ place)
if(place GREATER -1)
  message(FATAL_ERROR "lacuna.pc names the build:\n${text}")
endif()

set(ENV{LDLIBS} "${sanitizers}")
set(programs device_training)
if(fortran)
  list(APPEND programs builder)
endif()
foreach(program IN LISTS programs)
  execute_process(COMMAND ${make} -f ${CMAKE_CURRENT_LIST_DIR}/Makefile
      VPATH=${CMAKE_CURRENT_LIST_DIR} CC=${c} FC=${fortran} ${program}
    WORKING_DIRECTORY ${work} COMMAND_ERROR_IS_FATAL ANY)
  execute_process(COMMAND ${work}/${program} WORKING_DIRECTORY ${work} COMMAND_ERROR_IS_FATAL ANY)
endforeach()
file(REMOVE_RECURSE ${work})

# Runs the pressure example, which itself fails unless each true residual is within 1e-8.

file(REMOVE_RECURSE ${folder})
file(MAKE_DIRECTORY ${folder})

# run(<ranks> <methods> <option>...) sets `printed`, and a variable for each method to the
# iterations of its first solve.
macro(run ranks methods)
  execute_process(
    COMMAND ${mpirun} ${ranks} ${program} size=22 network=network.h5 methods=${methods} ${ARGN}
    WORKING_DIRECTORY ${folder} OUTPUT_VARIABLE printed ECHO_OUTPUT_VARIABLE
    COMMAND_ERROR_IS_FATAL ANY)
  string(REPLACE "," ";" names ${methods})
  foreach(method IN LISTS names)
    if(NOT printed MATCHES "\n${method} +([0-9]+) ")
      message(FATAL_ERROR "There is no result for ${method}")
    endif()
    set(${method} ${CMAKE_MATCH_1})
  endforeach()
endmacro()

set(methods learned,untrained,jacobi)
if(has_hypre)
  string(APPEND methods ,boomeramg)
endif()
run(2 ${methods} training=30 steps=2)
math(EXPR tenth "${jacobi} / 10")
if(NOT learned LESS untrained OR NOT learned LESS tenth)
  message(FATAL_ERROR "The trained network took too many iterations")
endif()

file(READ ${folder}/pressure.svg plot)
if(NOT plot MATCHES "<polyline.*>jacobi<.*>learned<.*</svg>" OR plot MATCHES "nan|inf")
  message(FATAL_ERROR "The plot is not whole")
endif()
if(NOT EXISTS ${folder}/pressure_001.vtkhdf OR NOT EXISTS ${folder}/pressure_002.vtkhdf)
  message(FATAL_ERROR "A file for ParaView is missing")
endif()

set(before ${learned})
run(3 learned steps=1 output=)
if(NOT printed MATCHES "Loaded the network" OR NOT learned EQUAL before)
  message(FATAL_ERROR "The saved network did not take ${before} iterations again")
endif()

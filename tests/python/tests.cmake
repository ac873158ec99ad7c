# The Python package's tests. Importing PyTorch takes longer than most files do, so the files whose
# names start with the same word share a CTest entry, and so do all those with a name of one word.

# Threads that spin between the many small kernels would starve the tests that run beside them.
set(environment PYTHONPATH=${PROJECT_BINARY_DIR}/python PYTHONDONTWRITEBYTECODE=1
  OMP_PROC_BIND=false OMP_WAIT_POLICY=passive)
if(TARGET lacuna_program)
  list(APPEND environment LACUNA_PROGRAM=$<TARGET_FILE:lacuna_program>)
endif()

file(GLOB files CONFIGURE_DEPENDS python/test_*.py)
set(python_groups "")
foreach(file IN LISTS files)
  cmake_path(GET file STEM name)
  set(group others)
  if(name MATCHES "^test_([a-z]+)_")
    set(group ${CMAKE_MATCH_1})
  endif()
  list(APPEND python_groups ${group})
  list(APPEND python_${group}_files ${file})
endforeach()
list(REMOVE_DUPLICATES python_groups)
foreach(group IN LISTS python_groups)
  add_test(NAME "python: ${group}"
    COMMAND ${Python_EXECUTABLE} -m pytest -q ${python_${group}_files})
  set_tests_properties("python: ${group}" PROPERTIES LABELS python TIMEOUT 900
    ENVIRONMENT "${environment}")
endforeach()

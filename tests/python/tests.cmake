# Each file of the Python package's tests is a CTest entry.

set(environment PYTHONPATH=${PROJECT_BINARY_DIR}/python OMP_PROC_BIND=false PYTHONDONTWRITEBYTECODE=1)
if(TARGET lacuna_program)
  list(APPEND environment LACUNA_PROGRAM=$<TARGET_FILE:lacuna_program>)
endif()

file(GLOB files CONFIGURE_DEPENDS python/test_*.py)
foreach(file IN LISTS files)
  cmake_path(GET file STEM name)
  string(REGEX REPLACE "^test_" "python: " name ${name})
  add_test(NAME ${name} COMMAND ${Python_EXECUTABLE} -m pytest -q ${file})
  set_tests_properties(${name} PROPERTIES LABELS python TIMEOUT 900 ENVIRONMENT "${environment}")
endforeach()

# The tests whose models the onnx package for Python writes. Each method is a CTest entry.

# A python3 that comes earlier on the path need not see the system's packages.
foreach(candidate ${LACUNA_TEST_PYTHON} python3 /usr/bin/python3)
  execute_process(COMMAND ${candidate} -c "import numpy, onnx" RESULT_VARIABLE status
    OUTPUT_QUIET ERROR_QUIET)
  if(status EQUAL 0)
    set(python ${candidate})
    break()
  endif()
endforeach()

foreach(module backbones operators)
  set(file ${CMAKE_CURRENT_LIST_DIR}/${module}.py)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(STRINGS ${file} methods REGEX "def test_")
  list(TRANSFORM methods REPLACE ".*def test_([a-z0-9_]+).*" "\\1")
  foreach(method IN LISTS methods)
    string(REPLACE "_" " " name "models: ${method}")
    if(python)
      add_test(NAME ${name} COMMAND ${python} -B -m unittest -v ${module}.Case.test_${method})
    else()
      add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "SKIPPED: no python3 has numpy and onnx")
    endif()
    set_tests_properties(${name} PROPERTIES LABELS models TIMEOUT 900 SKIP_REGULAR_EXPRESSION "SKIPPED:"
      ENVIRONMENT "PYTHONPATH=${CMAKE_CURRENT_LIST_DIR};LACUNA_PROGRAM=$<TARGET_FILE:lacuna_program>")
  endforeach()
endforeach()

# The tests of the program on files that NumPy and the onnx package for Python write. Each method is a CTest entry.

# A python3 that comes earlier on the path need not see the system's packages.
foreach(candidate ${LACUNA_TEST_PYTHON} python3 /usr/bin/python3)
  execute_process(COMMAND ${candidate} -c "import numpy, onnx" RESULT_VARIABLE status
    OUTPUT_QUIET ERROR_QUIET)
  if(status EQUAL 0)
    set(python ${candidate})
    break()
  endif()
endforeach()

function(lacuna_add_python_tests topic module)
  set(root ${CMAKE_CURRENT_SOURCE_DIR})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${topic}/${module}.py)
  file(STRINGS ${topic}/${module}.py methods REGEX "def test_")
  list(TRANSFORM methods REPLACE ".*def test_([a-z0-9_]+).*" "\\1")
  foreach(method IN LISTS methods)
    string(REPLACE "_" " " name "${topic}: ${method}")
    if(python)
      add_test(NAME ${name} COMMAND ${python} -B -m unittest -v ${module}.Case.test_${method})
    else()
      add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "SKIPPED: no python3 has numpy and onnx")
    endif()
    set_tests_properties(${name} PROPERTIES LABELS ${topic} TIMEOUT 900 SKIP_REGULAR_EXPRESSION "SKIPPED:"
      ENVIRONMENT "PYTHONPATH=${root}/${topic}:${root}/models:${root}/points;LACUNA_PROGRAM=$<TARGET_FILE:lacuna_program>")
  endforeach()
endfunction()

lacuna_add_python_tests(models backbones)
lacuna_add_python_tests(models operators)
if(LACUNA_ENABLE_HDF5 AND LACUNA_ENABLE_LZF)
  lacuna_add_python_tests(points commands)
  lacuna_add_python_tests(points formats)
endif()
if(LACUNA_ENABLE_HDF5)
  lacuna_add_python_tests(cli outputs)
  lacuna_add_python_tests(cli scans)
endif()

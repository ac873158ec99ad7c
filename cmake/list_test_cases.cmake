# Adds each case of a Catch2 program as a test. CTest runs this, not the build: Catch2's own
# discovery starts the program as it is linked, which fails on a build machine with no GPU driver.
function(lacuna_list_test_cases topic program catch_version)
  if(catch_version VERSION_LESS 3)
    set(listing --list-test-names-only)
  else()
    set(listing --list-tests --verbosity quiet)
  endif()
  execute_process(COMMAND ${program} ${listing} OUTPUT_VARIABLE names OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(names STREQUAL "")
    add_test("${topic}: the program is built and starts" ${program})
  endif()
  string(REPLACE "\n" ";" names "${names}")
  foreach(name IN LISTS names)
    string(REPLACE "," "\\," pattern "${name}")
    add_test("${topic}: ${name}" ${program} "${pattern}")
    set_tests_properties("${topic}: ${name}" PROPERTIES LABELS ${topic} TIMEOUT 900
      SKIP_REGULAR_EXPRESSION "SKIPPED:" FAIL_REGULAR_EXPRESSION "No test cases matched")
    if(name MATCHES "flat memory")  # it reads the free memory of the whole GPU
      set_tests_properties("${topic}: ${name}" PROPERTIES RUN_SERIAL TRUE)
    endif()
  endforeach()
endfunction()

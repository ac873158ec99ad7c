# Compiles the code blocks of the README and of docs/, and checks their links.
#
# A block is the body of a function, and is never linked or run. The variables that a page's blocks
# take for granted stand in context/<page>.hpp, or <page>.h or .f90. A block after the line
# `<!-- file: path -->` is a whole file instead, which is built where it lies and must match.

enable_language(C)

file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md
  ${PROJECT_SOURCE_DIR}/CONTRIBUTING.md ${PROJECT_SOURCE_DIR}/docs/*.md)
file(GLOB contexts CONFIGURE_DEPENDS context/*)

add_custom_command(OUTPUT snippets.cpp snippets.c snippets.f90
  COMMAND ${CMAKE_COMMAND} "-Dpages=${pages}" "-Dcontexts=${contexts}"
    -P ${CMAKE_CURRENT_SOURCE_DIR}/extract.cmake
  DEPENDS ${pages} ${contexts} extract.cmake markdown.cmake
  COMMENT "Extracting the code blocks of the docs"
  VERBATIM)

add_library(test_docs OBJECT snippets.cpp snippets.c)
lacuna_configure_target(test_docs)
target_link_libraries(test_docs PRIVATE lacuna::lacuna)
target_include_directories(test_docs PRIVATE .)
set_target_properties(test_docs PROPERTIES OPTIMIZE_DEPENDENCIES ON)  # only the headers are needed
target_compile_options(test_docs PRIVATE -O0 -Wno-unused-variable -Wno-unused-but-set-variable
  -Wno-unused-local-typedefs $<$<COMPILE_LANGUAGE:C>:-pedantic-errors>)

if(CMAKE_Fortran_COMPILER_ID STREQUAL "GNU" AND LACUNA_ENABLE_KOKKOS_KERNELS)
  add_test(NAME "docs: Fortran blocks compile" COMMAND ${CMAKE_Fortran_COMPILER} -fsyntax-only
    -I${CMAKE_CURRENT_SOURCE_DIR}/context ${lacuna_FORTRAN_MODULE} snippets.f90)
  set_tests_properties("docs: Fortran blocks compile" PROPERTIES LABELS docs)
endif()

if(NOT LACUNA_ENABLE_KOKKOS_KERNELS)  # one block needs it
  set_target_properties(test_docs PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

add_test(NAME "docs: links and anchors resolve"
  COMMAND ${CMAKE_COMMAND} "-Dpages=${pages}" -P ${CMAKE_CURRENT_SOURCE_DIR}/check_links.cmake)
set_tests_properties("docs: links and anchors resolve" PROPERTIES LABELS docs)

add_test(NAME "docs: listings match their files"
  COMMAND ${CMAKE_COMMAND} "-Dpages=${pages}" -Droot=${PROJECT_SOURCE_DIR}
    -P ${CMAKE_CURRENT_SOURCE_DIR}/check_listings.cmake)
set_tests_properties("docs: listings match their files" PROPERTIES LABELS docs)

# The tutorial's programs, in its order. Each must print a good result, whatever the rounding.
if(TARGET tutorial_train)
  function(lacuna_add_tutorial_test program expected)
    add_test(NAME "tutorial: ${program}" COMMAND tutorial_${program})
    set_tests_properties("tutorial: ${program}" PROPERTIES LABELS docs
      PASS_REGULAR_EXPRESSION "${expected}" FAIL_REGULAR_EXPRESSION "lacuna::" ${ARGN})
  endfunction()
  set(improved "0\\.5[5-9]. before, 0\\.1.. after\n")
  string(REPEAT "[01]\\.00 -> 0\\.[45].\n" 4 smoothed)
  lacuna_add_tutorial_test(train "${improved}" FIXTURES_SETUP tutorial)
  lacuna_add_tutorial_test(deploy "${improved}.*${improved}.*${improved}warm-ups: 1\n"
    FIXTURES_REQUIRED tutorial)
  lacuna_add_tutorial_test(from_c "${smoothed}" FIXTURES_REQUIRED tutorial)
endif()

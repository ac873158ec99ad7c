find_package(Catch2 REQUIRED)
include(Catch)

add_library(lacuna_test_main STATIC support/main.cpp)
lacuna_configure_target(lacuna_test_main)
target_link_libraries(lacuna_test_main PUBLIC lacuna::lacuna Catch2::Catch2)
target_include_directories(lacuna_test_main PUBLIC . ${PROJECT_SOURCE_DIR}/src)

# lacuna_add_tests(<topic> <source>...) builds test_<topic>. Each of its cases is a CTest entry.
function(lacuna_add_tests topic)
  add_executable(test_${topic} ${ARGN})
  lacuna_configure_target(test_${topic})
  target_link_libraries(test_${topic} PRIVATE lacuna_test_main)
  catch_discover_tests(test_${topic} TEST_PREFIX "${topic}: "
    PROPERTIES LABELS ${topic} SKIP_REGULAR_EXPRESSION "SKIPPED:")
endfunction()

# The cases register themselves, so they are linked as objects. The distributed tests run them too.
file(GLOB families CONFIGURE_DEPENDS operations/cases/*.cpp)
add_library(lacuna_test_cases OBJECT ${families}
  operations/case.cpp operations/dense_field.cpp operations/frames.cpp operations/harness.cpp
  operations/reference.cpp)
lacuna_configure_target(lacuna_test_cases)
lacuna_optimize_lightly(lacuna_test_cases)
lacuna_precompile_headers(lacuna_test_cases REUSE_FROM lacuna_test_support)
target_link_libraries(lacuna_test_cases PRIVATE lacuna_test_support)

lacuna_add_tests(operations cases)
target_sources(test_operations PRIVATE operations/checks.cpp)
target_link_libraries(test_operations PRIVATE lacuna_test_cases)
if(LACUNA_ENABLE_ONNX)
  target_sources(test_operations PRIVATE operations/manual_test.cpp)
  set_source_files_properties(operations/manual_test.cpp PROPERTIES
    COMPILE_DEFINITIONS LACUNA_OPERATIONS_PAGE="${PROJECT_SOURCE_DIR}/docs/operations.md")
endif()

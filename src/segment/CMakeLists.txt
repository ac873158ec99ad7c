add_library(lacuna_scan_files OBJECT ../io/label_files.cpp ../io/top_view.cpp origin.cpp)
lacuna_configure_target(lacuna_scan_files)
lacuna_compile_for_host_only(lacuna_scan_files)
target_link_libraries(lacuna_scan_files PRIVATE PNG::PNG)

# Internal: the program and the tests use it, and it is not installed.
add_library(lacuna_segment STATIC likeness.cpp predict.cpp scan_reader.cpp task.cpp
  $<TARGET_OBJECTS:lacuna_scan_files>)
lacuna_configure_target(lacuna_segment)
target_link_libraries(lacuna_segment PUBLIC lacuna::points PNG::PNG)

include(training.cmake)

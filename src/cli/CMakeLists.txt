find_package(CLI11 REQUIRED)

add_library(lacuna_arguments OBJECT main.cpp)
lacuna_configure_target(lacuna_arguments)
lacuna_compile_for_host_only(lacuna_arguments)
target_link_libraries(lacuna_arguments PRIVATE CLI11::CLI11)

add_executable(lacuna_program infer.cpp $<TARGET_OBJECTS:lacuna_arguments>)
lacuna_configure_target(lacuna_program)
set_target_properties(lacuna_program PROPERTIES OUTPUT_NAME lacuna)
target_link_libraries(lacuna_program PRIVATE lacuna_onnx)
if(LACUNA_INSTALL)
  install(TARGETS lacuna_program)
endif()

# Only the parsers are built, not the library. The preset `fuzz` instruments them.
set(parts collectives files models onnx readers safetensors)
list(TRANSFORM parts REPLACE "(.+)" "$<TARGET_OBJECTS:lacuna_\\1>")
add_executable(lacuna_fuzz fuzzer.cpp ${parts} ${lacuna_SOURCE_DIR}/src/coords/geometry.cpp
  ${lacuna_SOURCE_DIR}/src/nn/state.cpp)
lacuna_configure_target(lacuna_fuzz)
target_include_directories(lacuna_fuzz PRIVATE ..)
target_link_libraries(lacuna_fuzz PRIVATE lacuna::onnx_messages liblzf::liblzf)
target_link_options(lacuna_fuzz PRIVATE -fsanitize=fuzzer)

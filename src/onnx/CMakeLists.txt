# Protobuf's headers go to the host compiler only.
add_library(lacuna_onnx_reader OBJECT graph.cpp reader.cpp)
lacuna_configure_target(lacuna_onnx_reader)
lacuna_compile_for_host_only(lacuna_onnx_reader)
target_link_libraries(lacuna_onnx_reader PRIVATE onnx_proto)

# Internal: the program and the tests use it, and it is not installed.
add_library(lacuna_onnx STATIC network.cpp $<TARGET_OBJECTS:lacuna_onnx_reader>)
lacuna_configure_target(lacuna_onnx)
target_link_libraries(lacuna_onnx PUBLIC lacuna::lacuna onnx_proto)

lacuna_add_host_sources(onnx_reader graph.cpp reader.cpp LIBRARIES onnx_proto)
target_sources(lacuna PRIVATE network.cpp)
target_link_libraries(lacuna PRIVATE onnx_proto)

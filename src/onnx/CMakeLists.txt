lacuna_add_host_sources(onnx node_fields.cpp reader.cpp writer.cpp LIBRARIES onnx_proto)
target_link_libraries(lacuna PRIVATE onnx_proto)

lacuna_add_host_sources(onnx node_fields.cpp own_nodes.cpp reader.cpp writer.cpp
  LIBRARIES lacuna::onnx_messages)
target_link_libraries(lacuna PRIVATE lacuna::onnx_messages)

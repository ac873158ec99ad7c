# Defines lacuna::onnx_messages, the generated classes of ONNX with their protobuf. The build and the
# installed package both use it, once they have found ONNX.
function(lacuna_define_onnx_messages)
  if(TARGET lacuna::onnx_messages)
    return()
  endif()
  # Some ONNX packages find their own protobuf. A recent protobuf needs Abseil, of which only its
  # own config file knows, and an old one has no such file.
  if(NOT TARGET protobuf::libprotobuf)
    find_package(Protobuf CONFIG QUIET)
  endif()
  if(NOT TARGET protobuf::libprotobuf)
    find_package(Protobuf REQUIRED)
  endif()
  # ONNX 1.17 gave its targets a namespace.
  set(messages onnx_proto)
  if(TARGET ONNX::onnx_proto)
    set(messages ONNX::onnx_proto)
  endif()
  add_library(lacuna::onnx_messages INTERFACE IMPORTED)
  target_link_libraries(lacuna::onnx_messages INTERFACE ${messages} protobuf::libprotobuf)
endfunction()

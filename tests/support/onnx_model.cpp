#include "support/onnx_model.hpp"

#include <lacuna/core/scalar.hpp>

#include <onnx/onnx_pb.h>

#include <array>

namespace lacuna::test {

std::string OnnxModel::bytes() const {
  onnx::ModelProto model;
  onnx::GraphProto& graph = *model.mutable_graph();
  graph.add_input()->set_name("0");
  for (const std::string& name : outputs) graph.add_output()->set_name(name);
  for (const auto& [name, initializer] : initializers) {
    onnx::TensorProto& tensor = *graph.add_initializer();
    const std::vector<half> values(initializer.values.begin(), initializer.values.end());
    tensor.set_name(name);
    tensor.set_data_type(initializer.data_type);
    tensor.mutable_dims()->Add(initializer.shape.begin(), initializer.shape.end());
    tensor.set_raw_data(values.data(), values.size() * sizeof(half));
  }
  for (const Node& node : nodes) {
    onnx::NodeProto& proto = *graph.add_node();
    proto.set_name("n" + node.output);
    proto.set_op_type(node.op);
    proto.add_output(node.output);
    for (const std::string& input : node.inputs) proto.add_input(input);
    for (const auto& [name, value] : node.attributes) {
      onnx::AttributeProto& attribute = *proto.add_attribute();
      attribute.set_name(name);
      attribute.set_type(
          std::array{attribute.INT, attribute.STRING, attribute.INTS}.at(value.index()));
      if (const auto* number = std::get_if<int>(&value)) attribute.set_i(*number);
      if (const auto* text = std::get_if<std::string>(&value)) attribute.set_s(*text);
      if (const auto* ints = std::get_if<Ints>(&value))
        attribute.mutable_ints()->Add(ints->begin(), ints->end());
    }
  }
  return model.SerializeAsString();
}

}  // namespace lacuna::test

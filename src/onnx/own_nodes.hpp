#pragma once

#include "graph/graph.hpp"

#include <onnx/onnx_pb.h>

/// The attributes of a node in Lacuna's own domain: those of its operation, and its int8 settings.
/// Reals are tensors, since ONNX has no attribute for a double.
namespace lacuna::detail {

/// With `rounds_constants`, the values of a ConstantOp become floats.
void write_own_attributes(const Node& node, bool rounds_constants, onnx::NodeProto& proto);

/// A node without inputs or names. Throws InvalidArgument.
Node read_own_node(const onnx::NodeProto& proto);

}  // namespace lacuna::detail

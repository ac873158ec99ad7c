#include "onnx/own_nodes.hpp"

#include "graph/markers.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace lacuna::detail {
namespace {

using Proto = onnx::AttributeProto;

void range_fields(Fields& field, const char* name, std::vector<float>& ranges) {
  std::vector<double> wide(ranges.begin(), ranges.end());
  field(name, wide);
  ranges.clear();
  for (const double range : wide) {
    if (!(range >= 0 && range < 1e38))
      fail("Model", "got ", range, " in ", name, ", expected a finite range of at least 0");
    ranges.push_back(static_cast<float>(range));
  }
}

void int8_fields(Fields& field, Int8Settings& int8) {
  field("int8_reads", int8.is_int8);
  field("int8_writes", int8.gives_int8);
  range_fields(field, "int8_input_ranges", int8.input_ranges);
  range_fields(field, "int8_weight_ranges", int8.weight_ranges);
  // A step must have a reciprocal.
  std::replace_if(
      int8.input_ranges.begin(), int8.input_ranges.end(),
      [](float range) { return range < 1e-30F; }, 0.0F);
}

template <class Real>
void store_reals(const std::vector<Real>& values, onnx::TensorProto& tensor) {
  tensor.set_data_type(sizeof(Real) == 4 ? onnx::TensorProto::FLOAT : onnx::TensorProto::DOUBLE);
  tensor.add_dims(static_cast<std::int64_t>(values.size()));
  tensor.set_raw_data(
      std::string(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Real)));
}

template <class Real>
std::vector<double> stored_reals(const Proto& attribute) {
  const std::string& bytes = attribute.t().raw_data();
  const std::size_t count = bytes.size() / sizeof(Real);
  if (attribute.t().dims_size() != 1 || attribute.t().dims(0) != static_cast<std::int64_t>(count) ||
      bytes.size() % sizeof(Real) != 0) {
    fail("Model", "the attribute '", attribute.name(), "' has ", bytes.size(),
         " bytes of raw data, which do not fit its shape");
  }
  std::vector<Real> values(count);
  if (count > 0) std::memcpy(values.data(), bytes.data(), bytes.size());
  return {values.begin(), values.end()};
}

Attribute read_attribute(const Proto& attribute) {
  if (attribute.type() == Proto::STRING) return attribute.s();
  if (attribute.type() == Proto::INTS)
    return std::vector<std::int64_t>(attribute.ints().begin(), attribute.ints().end());
  if (attribute.type() == Proto::TENSOR) {
    if (attribute.t().data_type() == onnx::TensorProto::FLOAT)
      return stored_reals<float>(attribute);
    if (attribute.t().data_type() == onnx::TensorProto::DOUBLE)
      return stored_reals<double>(attribute);
  }
  fail("Model", "the attribute '", attribute.name(),
       "' has another type, expected STRING, INTS, or a TENSOR of FLOAT or DOUBLE");
}

}  // namespace

void write_own_attributes(const Node& node, bool rounds_constants, onnx::NodeProto& proto) {
  Attributes attributes = node.op.attributes();
  if (Int8Settings int8 = node.int8; !int8.input_ranges.empty() || !int8.weight_ranges.empty()) {
    Fields fields = Fields::writing_to(attributes);
    int8_fields(fields, int8);
  }
  const bool rounds = rounds_constants && node.op.as<ConstantOp>() != nullptr;
  for (const auto& [name, value] : attributes) {
    Proto& attribute = *proto.add_attribute();
    attribute.set_name(name);
    if (const auto* const text = std::get_if<std::string>(&value)) {
      attribute.set_type(Proto::STRING);
      attribute.set_s(*text);
    } else if (const auto* const integers = std::get_if<std::vector<std::int64_t>>(&value)) {
      attribute.set_type(Proto::INTS);
      attribute.mutable_ints()->Add(integers->begin(), integers->end());
    } else {
      const auto& reals = std::get<std::vector<double>>(value);
      const auto fits_float = [](double real) { return !(std::abs(real) > 3e38); };
      attribute.set_type(Proto::TENSOR);
      if (rounds && std::all_of(reals.begin(), reals.end(), fits_float)) {
        store_reals(std::vector<float>(reals.begin(), reals.end()), *attribute.mutable_t());
      } else {
        store_reals(reals, *attribute.mutable_t());
      }
    }
  }
}

Node read_own_node(const onnx::NodeProto& proto) {
  Attributes attributes;
  for (const Proto& attribute : proto.attribute())
    attributes[attribute.name()] = read_attribute(attribute);
  Int8Settings int8;
  Fields fields = Fields::reading_from(attributes);
  int8_fields(fields, int8);
  Node node{Op(proto.op_type(), std::move(attributes))};
  node.int8 = std::move(int8);
  const auto* const constant = node.op.as<ConstantOp>();
  if (node.op.as<InputOp>() != nullptr ||
      (constant != nullptr && constant->values.empty() && constant->rows != 0)) {
    fail("Model", "the node has no values");
  }
  return node;
}

}  // namespace lacuna::detail

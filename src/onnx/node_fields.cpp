#include "onnx/node_fields.hpp"

#include <lacuna/core/scalar.hpp>

#include "core/arithmetic.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace lacuna::detail {
namespace {

using Attribute = onnx::AttributeProto;

template <class Stored>
std::vector<double> from_raw(const std::string& bytes) {
  std::vector<Stored> stored(bytes.size() / sizeof(Stored));
  std::memcpy(static_cast<void*>(stored.data()), bytes.data(), bytes.size());
  return {stored.begin(), stored.end()};
}

std::vector<double> values_of(const onnx::TensorProto& tensor, WeightType type) {
  if (const std::string& raw = tensor.raw_data(); !raw.empty()) {
    if (type == WeightType::int8) return from_raw<std::int8_t>(raw);
    if (type == WeightType::float64) return from_raw<double>(raw);
    return type == WeightType::float16 ? from_raw<half>(raw) : from_raw<float>(raw);
  }
  if (type == WeightType::float32) return {tensor.float_data().begin(), tensor.float_data().end()};
  if (type == WeightType::float64)
    return {tensor.double_data().begin(), tensor.double_data().end()};
  std::vector<double> values;
  for (const std::int32_t word : tensor.int32_data()) {
    values.push_back(type == WeightType::int8 ? static_cast<float>(word)
                                              : static_cast<float>(half::from_bits(word)));
  }
  return values;
}

}  // namespace

NodeFields::NodeFields(const std::string& path, const onnx::NodeProto& node, int index, int axes)
    : path_(path),
      node_(node),
      name_(node.name().empty() ? std::to_string(index) : node.name()),
      axes_(axes) {}

bool NodeFields::has(const std::string& attribute) const {
  return std::any_of(node_.attribute().begin(), node_.attribute().end(),
                     [&](const Attribute& own) { return own.name() == attribute; });
}

const Attribute& NodeFields::find(const std::string& attribute,
                                  Attribute::AttributeType type) const {
  for (const Attribute& own : node_.attribute()) {
    if (own.name() != attribute) continue;
    read_.insert(attribute);
    // The onnx package gives an empty list whatever type it likes.
    const bool is_empty = !own.has_f() && !own.has_i() && !own.has_s() && own.ints_size() == 0 &&
                          own.floats_size() == 0;
    if (own.type() != type && own.type() != Attribute::UNDEFINED && !is_empty) {
      refuse("has ", attribute, " as ", Attribute::AttributeType_Name(own.type()), ", expected ",
             Attribute::AttributeType_Name(type));
    }
    return own;
  }
  return Attribute::default_instance();
}

std::int32_t NodeFields::narrow(const std::string& what, std::int64_t value) const {
  if (!fits_int32(value)) refuse("has ", what, " ", value, ", which overflows int32");
  return static_cast<std::int32_t>(value);
}

std::int32_t NodeFields::integer(const std::string& attribute) const {
  return narrow(attribute, find(attribute, Attribute::INT).i());
}

std::vector<std::int64_t> NodeFields::integers(const std::string& attribute) const {
  const auto& values = find(attribute, Attribute::INTS).ints();
  return {values.begin(), values.end()};
}

Index3 NodeFields::per_axis(const std::string& attribute, std::int32_t neutral) const {
  const std::vector<std::int64_t> values = integers(attribute);
  Index3 result = neutral;
  if (values.empty()) return result;
  if (static_cast<int>(values.size()) != axes_) {
    refuse("has ", values.size(), " values in ", attribute, ", expected ", axes_);
  }
  for (int i = 0; i < axes_; ++i) result[3 - axes_ + i] = narrow(attribute, values[i]);
  return result;
}

const std::string& NodeFields::text(const std::string& attribute) const {
  return find(attribute, Attribute::STRING).s();
}

float NodeFields::real(const std::string& attribute) const {
  return find(attribute, Attribute::FLOAT).f();
}

double NodeFields::exact_real(const std::string& attribute) const {
  return decode(find(attribute, Attribute::TENSOR).t(), 0).values.front();
}

std::vector<std::string> NodeFields::unread() const {
  std::vector<std::string> attributes;
  for (const Attribute& own : node_.attribute()) {
    if (read_.count(own.name()) == 0) attributes.push_back(own.SerializeAsString());
  }
  return attributes;
}

float NodeFields::checked_range(const std::string& attribute, float value) const {
  if (!(value >= 0) || std::isinf(value)) {
    refuse("has ", value, " in ", attribute, ", expected a finite range of at least 0");
  }
  return value;
}

float NodeFields::range(const std::string& attribute) const {
  // A step must have a reciprocal.
  constexpr float least_range = 1e-30F;
  const float value = checked_range(attribute, real(attribute));
  return value < least_range ? 0 : value;
}

std::vector<float> NodeFields::ranges(const std::string& attribute) const {
  std::vector<float> values;
  for (const float value : find(attribute, Attribute::FLOATS).floats()) {
    values.push_back(checked_range(attribute, value));
  }
  return values;
}

Initializer NodeFields::decode(const onnx::TensorProto& tensor, int rank) const {
  const std::string own = "has '" + tensor.name() + "'";
  Initializer result{{tensor.dims().begin(), tensor.dims().end()}, {}};
  double value_bytes = 2;
  if (tensor.data_type() == onnx::TensorProto::FLOAT) {
    result.type = WeightType::float32;
    value_bytes = 4;
  } else if (tensor.data_type() == onnx::TensorProto::DOUBLE) {
    result.type = WeightType::float64;
    value_bytes = 8;
  } else if (tensor.data_type() == onnx::TensorProto::INT8 && rank > 1) {
    result.type = WeightType::int8;
    value_bytes = 1;
  } else if (tensor.data_type() != onnx::TensorProto::FLOAT16) {
    refuse(own, " of data type ", tensor.data_type(),
           ", expected FLOAT16 (10), FLOAT (1), DOUBLE (11), or for weights INT8 (3)");
  }
  if (tensor.external_data_size() > 0) refuse(own, " in another file, expected it in this one");
  if (tensor.dims_size() != rank) refuse(own, " of rank ", tensor.dims_size(), ", expected ", rank);
  double count = 1;
  for (const std::int64_t extent : result.shape) {
    if (narrow("the extent", extent) < 1) refuse(own, " with the extent ", extent);
    count *= static_cast<double>(extent);
  }
  int listed = tensor.int32_data_size();
  if (result.type == WeightType::float32) listed = tensor.float_data_size();
  if (result.type == WeightType::float64) listed = tensor.double_data_size();
  const auto raw_bytes = static_cast<double>(tensor.raw_data().size());
  if ((raw_bytes > 0 ? raw_bytes / value_bytes : listed) != count) {
    refuse(own, " with ", tensor.raw_data().size(), " bytes of raw data and ", listed,
           " listed values, expected ", count, " values");
  }
  result.values = values_of(tensor, result.type);
  for (const double value : result.values) {
    if (!std::isfinite(value)) refuse(own, " with the value ", value, ", expected finite ones");
  }
  return result;
}

}  // namespace lacuna::detail

#pragma once

#include <lacuna/io/onnx.hpp>

#include "core/fail.hpp"

#include <onnx/onnx_pb.h>

#include <set>
#include <string>
#include <vector>

namespace lacuna::detail {

struct Initializer {
  std::vector<std::int64_t> shape;
  std::vector<double> values;  ///< of int8, the whole numbers themselves
  WeightType type = WeightType::float16;
};

/// The checked attributes of one node. A missing one reads as 0 or as empty.
class NodeFields {
 public:
  NodeFields(const std::string& path, const onnx::NodeProto& node, int index, int axes);

  /// Throws FileError, naming the file and the node.
  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail<FileError>("load_onnx", path_, ": node '", name_, "' (", node_.op_type(), ") ", parts...);
  }

  [[nodiscard]] const onnx::NodeProto& proto() const { return node_; }
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] bool has(const std::string& attribute) const;
  [[nodiscard]] std::int32_t integer(const std::string& attribute) const;
  [[nodiscard]] std::vector<std::int64_t> integers(const std::string& attribute) const;
  /// One value for each axis. `neutral` stands for them all, and for the first axis of a 2D model.
  [[nodiscard]] Index3 per_axis(const std::string& attribute, std::int32_t neutral) const;
  [[nodiscard]] const std::string& text(const std::string& attribute) const;
  [[nodiscard]] float real(const std::string& attribute) const;
  /// A tensor of one DOUBLE, since ONNX has no attribute of that type.
  [[nodiscard]] double exact_real(const std::string& attribute) const;
  /// These are finite, and not negative.
  [[nodiscard]] float range(const std::string& attribute) const;
  [[nodiscard]] std::vector<float> ranges(const std::string& attribute) const;

  /// Serialised, those whose values nobody has asked for so far.
  [[nodiscard]] std::vector<std::string> unread() const;

  [[nodiscard]] std::int32_t narrow(const std::string& what, std::int64_t value) const;
  /// Checks its size against its data before it allocates.
  [[nodiscard]] Initializer decode(const onnx::TensorProto& tensor, int rank) const;

 private:
  [[nodiscard]] const onnx::AttributeProto& find(const std::string& attribute,
                                                 onnx::AttributeProto::AttributeType type) const;
  [[nodiscard]] float checked_range(const std::string& attribute, float value) const;

  const std::string& path_;
  const onnx::NodeProto& node_;
  std::string name_;
  int axes_;
  mutable std::set<std::string> read_;
};

}  // namespace lacuna::detail

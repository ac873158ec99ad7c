#pragma once

#include "graph/op.hpp"

#include <optional>
#include <string>
#include <vector>

/// The nodes that compute nothing: where values enter a graph, and how they leave it.
namespace lacuna::detail {

struct InputOp {
  static constexpr OpInfo info = {"Input", "Model"};
  std::int32_t channels = 0;          ///< 0 if a file does not say
  std::optional<Domain> domain = {};  ///< the one that it was made for
  bool is_list = false;               ///< it lies on a row_list()
  std::int32_t cells_of = -1;         ///< an earlier input whose set it shares, if any
  Index4 stride = 1;
  Index4 refinement = 1;

  void fields(Fields& field);
  [[nodiscard]] Form infer(const Forms& inputs) const;
};

/// A matrix on row_list().
struct ConstantOp {
  static constexpr OpInfo info = {"Constant", "Model"};
  std::int32_t rows = 0;
  std::int32_t channels = 1;
  ScalarType scalar = ScalarType::f32;
  /// Empty in a checkpoint's graph if it has a name, since the state then has them.
  std::vector<double> values = {};
  std::string name = {};  ///< of a module's parameter or buffer
  bool is_trained = false;

  void fields(Fields& field);
  [[nodiscard]] Form infer(const Forms& inputs) const;
};

/// A value that a trace met, and that no graph can make. No finished graph has one.
struct ForeignOp {
  static constexpr OpInfo info = {"Foreign", "trace"};
  std::string reason;  ///< it follows "the module"
  Form form;

  void fields(Fields& /*field*/) {}
  [[nodiscard]] Form infer(const Forms& /*inputs*/) const { return form; }
  [[noreturn]] void refuse(const std::string& layer) const;
};

/// The whole grid, as [batch, channels, a0, a1, a2].
struct ScatterDenseOp {
  static constexpr OpInfo info = {"ScatterDense", "Model"};
  std::optional<Index3> extents = {};  ///< those that the grid must have

  void fields(Fields& field);
  [[nodiscard]] Form infer(const Forms& inputs) const;
};

/// A reshape or a transpose of a dense value.
struct RearrangeDenseOp {
  static constexpr OpInfo info = {"RearrangeDense", "Model"};
  static constexpr int most_rank = 8;
  bool is_transpose = false;
  std::vector<std::int64_t> dims = {};

  void fields(Fields& field);
  [[nodiscard]] Form infer(const Forms& inputs) const;
};

LACUNA_DECLARE_OP(InputOp)
LACUNA_DECLARE_OP(ConstantOp)
LACUNA_DECLARE_OP(ForeignOp)
LACUNA_DECLARE_OP(ScatterDenseOp)
LACUNA_DECLARE_OP(RearrangeDenseOp)

/// For example "[1, 256, 180, 180]".
std::string describe(const std::vector<std::int64_t>& shape);

}  // namespace lacuna::detail

#pragma once

#include <lacuna/deploy/quantization.hpp>

#include "graph/graph.hpp"

namespace lacuna::detail {

struct PlanSettings {
  ScalarType scalar = ScalarType::f16;
  Quantization quantization = Quantization::none;
  /// Without this, every sparse value of the graph is made.
  bool fuses = true;
  /// For each input, or empty for what the model says.
  std::vector<std::int32_t> channels = {};
  /// For each input, or empty if they are not known yet.
  std::vector<Domain> grids = {};
};

/// How the features of a tensor lie in memory.
struct Storage {
  int set = 0;  ///< the node that makes it
  std::int32_t channels = 0;
  ScalarType type = ScalarType::f16;
  float step = 1;  ///< the worth of 1 in int8

  [[nodiscard]] std::int64_t row_bytes() const { return std::int64_t{channels} * size_of(type); }
};

/// A model's graph after the passes, as an Executor runs it.
struct Plan {
  struct Output {
    int value;                 ///< sparse
    std::optional<int> dense;  ///< the value that it is scattered to
  };

  Graph graph;
  std::vector<Storage> storage;            ///< for each value
  std::vector<std::vector<int>> expiring;  ///< see find_lifetimes()
  std::vector<Output> outputs;
  /// The host has to learn some row counts during a frame, so no capacity can stand in for them.
  bool waits = false;
};

/// Throws InvalidArgument, naming the node.
Plan make_plan(const Graph& graph, const PlanSettings& settings);

}  // namespace lacuna::detail

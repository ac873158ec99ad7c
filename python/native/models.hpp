#pragma once

#include <lacuna/deploy/model.hpp>

#include "graph/graph.hpp"
#include "sets.hpp"

#include <functional>
#include <mutex>

namespace lacuna::python {

/// Adds a matrix of float64 in host memory as a constant of the graph, and returns its value.
int add_constant(detail::Graph& graph, const Array& values, const std::string& name,
                 bool is_trained);

/// Folds the batch norms and the constants, as trace() does.
Model make_model(detail::Graph graph, const std::vector<std::pair<std::string, int>>& outputs);

struct EngineSettings {
  Element element = Element::float32;
  std::vector<Axes> grids;
  std::vector<std::int32_t> channels;
  std::int32_t batch_size = 1;
  bool is_int8 = false;
  bool allow_tf32 = false;
};

/// Coordinates, unless it is a list of rows or a dense output, and values.
using Frame = std::vector<std::pair<std::optional<Array>, Array>>;

/// An Engine of any scalar type. Its inputs may be in host memory, and then so are its outputs,
/// which are copies in any case. Threads take turns.
class AnyEngine {
 public:
  AnyEngine(const Model& model, const EngineSettings& settings);
  Frame run(const Frame& inputs);

 private:
  Model model_;
  std::mutex mutex_;
  std::function<Frame(const Frame&)> run_;
};

}  // namespace lacuna::python

#pragma once

#include <lacuna/nn/module.hpp>

#include "graph/graph.hpp"

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace lacuna::detail {

/// A module without its forward pass, and without the shapes and values that a State has.
struct SavedLayer {
  struct Tensor {
    std::string name;
    bool is_buffer = false;
    nn::Initial initial = {};
    std::optional<Geometry> geometry = {};
    std::int32_t groups = 1;
  };
  struct Counter {
    std::string name;
    bool is_seed = false;
  };

  std::string name;  ///< among its parent's children
  std::string description = {};
  bool is_prunable = false;
  /// In training mode, the module may do something else than the graph says.
  bool has_own_training = false;
  std::vector<Tensor> tensors = {};
  std::vector<Counter> counters = {};
  std::map<std::string, nn::LayerSettings> settings = {};  ///< by kind
  std::vector<SavedLayer> children = {};
};

/// All that it takes to make a module again, given its State.
struct SavedNetwork {
  /// Of a layer's dotted path. It also bounds the depth of the tree, which is walked by recursion.
  static constexpr std::size_t most_path_bytes = 1024;

  SavedLayer root;
  Graph graph;  ///< as from trace_for_checkpoint()
};

/// The text of nn::SavedGraph.
std::string to_text(const SavedNetwork& network);

/// The text may come from anywhere. Throws InvalidArgument, naming a line, unless it is a whole
/// network whose tensors are entries of `state`, in the shapes that its nodes expect.
SavedNetwork network_from(const std::string& text, const nn::State& state);

}  // namespace lacuna::detail

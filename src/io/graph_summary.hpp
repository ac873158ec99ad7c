#pragma once

#include <lacuna/io/checkpoint_file.hpp>

#include <cstdint>
#include <string>
#include <vector>

namespace lacuna::detail {

/// What a person wants to know of a checkpoint's graph.
struct GraphSummary {
  struct Port {
    std::int64_t channels;
    std::string place;  ///< such as "a list of rows"
  };
  struct Layer {
    std::string path;
    std::string description;
  };

  int nodes = 0;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Layer> layers;  ///< parents first, from the network itself, whose path is empty
  bool is_trainable = true;   ///< whether what rebuild() makes of it runs in training mode
};

/// Throws FileError if the graph is damaged, or with the reason why there is none.
GraphSummary summarize_graph(const Checkpoint& checkpoint);

}  // namespace lacuna::detail

#pragma once

#include <lacuna/io/checkpoint_file.hpp>

#include "nn/saved_network.hpp"

namespace lacuna::detail {

/// Whether a checkpoint's network is made again by its class, and not from its graph.
bool is_ready_made(const nn::Architecture& architecture);

/// Throws FileError if the graph is damaged, or with the reason why there is none.
SavedNetwork saved_network(const Checkpoint& checkpoint);

}  // namespace lacuna::detail

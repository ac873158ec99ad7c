#pragma once

#include <lacuna/io/checkpoint_file.hpp>

namespace lacuna::detail {

/// read_checkpoint() without the tensors, which may be far too large for one process.
Checkpoint read_network(const std::string& path);

/// Whether it is an HDF5 file that calls itself a checkpoint.
bool is_checkpoint(const std::string& path);

}  // namespace lacuna::detail

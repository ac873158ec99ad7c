#pragma once

#include <lacuna/nn/state.hpp>

#include <map>
#include <string>

/// Needs LACUNA_ENABLE_HDF5. docs/checkpoints.md describes the file.
namespace lacuna {

/// The contents of a checkpoint file, in host memory. Any part may be empty. Names are not empty or
/// ".", and have no '/'.
struct Checkpoint {
  nn::Architecture architecture;
  nn::State model;
  nn::State optimizer;
  std::map<std::string, nn::State> tensors;  ///< see tensor_state()
  nn::State extras;                          ///< the caller's own arrays
  std::string source;                        ///< the path that it was read from, for messages
};

/// The file appears only once it is whole and on disk. After a failure, which throws FileError, or
/// a kill, any earlier file of that name is as it was.
void write_checkpoint(const std::string& path, const Checkpoint& checkpoint);

/// Reads all of it and verifies every checksum. Throws FileError, naming the entry where there is
/// one, for a file that is damaged, of a newer format, or no checkpoint.
Checkpoint read_checkpoint(const std::string& path);

}  // namespace lacuna

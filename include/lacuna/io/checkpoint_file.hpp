#pragma once

#include <lacuna/distributed/communicator.hpp>
#include <lacuna/nn/state.hpp>

#include <functional>
#include <map>
#include <memory>
#include <string>

/// Needs LACUNA_ENABLE_HDF5. docs/checkpoints.md describes the file.
namespace lacuna {

namespace detail {

struct SharedCells;

/// An array that is read a few rows at a time.
struct RowSource {
  nn::ElementType type = nn::ElementType::float64;
  nn::Shape shape;
  std::function<void(std::int64_t first, std::int64_t count, void* to)> read;
};

}  // namespace detail

/// A tensor that goes into a file straight from its own memory. field_of() makes one.
struct Field {
  nn::State grid;
  const void* set = nullptr;  ///< the same for fields on one set
  detail::RowSource coordinates;
  detail::RowSource features;
};

/// The contents of a checkpoint file, in host memory. Any part may be empty. Names are not empty or
/// ".", and have no '/'.
struct Checkpoint {
  nn::Architecture architecture;
  nn::State model;
  nn::State optimizer;
  std::map<std::string, nn::State> tensors;  ///< see tensor_state()
  nn::State extras;                          ///< the caller's own arrays
  std::string source;                        ///< the path that it was read from, for messages
  Communicator communicator = {};  ///< the ranks that read it, and have a share each of its tensors
  nn::State settings = {};         ///< of the model; see nn::ModuleTree::settings()
  nn::SavedGraph graph = {};       ///< of the model; see make_checkpoint()
  /// Large tensors to write; see field_of(). Reading puts them among `tensors`.
  std::map<std::string, Field> fields = {};
  /// Arrays of each rank's own, which may differ in their first extent. A rank reads back what it
  /// wrote. On another number of ranks, the writers are dealt out in order, and each rank gets the
  /// rows of its writers, one after another.
  nn::State rank_extras = {};
  std::shared_ptr<detail::SharedCells> shared_cells = {};  ///< for restore_tensor()
};

/// The file appears only once it is whole and on disk. After a failure, which throws FileError, or
/// a kill, any earlier file of that name is as it was.
///
/// Several ranks write one file, to rank 0's path, in a directory that all share. It has every
/// rank's rows of the tensors that were distributed and of `rank_extras`, and rank 0's copy of
/// all else. It throws InvalidArgument if the ranks differ in another tensor, or in gradients that
/// wait for a step.
void write_checkpoint(const std::string& path, const Checkpoint& checkpoint,
                      const Communicator& ranks = {});

/// Reads all of it and verifies every checksum. Throws FileError, naming the entry where there is
/// one, for a file that is damaged, of a newer format, or no checkpoint.
///
/// Several ranks each read an even share of the rows of every tensor on a grid or a distributed
/// list, however many wrote the file, and all of the rest.
Checkpoint read_checkpoint(const std::string& path, const Communicator& ranks = {});

}  // namespace lacuna

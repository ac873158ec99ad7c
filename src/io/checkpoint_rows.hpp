#pragma once

#include <lacuna/io/checkpoint_file.hpp>

#include "io/hdf5_file.hpp"

#include <deque>

namespace lacuna::detail {

/// Where the rows of a checkpoint go in its file. It refers to the checkpoint.
struct RowLayout {
  /// Collective. Throws InvalidArgument for rows that would be lost.
  RowLayout(const char* operation, const Checkpoint& checkpoint, const Communicator& ranks);

  struct Tensor {
    const nn::State* entries;
    bool has_rows;         ///< among those; or else they are in `shared`
    std::string cells_of;  ///< an earlier tensor with the same cells, if there is one
  };
  std::map<std::string, Tensor> tensors;
  std::vector<hdf5::SharedArray> shared;
  /// Release 0.1.0 could not read all of it.
  bool is_new_format = false;

 private:
  void add_tensor(const char* operation, const Communicator& ranks, const std::string& name,
                  const nn::State& state);
  void add_field(const char* operation, const Communicator& ranks, const std::string& name,
                 const Field& field);
  /// An earlier tensor that has the same set on all ranks, or "".
  std::string twin_of(const char* operation, const Communicator& ranks, const std::string& name,
                      const nn::State& state);
  void add_shared(const char* operation, const Communicator& ranks, const std::string& name,
                  hdf5::SharedArray cells, hdf5::SharedArray features);

  std::map<std::uint64_t, std::string> tensor_of_digest_;
  std::map<const void*, std::string> field_of_set_;
  std::map<std::string, std::size_t> place_of_cells_;  ///< in `shared`
  std::deque<nn::State> copies_;
};

std::int64_t digest_of_values(const nn::State& state);

}  // namespace lacuna::detail

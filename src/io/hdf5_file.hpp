#pragma once

#include <lacuna/io/checkpoint_file.hpp>

#include "io/hdf5.hpp"

#include <functional>

/// Writing a whole HDF5 file, from one rank or many, so that it appears only once it is right.
namespace lacuna::detail::hdf5 {

/// A dataset that consists of the rows of all ranks, one after another.
struct SharedArray {
  SharedArray(std::string own_path, RowSource source)
      : path(std::move(own_path)), rows(std::move(source)) {}
  /// It refers to the array.
  SharedArray(std::string own_path, const nn::Array& array);

  std::string path;                      ///< in a group that the file's skeleton has
  RowSource rows;                        ///< this rank's
  bool stores_bytes = false;             ///< integers as uint8, which an Array cannot hold
  std::vector<std::string> other_paths;  ///< further names for it
};

/// More than an array needs in a file besides its values.
constexpr std::int64_t metadata_bytes = 8192;

/// Collective. Rank 0 has `write_skeleton(file)` build all else in memory, which takes at most
/// `skeleton_bytes`. Throws FileError.
void write_file(const char* operation, const std::string& path, const Communicator& ranks,
                const std::function<void(hid_t)>& write_skeleton,
                const std::vector<SharedArray>& shared,
                std::int64_t skeleton_bytes = 8 * metadata_bytes);

/// Collective. Each rank gives the rows that it read, which together are all of them. Throws
/// Failure if the dataset has the attribute that write_file() gives shared arrays, and they do not
/// match it.
void check_rows(const Communicator& ranks, hid_t dataset, const nn::Array& rows,
                std::int64_t first_row);

}  // namespace lacuna::detail::hdf5

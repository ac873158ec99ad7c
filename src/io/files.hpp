#pragma once

#include <cstdint>
#include <fstream>
#include <initializer_list>
#include <string>
#include <string_view>

/// What all readers and writers share. Failures throw FileError, naming the file.
namespace lacuna::detail {

struct InputFile {
  std::ifstream stream;
  std::uint64_t size = 0;
};

/// Opens a regular, non-empty file that is not a Git LFS pointer.
InputFile open_input(const char* operation, const std::string& path);

/// For failing before long work: throws unless write_atomically() could start.
void check_writable(const char* operation, const std::string& path);

/// Writes the pieces to a temporary file beside `path`, syncs it, and renames it into place. A kill
/// can leave that temporary file behind, but never a partial `path`.
void write_atomically(const char* operation, const std::string& path,
                      std::initializer_list<std::string_view> pieces);

}  // namespace lacuna::detail

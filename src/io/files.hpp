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

/// Of the bytes of a file that open_input() takes.
std::int64_t digest_of_file(const char* operation, const std::string& path);

/// Where `path` leads if it is a symbolic link, whether or not a file is there yet.
std::string behind_links(const std::string& path);

/// For failing before long work: throws unless write_atomically() could start.
void check_writable(const char* operation, const std::string& path);

/// A new file beside `path`, which takes its place only at commit(), and is otherwise removed. It
/// takes over the earlier file's mode and owners, and leaves links to it as links. A read-only file
/// is refused.
class PendingFile {
 public:
  PendingFile(const char* operation, const std::string& path);
  ~PendingFile();
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;

  [[nodiscard]] const std::string& temporary_path() const { return temporary_; }
  void append(std::string_view bytes);
  /// Throws unless the file could grow by this much, where the file system can tell.
  void check_room(std::int64_t bytes);
  void sync();
  /// Syncs and renames.
  void commit();

 private:
  void check(int error) const;

  const char* operation_;
  std::string path_;
  std::string place_;
  std::string temporary_;
  int descriptor_ = -1;
};

/// Writes the pieces through a PendingFile. A kill can leave the temporary file behind, but never a
/// partial `path`.
void write_atomically(const char* operation, const std::string& path,
                      std::initializer_list<std::string_view> pieces);

}  // namespace lacuna::detail

#include "io/files.hpp"

#include "core/fail.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <filesystem>
#include <system_error>
#include <tuple>
#include <utility>

namespace lacuna::detail {
namespace {

std::string explain(int error) { return std::generic_category().message(error); }

/// A renaming would replace a symbolic link, and leave the file that it points to stale.
std::string behind_links(const std::string& path) {
  std::error_code error;
  const auto target =
      std::filesystem::is_symlink(path, error) ? std::filesystem::canonical(path, error) : "";
  return target.empty() ? path : target.string();
}

/// The name and descriptor of a new file.
std::pair<std::string, int> create_beside(const char* operation, const std::string& path) {
  std::error_code missing;
  const auto status = std::filesystem::status(path, missing);
  if (path.empty() || (!missing && !std::filesystem::is_regular_file(status))) {
    fail<FileError>(operation, "cannot write '", path, "': it is not the name of a regular file");
  }
  static std::atomic<unsigned> serial{0};
  const std::string temporary =
      path + ".partial-" + std::to_string(::getpid()) + "-" + std::to_string(serial++);
  const int descriptor = ::open(temporary.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  if (descriptor < 0) fail<FileError>(operation, "cannot write ", path, ": ", explain(errno));
  return {temporary, descriptor};
}

/// Makes a renaming outlast a power cut, where the file system allows.
void sync_directory_of(const std::string& path) {
  const auto directory = std::filesystem::path(path).parent_path() / ".";
  const int descriptor = ::open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  ::fsync(descriptor);
  ::close(descriptor);
}

}  // namespace

InputFile open_input(const char* operation, const std::string& path) {
  std::error_code error;
  const auto status = std::filesystem::status(path, error);
  if (error) fail<FileError>(operation, "cannot open ", path, ": ", error.message());
  if (!std::filesystem::is_regular_file(status)) {
    fail<FileError>(operation, path, " is not a regular file");
  }
  InputFile file{std::ifstream(path, std::ios::binary), 0};
  if (!file.stream) fail<FileError>(operation, "cannot open ", path, ": ", explain(errno));
  file.size = std::filesystem::file_size(path, error);
  if (error || file.size == 0) fail<FileError>(operation, path, " is empty");

  const std::string pointer = "version https://git-lfs";
  std::string start(pointer.size(), '\0');
  file.stream.read(start.data(), static_cast<std::streamsize>(start.size()));
  if (start == pointer) {
    fail<FileError>(operation, path, " is a Git LFS pointer; fetch the file with `git lfs pull`");
  }
  file.stream.clear();
  file.stream.seekg(0);
  return file;
}

PendingFile::PendingFile(const char* operation, const std::string& path)
    : operation_(operation), path_(path), place_(behind_links(path)) {
  std::tie(temporary_, descriptor_) = create_beside(operation, place_);
}

PendingFile::~PendingFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void PendingFile::check(int error) const {
  if (error != 0) fail<FileError>(operation_, "cannot write ", path_, ": ", explain(error));
}

void PendingFile::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) check(errno);
    if (written > 0) bytes.remove_prefix(written);
  }
}

void PendingFile::check_room([[maybe_unused]] std::int64_t bytes) {
#if defined(__linux__)
  // posix_fallocate() would write every block where the file system has no such call.
  const off_t size = ::lseek(descriptor_, 0, SEEK_END);
  const int error = ::fallocate(descriptor_, 0, size, bytes) == 0 ? 0 : errno;
  if (error == ENOSPC || error == EDQUOT || error == EFBIG) check(error);
  check(::ftruncate(descriptor_, size) == 0 ? 0 : errno);
#endif
}

void PendingFile::sync() { check(::fsync(descriptor_) == 0 ? 0 : errno); }

void PendingFile::commit() {
  sync();
  check(::close(std::exchange(descriptor_, -1)) == 0 ? 0 : errno);
  check(::rename(temporary_.c_str(), place_.c_str()) == 0 ? 0 : errno);
  temporary_.clear();
  sync_directory_of(place_);
}

void check_writable(const char* operation, const std::string& path) {
  const PendingFile probe(operation, path);
}

void write_atomically(const char* operation, const std::string& path,
                      std::initializer_list<std::string_view> pieces) {
  PendingFile file(operation, path);
  for (const std::string_view piece : pieces) file.append(piece);
  file.commit();
}

}  // namespace lacuna::detail

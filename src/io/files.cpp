#include "io/files.hpp"

#include "core/fail.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <filesystem>
#include <system_error>

namespace lacuna::detail {
namespace {

std::string explain(int error) { return std::generic_category().message(error); }

/// Returns 0 or an errno.
int write_and_sync(int descriptor, std::initializer_list<std::string_view> pieces) {
  for (std::string_view piece : pieces) {
    while (!piece.empty()) {
      const ssize_t written = ::write(descriptor, piece.data(), piece.size());
      if (written < 0 && errno != EINTR) return errno;
      if (written > 0) piece.remove_prefix(written);
    }
  }
  return ::fsync(descriptor) == 0 ? 0 : errno;
}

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

void check_writable(const char* operation, const std::string& path) {
  const auto [temporary, descriptor] = create_beside(operation, behind_links(path));
  ::close(descriptor);
  ::unlink(temporary.c_str());
}

void write_atomically(const char* operation, const std::string& path,
                      std::initializer_list<std::string_view> pieces) {
  const std::string place = behind_links(path);
  const auto [temporary, descriptor] = create_beside(operation, place);
  int error = write_and_sync(descriptor, pieces);
  if (::close(descriptor) != 0 && error == 0) error = errno;
  if (error == 0 && ::rename(temporary.c_str(), place.c_str()) != 0) error = errno;
  if (error != 0) {
    ::unlink(temporary.c_str());
    fail<FileError>(operation, "cannot write ", path, ": ", explain(error));
  }
  sync_directory_of(place);
}

}  // namespace lacuna::detail

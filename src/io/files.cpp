#include "io/files.hpp"

#include "core/fail.hpp"
#include "io/digest.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#if defined(__linux__)
#include <sys/xattr.h>
#endif

#include <atomic>
#include <cerrno>
#include <filesystem>
#include <optional>
#include <system_error>
#include <tuple>
#include <utility>

namespace lacuna::detail {
namespace {

std::string explain(int error) { return std::generic_category().message(error); }

/// The file that a save would replace, if there is one. A renaming asks only the directory, so this
/// asks the file, and heeds a read-only mode even for root.
std::optional<struct stat> replaced_file(const char* operation, const std::string& path) {
  struct stat old = {};
  const int error = ::stat(path.c_str(), &old) == 0 ? 0 : errno;
  if (path.empty() || (error == 0 && !S_ISREG(old.st_mode))) {
    fail<FileError>(operation, "cannot write '", path, "': it is not the name of a regular file");
  }
  if (error == ENOENT) return {};
  if (error != 0) fail<FileError>(operation, "cannot write ", path, ": ", explain(error));
  if ((old.st_mode & 0222) == 0 ||
      (::faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) != 0 && errno == EACCES)) {
    fail<FileError>(operation, "cannot write ", path,
                    ": it is read-only; choose another name, or make it writable");
  }
  return old;
}

/// The name and descriptor of a new file. Processes on two nodes can have the same id.
std::pair<std::string, int> create_beside(const std::string& path, mode_t mode) {
  static std::atomic<unsigned> serial{0};
  while (true) {
    std::string name =
        path + ".partial-" + std::to_string(::getpid()) + "-" + std::to_string(serial++);
    const int descriptor = ::open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (descriptor >= 0 || errno != EEXIST) return {std::move(name), descriptor};
  }
}

/// Lets nobody into the new file who was kept out of the old one.
void copy_access([[maybe_unused]] const std::string& path, const struct stat& old, int descriptor) {
  bool keeps_group = ::fchown(descriptor, old.st_uid, old.st_gid) == 0 ||
                     ::fchown(descriptor, static_cast<uid_t>(-1), old.st_gid) == 0;
#if defined(__linux__)
  // With an access control list, the group's bits are only a mask over its entries.
  constexpr const char* name = "system.posix_acl_access";
  std::string list(1 << 16, '\0');
  const ssize_t size = ::getxattr(path.c_str(), name, list.data(), list.size());
  if (size <= 0) ::fremovexattr(descriptor, name);
  if (size > 0 && ::fsetxattr(descriptor, name, list.data(), size, 0) != 0) keeps_group = false;
#endif
  const mode_t mode = old.st_mode & 0777;
  // This fails only where the file system has no modes. Another group gets what anyone had.
  ::fchmod(descriptor, keeps_group ? mode : (mode & 0707) | (mode & 07) << 3);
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

std::int64_t digest_of_file(const char* operation, const std::string& path) {
  InputFile file = open_input(operation, path);
  Digest digest;
  std::string block(1 << 16, '\0');
  while (file.stream) {
    file.stream.read(block.data(), static_cast<std::streamsize>(block.size()));
    digest.add(block.data(), file.stream.gcount());
  }
  if (file.stream.bad()) fail<FileError>(operation, "cannot read ", path);
  return digest.value();
}

std::string behind_links(const std::string& path) {
  constexpr int most_links = 40;
  std::filesystem::path place = path;
  for (int link = 0; link < most_links; ++link) {
    std::error_code no_link;
    const auto target = std::filesystem::read_symlink(place, no_link);
    if (no_link) break;
    place = place.parent_path() / target;
  }
  return place;
}

PendingFile::PendingFile(const char* operation, const std::string& path)
    : operation_(operation), path_(path), place_(behind_links(path)) {
  const auto old = replaced_file(operation, path);
  std::tie(temporary_, descriptor_) = create_beside(place_, old ? 0600 : 0666);
  check(descriptor_ >= 0 ? 0 : errno);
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
  if (const auto old = replaced_file(operation_, path_)) copy_access(place_, *old, descriptor_);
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

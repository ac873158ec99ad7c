#include "cli/output.hpp"

#include "core/fail.hpp"
#include "io/files.hpp"
#include "io/strings.hpp"
#include "io/tensor_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#if defined(__linux__)
#include <sys/xattr.h>
#endif

#include <cerrno>
#include <filesystem>

namespace lacuna::cli {
namespace {

namespace fs = std::filesystem;
using detail::fail;

// Predicted labels look just like true ones, so a result carries the digest of its bytes in an
// extended attribute. Where the file system has none, no file counts as a result.
#if defined(__linux__)
constexpr const char* mark_name = "user.lacuna.result";

void mark_as_result(const char* command, const std::string& path) {
  const std::string digest = std::to_string(detail::digest_of_file(command, path));
  ::setxattr(path.c_str(), mark_name, digest.data(), digest.size(), 0);
}

bool is_result(const char* command, const std::string& path) {
  char mark[32] = {};
  return ::getxattr(path.c_str(), mark_name, mark, sizeof mark - 1) > 0 &&
         mark == std::to_string(detail::digest_of_file(command, path));
}
#else
void mark_as_result(const char* /*command*/, const std::string& /*path*/) {}
bool is_result(const char* /*command*/, const std::string& /*path*/) { return false; }
#endif

}  // namespace

/// On a hidden file beside the output, since each save replaces the output itself. The system
/// unlocks it when a run is killed. Where it has no locks, check_unchanged() stops the later run.
class Output::Lock {
 public:
  Lock(const char* command, const std::string& output) {
    const fs::path place = detail::behind_links(output);
    path_ = place.parent_path() / ("." + place.filename().string() + ".lacuna-lock");
    while ((descriptor_ = ::open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)) >= 0) {
      if (::flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        ::close(descriptor_);
        fail<FileError>(command, "another run is writing ", output,
                        "; wait for it, or choose another name");
      }
      // The last holder may have removed the file that this one opened.
      struct stat held = {};
      if (::fstat(descriptor_, &held) != 0 || held.st_nlink > 0) return;
      ::close(descriptor_);
    }
  }
  ~Lock() {
    if (descriptor_ < 0) return;
    ::unlink(path_.c_str());
    ::close(descriptor_);
  }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;

 private:
  std::string path_;
  int descriptor_ = -1;
};

Output::Output(const char* command, const std::string& path, const std::vector<std::string>& inputs,
               Kind kind, bool may_replace, const Communicator& ranks)
    : command_(command),
      path_(path),
      name_(detail::printable(path)),
      kind_(kind),
      is_writer_(ranks.rank() == 0) {
  if (!is_writer_) return;
  for (const std::string& input : inputs) {
    std::error_code missing;
    if (fs::equivalent(path, input, missing)) {
      fail<FileError>(command, "saving ", path, " would overwrite the input ", input,
                      kind == Kind::tensor ? "; rename it, or run in another directory"
                                           : "; choose another --out");
    }
  }
  detail::check_writable(command, path);
  const Lock lock(command, path);
  seen_ = version();
  if (!may_replace) check_replaceable();
}

Output::~Output() = default;

Output::Version Output::version() const {
  struct stat file = {};
  if (::stat(path_.c_str(), &file) != 0 || file.st_size == 0) return {};
  return {{static_cast<std::int64_t>(file.st_ino), file.st_size,
           fs::last_write_time(path_).time_since_epoch().count()}};
}

void Output::check_replaceable() const {
  if (!seen_) return;
  if (kind_ == Kind::checkpoint) {
    fail<FileError>(command_, path_, " exists; pass --resume to go on from it, --overwrite to ",
                    "replace it, or another --out");
  }
  if (kind_ == Kind::result && !is_result(command_, path_)) {
    fail<FileError>(command_, path_, " exists, and is not known as an earlier result; pass ",
                    "--overwrite to replace it, or another --out");
  }
  if (kind_ == Kind::tensor && !detail::is_tensor_file(path_)) {
    fail<FileError>(command_, path_,
                    " exists, and is no tensor file; rename it, or run in another directory");
  }
}

void Output::check_unchanged() const {
  if (const Version now = version(); now && now != seen_) {
    fail<FileError>(command_, "something else wrote ", path_,
                    " during this run, and it is left as it is; give each run its own output");
  }
}

void Output::hold() {
  if (!is_writer_) return;
  held_ = std::make_unique<Lock>(command_, path_);
  check_unchanged();
}

void Output::save(const std::function<void()>& write) {
  if (!is_writer_) return write();
  const auto lock = held_ ? nullptr : std::make_unique<Lock>(command_, path_);
  check_unchanged();
  write();
  if (kind_ == Kind::result) mark_as_result(command_, path_);
  seen_ = version();
}

}  // namespace lacuna::cli

#include "segment/spill.hpp"

#include "core/fail.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <system_error>

namespace lacuna::segment {
namespace {

std::string usual_directory() {
  const char* const chosen = std::getenv("TMPDIR");
  if (chosen != nullptr && *chosen != '\0') return chosen;
  return ::access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
}

/// Calls `move(done)`, as pread or pwrite, until all bytes are done. Returns errno, or 0.
template <class Move>
int move_all(std::uint64_t bytes, const Move& move) {
  for (std::uint64_t done = 0; done < bytes;) {
    const ssize_t moved = move(done);
    if (moved == 0) return EIO;
    if (moved < 0 && errno != EINTR) return errno;
    if (moved > 0) done += moved;
  }
  return 0;
}

}  // namespace

Spill::Spill(std::string directory, std::uint64_t memory_bytes)
    : is_chosen_(!directory.empty()),
      directory_(directory.empty() ? usual_directory() : std::move(directory)),
      memory_bytes_(memory_bytes),
      memory_(new char[memory_bytes]) {}

Spill::~Spill() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

void Spill::refuse(int error) const {
  detail::fail<FileError>(
      "segment", "cannot use a temporary file in ", directory_, ": ",
      std::generic_category().message(error),
      is_chosen_ ? ". Choose another scratch folder" : ". Set TMPDIR to a folder with more room");
}

void Spill::open_file() {
#if defined(O_TMPFILE)
  descriptor_ = ::open(directory_.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
  if (descriptor_ >= 0) return;
#endif
  std::string name = directory_ + "/lacuna-XXXXXX";
  descriptor_ = ::mkstemp(name.data());
  if (descriptor_ < 0) refuse(errno);
  ::unlink(name.c_str());
}

Spill::Extent Spill::reserve(std::uint64_t bytes) {
  const std::lock_guard<std::mutex> lock(mutex_);
  if (descriptor_ < 0 && end_ + bytes > memory_bytes_) {
    open_file();
    end_ = memory_bytes_;
  }
  end_ += bytes;
  return {end_ - bytes, bytes};
}

void Spill::write(Extent extent, const void* data) {
  const auto* const bytes = static_cast<const char*>(data);
  if (extent.offset < memory_bytes_) {
    std::copy_n(bytes, extent.bytes, &memory_[extent.offset]);
    return;
  }
  const int error = move_all(extent.bytes, [&](std::uint64_t done) {
    return ::pwrite(descriptor_, bytes + done, extent.bytes - done,
                    static_cast<off_t>(extent.offset - memory_bytes_ + done));
  });
  if (error != 0) refuse(error);
}

void Spill::read(Extent extent, void* data) const {
  auto* const bytes = static_cast<char*>(data);
  if (extent.offset < memory_bytes_) {
    std::copy_n(&memory_[extent.offset], extent.bytes, bytes);
    return;
  }
  const int error = move_all(extent.bytes, [&](std::uint64_t done) {
    return ::pread(descriptor_, bytes + done, extent.bytes - done,
                   static_cast<off_t>(extent.offset - memory_bytes_ + done));
  });
  if (error != 0) refuse(error);
}

}  // namespace lacuna::segment

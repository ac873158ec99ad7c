#include "segment/scratch_file.hpp"

#include "core/fail.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

namespace lacuna::segment {

ScratchFile::ScratchFile(std::string folder) : folder_(std::move(folder)) {
  if (folder_.empty()) {
    const char* const usual = std::getenv("TMPDIR");
    folder_ = usual != nullptr && *usual != 0 ? usual : "/tmp";
  }
  std::string path = folder_ + "/.lacuna-scratch-XXXXXX";
  descriptor_ = ::mkostemp(path.data(), O_CLOEXEC);
  if (descriptor_ < 0) refuse("make");
  ::unlink(path.c_str());
}

ScratchFile::~ScratchFile() { ::close(descriptor_); }

void ScratchFile::refuse(const char* action) const {
  const std::string cause = std::generic_category().message(errno);
  detail::fail<FileError>("train", "cannot ", action, " a scratch file in ", folder_, ": ", cause,
                          "; --scratch names another folder");
}

std::uint64_t ScratchFile::append(const void* data, std::size_t bytes) {
  for (std::size_t done = 0; done < bytes;) {
    const ssize_t count = ::pwrite(descriptor_, static_cast<const char*>(data) + done, bytes - done,
                                   static_cast<off_t>(size_ + done));
    if (count < 0 && errno != EINTR) refuse("write");
    if (count > 0) done += count;
  }
  size_ += bytes;
  return size_ - bytes;
}

void ScratchFile::read(std::uint64_t offset, void* to, std::size_t bytes) const {
  for (std::size_t done = 0; done < bytes;) {
    const ssize_t count = ::pread(descriptor_, static_cast<char*>(to) + done, bytes - done,
                                  static_cast<off_t>(offset + done));
    if (count == 0) errno = EIO;
    if (count <= 0 && errno != EINTR) refuse("read");
    if (count > 0) done += count;
  }
}

}  // namespace lacuna::segment

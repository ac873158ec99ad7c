#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace lacuna::segment {

/// Room on disk for more than fits in memory. The file has no name, so even a kill leaves nothing
/// behind. Failures throw FileError.
class ScratchFile {
 public:
  /// An empty `folder` is the one for temporary files.
  explicit ScratchFile(std::string folder);
  ~ScratchFile();
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;

  /// Returns the offset of the first byte.
  template <class Value>
  std::uint64_t append(const std::vector<Value>& values) {
    return append(values.data(), values.size() * sizeof(Value));
  }
  std::uint64_t append(const void* data, std::size_t bytes);
  /// Several threads may read at once.
  void read(std::uint64_t offset, void* to, std::size_t bytes) const;

 private:
  [[noreturn]] void refuse(const char* action) const;

  std::string folder_;
  int descriptor_ = -1;
  std::uint64_t size_ = 0;
};

}  // namespace lacuna::segment

#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

namespace lacuna::segment {

/// Room for arrays that need not fit in memory. The first megabytes are in memory, and the rest in
/// a file without a name, which the system removes however the process ends. Any thread may use it.
/// Failures throw FileError.
class Spill {
 public:
  /// Where an array lies.
  struct Extent {
    std::uint64_t offset = 0;
    std::uint64_t bytes = 0;
  };

  /// Without a directory it takes TMPDIR, or else /var/tmp, since /tmp is often in memory.
  explicit Spill(std::string directory, std::uint64_t memory_bytes = 1 << 24);
  ~Spill();
  Spill(const Spill&) = delete;
  Spill& operator=(const Spill&) = delete;

  template <class Value>
  Extent add(const std::vector<Value>& values) {
    const Extent extent = reserve(values.size() * sizeof(Value));
    write(extent, values.data());
    return extent;
  }
  template <class Value>
  [[nodiscard]] std::vector<Value> read(Extent extent) const {
    std::vector<Value> values(extent.bytes / sizeof(Value));
    read(extent, values.data());
    return values;
  }

  Extent reserve(std::uint64_t bytes);
  /// These take what reserve() gave, or a part of it.
  void write(Extent extent, const void* data);
  void read(Extent extent, void* data) const;

 private:
  void open_file();
  [[noreturn]] void refuse(int error) const;

  bool is_chosen_;
  std::string directory_;
  /// Offsets below this are in memory, whose pages are taken only as they are used.
  std::uint64_t memory_bytes_;
  std::unique_ptr<char[]> memory_;
  std::mutex mutex_;
  std::uint64_t end_ = 0;
  int descriptor_ = -1;
};

}  // namespace lacuna::segment

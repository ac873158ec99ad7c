#pragma once

#include <atomic>
#include <cstdint>
#include <map>

namespace lacuna::detail {

/// Notices the library's writes to a range of memory. Two ranges that are watched at once either
/// start at one address or are separate.
class WriteWatch {
 public:
  WriteWatch(const void* data, std::size_t bytes);
  ~WriteWatch();
  WriteWatch(const WriteWatch&) = delete;
  WriteWatch& operator=(const WriteWatch&) = delete;

  [[nodiscard]] bool saw_write() const { return saw_write_; }

 private:
  friend void note_write(const void* data, std::size_t bytes);

  std::uintptr_t end_;
  std::atomic<bool> saw_write_{false};
  std::multimap<std::uintptr_t, WriteWatch*>::iterator entry_;
};

/// For every operation that writes to memory which its caller gave it.
void note_write(const void* data, std::size_t bytes);

template <class View>
void note_write(const View& view) {
  note_write(view.data(), view.span() * sizeof(typename View::value_type));
}

}  // namespace lacuna::detail

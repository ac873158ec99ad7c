#include "core/write_watch.hpp"

#include <iterator>
#include <mutex>

namespace lacuna::detail {
namespace {

struct Watches {
  std::mutex mutex;
  std::multimap<std::uintptr_t, WriteWatch*> by_start;
};

// Never destroyed: a program may free Variables after static objects have gone.
Watches& watches() {
  static auto* const instance = new Watches;
  return *instance;
}

}  // namespace

WriteWatch::WriteWatch(const void* data, std::size_t bytes)
    : end_(reinterpret_cast<std::uintptr_t>(data) + bytes) {
  const std::lock_guard<std::mutex> lock(watches().mutex);
  entry_ = watches().by_start.emplace(end_ - bytes, this);
}

WriteWatch::~WriteWatch() {
  const std::lock_guard<std::mutex> lock(watches().mutex);
  watches().by_start.erase(entry_);
}

void note_write(const void* data, std::size_t bytes) {
  if (bytes == 0) return;
  const auto start = reinterpret_cast<std::uintptr_t>(data);
  const std::lock_guard<std::mutex> lock(watches().mutex);
  const auto& all = watches().by_start;
  auto entry = all.upper_bound(start);
  if (entry != all.begin()) entry = all.lower_bound(std::prev(entry)->first);
  for (; entry != all.end() && entry->first < start + bytes; ++entry) {
    if (entry->second->end_ > start) entry->second->saw_write_ = true;
  }
}

}  // namespace lacuna::detail

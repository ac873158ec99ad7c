#pragma once

#include <cstdint>
#include <deque>
#include <future>

namespace lacuna::detail {

/// A new thread inherits its parent's cores, and OpenMP may have bound that parent to one. This
/// gives the calling thread all of OpenMP's places.
void unbind_thread();

/// Calls `take(i, make(i))` for each i from 0 to below `count`, in order. Up to `ahead` calls of
/// `make` run meanwhile on other threads. With none, all runs on this one.
template <class Make, class Take>
void for_each_in_order(std::size_t count, int ahead, const Make& make, const Take& take) {
  if (ahead == 0 || count == 1) {
    for (std::size_t i = 0; i < count; ++i) take(i, make(i));
    return;
  }
  // If anything throws, each of these waits for its thread.
  std::deque<std::future<decltype(make(0))>> running;
  std::size_t started = 0;
  const auto fill = [&] {
    for (; started < count && running.size() < static_cast<std::size_t>(ahead); ++started) {
      running.push_back(std::async(std::launch::async, [&make, i = started] {
        unbind_thread();
        return make(i);
      }));
    }
  };
  fill();
  for (std::size_t i = 0; i < count; ++i) {
    auto made = running.front().get();
    running.pop_front();
    fill();
    take(i, std::move(made));
  }
}

}  // namespace lacuna::detail

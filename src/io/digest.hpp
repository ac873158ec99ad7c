#pragma once

#include "core/draw.hpp"

#include <algorithm>
#include <cstring>
#include <vector>

namespace lacuna::detail {

/// Tells data apart that differ by accident, in their order too. It is the same in every build, so
/// it may be stored.
class Digest {
 public:
  Digest& add(const void* data, std::size_t bytes) {
    for (std::size_t at = 0; at < bytes; at += 8) {
      std::uint64_t word = 0;
      std::memcpy(&word, static_cast<const char*>(data) + at, std::min<std::size_t>(8, bytes - at));
      state_ = mix(state_ + word) + 1;
    }
    state_ = mix(state_ + bytes);
    return *this;
  }

  template <class Value>
  Digest& add(const std::vector<Value>& values) {
    return add(values.data(), values.size() * sizeof(Value));
  }

  [[nodiscard]] std::int64_t value() const { return static_cast<std::int64_t>(state_); }

 private:
  std::uint64_t state_ = 0;
};

}  // namespace lacuna::detail

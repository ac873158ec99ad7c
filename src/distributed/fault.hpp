#pragma once

#include <cstdint>
#include <exception>
#include <string>

namespace lacuna::detail {

/// An exception in a form that can be sent, and made without allocating.
struct Fault {
  enum class Kind { other, argument, file, memory, capacity };
  static constexpr int nobody = 0x7fffffff;

  int rank = nobody;
  Kind kind = Kind::other;
  std::int64_t needed = 0;
  char text[4096] = {};

  static Fault of(const std::exception_ptr& exception, int rank);
  /// Throws the same kind of Error, with the rank added to its message.
  [[noreturn]] void raise() const;
};

}  // namespace lacuna::detail

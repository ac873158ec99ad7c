#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace lacuna {

/// The root of everything that Lacuna throws. The message names the operation, what arrived and
/// what was expected. The library stays usable after any of these.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Arguments or data that the operation cannot accept.
class InvalidArgument : public Error {
 public:
  using Error::Error;
};

/// A file that cannot be read, understood or written.
class FileError : public Error {
 public:
  using Error::Error;
};

/// An allocation failed, or would pass the limit given to set_memory_limit().
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

/// A coordinate set needed more rows than its capacity. Retry with at least needed().
class CapacityExceeded : public Error {
 public:
  CapacityExceeded(const std::string& message, std::int64_t needed)
      : Error(message), needed_(needed) {}
  [[nodiscard]] std::int64_t needed() const { return needed_; }

 private:
  std::int64_t needed_;
};

}  // namespace lacuna

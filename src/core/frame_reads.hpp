#pragma once

#include <string>

namespace lacuna::detail {

/// While one of these lives, it learns whether its thread's own code reads a number that changes
/// from frame to frame. No trace can follow what such a number goes on to decide.
class FrameReads {
 public:
  FrameReads();
  ~FrameReads();
  FrameReads(const FrameReads&) = delete;
  FrameReads& operator=(const FrameReads&) = delete;

  /// The first call and its layer, or "".
  [[nodiscard]] const std::string& first() const { return first_; }

  /// For the functions that give such numbers. Calls from within the library's own do not count.
  static void note(const char* function);

 private:
  FrameReads* outer_;
  std::string first_;
};

}  // namespace lacuna::detail

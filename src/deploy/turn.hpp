#pragma once

#include <mutex>

namespace lacuna::detail {

/// One thread at a time has the turn. Engines take it to allocate or free, which fences the device
/// and would break another's capture of a graph, and on a CPU also to run.
class Turn {
 public:
  Turn();
  ~Turn();
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

 private:
  std::lock_guard<std::recursive_mutex> lock_;
  bool is_guest_ = false;
};

}  // namespace lacuna::detail

#pragma once

#include <lacuna/distributed/communicator.hpp>

#include <atomic>
#include <memory>

namespace lacuna::detail {

/// Goes with anything that the ranks make together and then cache. An error may stop some of them
/// before they have it. So it voids all stamps since the last agreement, on all ranks.
class Stamp {
 public:
  /// It always holds.
  Stamp() = default;
  /// Within a collective call.
  explicit Stamp(const Communicator& ranks);

  [[nodiscard]] bool holds() const { return !is_void_ || !*is_void_; }

 private:
  std::shared_ptr<const std::atomic<bool>> is_void_;
};

}  // namespace lacuna::detail

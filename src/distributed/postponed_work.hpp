#pragma once

#include <lacuna/distributed/communicator.hpp>

#include <functional>

namespace lacuna::detail {

/// While one of these lives, its thread may keep some work for the time in which a sum over the
/// ranks travels. A rank that is ahead then has something to do besides waiting for the slowest.
///
/// The work may send messages, since all ranks run it at the same place in their programs. What is
/// left when an exception destroys this object is dropped.
class PostponedWork {
 public:
  /// Waits for the messages that some work has started. It may be empty, and so may the work.
  using Ending = std::function<void()>;
  using Work = std::function<Ending()>;

  PostponedWork();
  ~PostponedWork();
  PostponedWork(const PostponedWork&) = delete;
  PostponedWork& operator=(const PostponedWork&) = delete;

  static void run_now(const Work& work);
  /// Runs any earlier work first, so that the operands of only one stay in memory.
  static void add(const Communicator& ranks, Work work);
  /// Call this between the start of a sum over `ranks` and the wait for it.
  static void run_during_sum(const Communicator& ranks);
  /// Runs all that is left, with its endings.
  static void finish();

 private:
  void run_work();

  PostponedWork* outer_;
  Communicator ranks_;
  Work work_;
  Ending ending_;  ///< of the work before
};

}  // namespace lacuna::detail

#include "distributed/postponed_work.hpp"

#include <exception>
#include <utility>

namespace lacuna::detail {
namespace {

thread_local PostponedWork* innermost = nullptr;

void end(const PostponedWork::Ending& ending) {
  if (ending) ending();
}

}  // namespace

PostponedWork::PostponedWork() : outer_(std::exchange(innermost, this)) {}

PostponedWork::~PostponedWork() { innermost = outer_; }

void PostponedWork::run_now(const Work& work) {
  if (work) end(work());
}

void PostponedWork::add(const Communicator& ranks, Work work) {
  if (!work || innermost == nullptr || !ranks.is_distributed()) return run_now(work);
  innermost->run_work();
  innermost->ranks_ = ranks;
  innermost->work_ = std::move(work);
}

void PostponedWork::run_during_sum(const Communicator& ranks) {
  if (innermost != nullptr && innermost->ranks_ == ranks) innermost->run_work();
}

void PostponedWork::finish() {
  if (innermost == nullptr) return;
  innermost->run_work();
  end(std::exchange(innermost->ending_, nullptr));
}

void PostponedWork::run_work() {
  if (!work_) return;
  try {
    Ending next = std::exchange(work_, nullptr)();
    end(std::exchange(ending_, std::move(next)));
  } catch (...) {
    // The caller of a sum may catch this, but the work's results stay missing.
    work_ = [error = std::current_exception()]() -> Ending { std::rethrow_exception(error); };
    throw;
  }
}

}  // namespace lacuna::detail

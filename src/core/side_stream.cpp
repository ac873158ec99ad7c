#include "core/side_stream.hpp"

#include "core/cuda_event.hpp"
#include "core/pool.hpp"

#include <array>
#include <utility>

namespace lacuna::detail {
namespace {

thread_local SideStream* innermost = nullptr;
thread_local const SideStream::Instance* lent = nullptr;

}  // namespace

SideStream::Loan::Loan(const Instance& second) : outer_(std::exchange(lent, &second)) {}

SideStream::Loan::~Loan() { lent = outer_; }

SideStream::SideStream(const Instance& exec)
    : exec_(exec), outer_(std::exchange(innermost, this)) {}

SideStream::~SideStream() {
  join();
  innermost = outer_;
}

#if defined(KOKKOS_ENABLE_CUDA)
namespace {

constexpr const char* name = "backward";

/// All threads share it. The stream itself stays, since the pool's blocks name it.
const Kokkos::Cuda& second_instance() {
  static const auto* const instance = [] {
    const FenceLock may_allocate;
    cudaStream_t stream = nullptr;
    check_cuda(name, "make a stream", cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    const auto* const made = new Kokkos::Cuda(stream);
    Kokkos::push_finalize_hook([made] { delete made; });
    return made;
  }();
  return *instance;
}

/// A graph that is being captured, and an engine's private pool, must stay on their own streams.
bool may_fork(const Kokkos::Cuda& exec) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  return !has_pool_scope() && exec.cuda_device() == Kokkos::Cuda().cuda_device() &&
         cudaStreamIsCapturing(exec.cuda_stream(), &status) == cudaSuccess &&
         status == cudaStreamCaptureStatusNone;
}

}  // namespace

struct SideStream::State {
  struct Job {
    CudaEvent done;
    Owner operands = {};

    void end(const Instance& exec) noexcept {
      if (operands) done.hold_up(exec.cuda_stream());
      operands = nullptr;
    }
  };

  explicit State(int device) : forked(name, device), jobs{{{{name, device}}, {{name, device}}}} {}

  CudaEvent forked;
  /// Each keeps its operands in memory, so only the last few may be unfinished.
  std::array<Job, 2> jobs;
  std::size_t started = 0;
};

void SideStream::run(const Instance& exec, Owner operands,
                     const std::function<void(const Instance&)>& work) {
  if (innermost == nullptr || queue_key(exec) != queue_key(innermost->exec_)) return work(exec);
  check_cuda(name, "choose the device", use_device(exec.cuda_device()));
  if (lent == nullptr && !may_fork(exec)) return work(exec);
  const Instance& second = lent != nullptr ? *lent : second_instance();
  if (!innermost->state_) innermost->state_ = std::make_unique<State>(exec.cuda_device());
  State& state = *innermost->state_;
  State::Job& job = state.jobs[state.started++ % state.jobs.size()];
  state.forked.record(exec.cuda_stream());
  state.forked.hold_up(second.cuda_stream());
  job.end(exec);
  job.operands = std::move(operands);
  try {
    work(second);
  } catch (...) {
    job.done.record(second.cuda_stream());
    throw;
  }
  job.done.record(second.cuda_stream());
}

void SideStream::join() noexcept {
  if (!state_) return;
  for (State::Job& job : state_->jobs) job.end(exec_);
}
#else
struct SideStream::State {};

// NOLINTNEXTLINE(performance-unnecessary-value-param): CUDA's version keeps it
void SideStream::run(const Instance& exec, Owner /*operands*/,
                     const std::function<void(const Instance&)>& work) {
  work(exec);
}

void SideStream::join() noexcept { static_cast<void>(exec_); }
#endif

}  // namespace lacuna::detail

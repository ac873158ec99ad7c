#include "deploy/lanes.hpp"

#include "core/execution.hpp"
#include "core/fail.hpp"

#include <vector>

namespace lacuna::detail {

#if defined(KOKKOS_ENABLE_CUDA)
namespace {

void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  static_cast<void>(cudaGetLastError());
  fail<Error>("Engine", "cannot ", action, ": ", cudaGetErrorString(status));
}

bool fences_each_launch() {
#if defined(KOKKOS_ENABLE_DEBUG_BOUNDS_CHECK)
  return true;
#else
  return Kokkos::Tools::profileLibraryLoaded();
#endif
}

template <auto destroy>
struct Destroy {
  template <class Handle>
  void operator()(Handle* handle) const {
    static_cast<void>(destroy(handle));
  }
};
template <class Handle, auto destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<destroy>>;

}  // namespace

struct Lanes::State {
  int device = 0;
  std::vector<Owned<cudaStream_t, cudaStreamDestroy>> streams;
  std::vector<Instance> instances;
  std::vector<Owned<cudaEvent_t, cudaEventDestroy>> events;
  std::size_t events_in_use = 0;
  Owned<cudaGraphExec_t, cudaGraphExecDestroy> graph;

  Mark record(cudaStream_t stream) {
    if (events_in_use == events.size()) {
      cudaEvent_t event = nullptr;
      check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "make an event");
      events.emplace_back(event);
    }
    check(cudaEventRecord(events[events_in_use].get(), stream), "record an event");
    return static_cast<Mark>(events_in_use++);
  }

  void begin() {
    check(cudaSetDevice(device), "choose the device");
    events_in_use = 0;
  }
};

Lanes::Lanes(const Instance& exec, bool has_side_lanes) : state_(std::make_unique<State>()) {
  state_->device = exec.cuda_device();
  state_->begin();
  int lowest = 0;
  int highest = 0;
  check(cudaDeviceGetStreamPriorityRange(&lowest, &highest), "ask for stream priorities");
  for (int lane = 0; lane < (has_side_lanes ? count : 1); ++lane) {
    // Maps are long chains of small kernels, which must not queue behind a whole layer.
    cudaStream_t stream = nullptr;
    check(
        cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, lane == 0 ? lowest : highest),
        "make a stream");
    state_->streams.emplace_back(stream);
    state_->instances.emplace_back(stream);
  }
}

const Lanes::Instance& Lanes::operator[](int lane) const {
  return state_->instances[lane % state_->instances.size()];
}

Lanes::Mark Lanes::mark(int lane) { return state_->record((*this)[lane].cuda_stream()); }

void Lanes::await(int lane, Mark mark) {
  check(cudaStreamWaitEvent((*this)[lane].cuda_stream(), state_->events[mark].get(), 0),
        "await an event");
}

void Lanes::run(const Instance& caller, const std::function<void()>& enqueue) {
  state_->begin();
  await(0, state_->record(caller.cuda_stream()));
  try {
    enqueue();
  } catch (...) {
    for (const Instance& lane : state_->instances) wait_for(lane);
    throw;
  }
  wait_for((*this)[0]);
}

void Lanes::capture(const std::function<void()>& enqueue) {
  if (fences_each_launch()) return;
  const CaptureLock lock;
  state_->begin();
  cudaStream_t stream = (*this)[0].cuda_stream();
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), "begin a graph");
  cudaGraph_t recorded = nullptr;
  try {
    enqueue();
  } catch (...) {
    if (cudaStreamEndCapture(stream, &recorded) == cudaSuccess) cudaGraphDestroy(recorded);
    static_cast<void>(cudaGetLastError());
    throw;
  }
  check(cudaStreamEndCapture(stream, &recorded), "end a graph");
  const Owned<cudaGraph_t, cudaGraphDestroy> owned(recorded);
  cudaGraphExec_t graph = nullptr;
  check(cudaGraphInstantiateWithFlags(&graph, recorded, cudaGraphInstantiateFlagUseNodePriority),
        "build a graph");
  state_->graph.reset(graph);
}

bool Lanes::has_graph() const { return state_->graph != nullptr; }

void Lanes::replay(const Instance& caller) {
  state_->begin();
  check(cudaGraphLaunch(state_->graph.get(), caller.cuda_stream()), "launch a graph");
  wait_for(caller);
}

void Lanes::drop_graph() { state_->graph.reset(); }

#else

struct Lanes::State {
  Instance caller;
};

Lanes::Lanes(const Instance& exec, bool /*has_side_lanes*/)
    : state_(std::make_unique<State>(State{exec})) {}

const Lanes::Instance& Lanes::operator[](int /*lane*/) const { return state_->caller; }
Lanes::Mark Lanes::mark(int /*lane*/) { return 0; }
void Lanes::await(int /*lane*/, Mark /*mark*/) {}

void Lanes::run(const Instance& caller, const std::function<void()>& enqueue) {
  state_->caller = caller;
  enqueue();
  wait_for(caller);
}

void Lanes::capture(const std::function<void()>& /*enqueue*/) {}
bool Lanes::has_graph() const { return false; }
void Lanes::replay(const Instance& /*caller*/) {}
void Lanes::drop_graph() {}

#endif

Lanes::~Lanes() = default;

}  // namespace lacuna::detail

#include "runtime/streams.hpp"

#include "core/cuda_event.hpp"

#include <vector>

namespace lacuna::detail {

#if defined(KOKKOS_ENABLE_CUDA)
namespace {

constexpr const char* name = "Engine";

void check(cudaError_t status, const char* action) { check_cuda(name, action, status); }

bool fences_each_launch() {
#if defined(KOKKOS_ENABLE_DEBUG_BOUNDS_CHECK)
  return true;
#else
  return Kokkos::Tools::profileLibraryLoaded();
#endif
}

}  // namespace

struct Streams::State {
  int device = 0;
  std::vector<Owned<cudaStream_t, cudaStreamDestroy>> streams;
  std::vector<Instance> instances;
  std::vector<CudaEvent> events;
  std::size_t events_in_use = 0;
  Owned<cudaGraphExec_t, cudaGraphExecDestroy> graph;

  Event record(cudaStream_t stream) {
    if (events_in_use == events.size()) events.emplace_back(name, device);
    events[events_in_use].record(stream);
    return static_cast<Event>(events_in_use++);
  }

  void begin() {
    check(cudaSetDevice(device), "choose the device");
    events_in_use = 0;
  }
};

Streams::Streams(const Instance& exec, bool has_side_streams) : state_(std::make_unique<State>()) {
  state_->device = exec.cuda_device();
  state_->begin();
  for (int index = 0; index < (has_side_streams ? count : 1); ++index) {
    // All have one priority. If maps had a higher one, their chained kernels would take every place
    // while they only wait, and the first layers could not run beside them.
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "make a stream");
    state_->streams.emplace_back(stream);
    state_->instances.emplace_back(stream);
  }
}

const Streams::Instance& Streams::operator[](int index) const {
  return state_->instances[index % state_->instances.size()];
}

Streams::Event Streams::record(int index) { return state_->record((*this)[index].cuda_stream()); }

void Streams::wait(int index, Event event) {
  state_->events[event].hold_up((*this)[index].cuda_stream());
}

void Streams::run(const Instance& caller, const std::function<void()>& enqueue) {
  state_->begin();
  wait(0, state_->record(caller.cuda_stream()));
  try {
    enqueue();
  } catch (...) {
    for (const Instance& index : state_->instances) wait_for(index);
    throw;
  }
  wait_for((*this)[0]);
}

void Streams::capture(const std::function<void()>& enqueue) {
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
  check(cudaGraphInstantiateWithFlags(&graph, recorded, 0), "build a graph");
  state_->graph.reset(graph);
}

bool Streams::has_graph() const { return state_->graph != nullptr; }

void Streams::replay(const Instance& caller) {
  state_->begin();
  check(cudaGraphLaunch(state_->graph.get(), caller.cuda_stream()), "launch a graph");
  wait_for(caller);
}

void Streams::drop_graph() { state_->graph.reset(); }

#else

struct Streams::State {
  Instance caller;
};

Streams::Streams(const Instance& exec, bool /*has_side_streams*/)
    : state_(std::make_unique<State>(State{exec})) {}

const Streams::Instance& Streams::operator[](int /*index*/) const { return state_->caller; }
Streams::Event Streams::record(int /*index*/) { return 0; }
void Streams::wait(int /*index*/, Event /*event*/) {}

void Streams::run(const Instance& caller, const std::function<void()>& enqueue) {
  state_->caller = caller;
  enqueue();
  wait_for(caller);
}

void Streams::capture(const std::function<void()>& /*enqueue*/) {}
bool Streams::has_graph() const { return false; }
void Streams::replay(const Instance& /*caller*/) {}
void Streams::drop_graph() {}

#endif

Streams::~Streams() = default;

}  // namespace lacuna::detail

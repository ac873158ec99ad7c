// Kokkos starts with the first operation, because a process chooses its GPU after its imports.

#include "runtime.hpp"

#include <lacuna/core/allocator.hpp>

#include "core/host_threads.hpp"
#include "core/pool.hpp"
#include "core/start_kokkos.hpp"
#include "on_device.hpp"

#include <array>
#include <atomic>
#include <iostream>
#include <map>
#include <mutex>
#include <utility>

#if defined(_OPENMP)
#include <omp.h>
#endif

#if defined(KOKKOS_ENABLE_CUDA)
#define LACUNA_GPU(name) cuda##name
#elif defined(KOKKOS_ENABLE_HIP)
#define LACUNA_GPU(name) hip##name
#endif

namespace lacuna::python {
namespace {

constexpr const char* name = "python";

struct Runtime {
  std::mutex mutex;
  Framework framework;
  std::atomic<bool> has_framework{false};
  std::atomic<bool> has_started{false};
  std::atomic<int> calls{0};
  bool keeps_scratch = false;
  bool is_forked = false;
  bool is_inherited = false;  ///< Kokkos was started by a parent process
  int threads = 1;
  Place device = host;
  std::map<std::uintptr_t, Exec<DefaultDevice>> instances;  ///< by stream
};

// Never destroyed: it holds Python's functions, which must not be touched after the interpreter.
Runtime& runtime() {
  static auto* const instance = new Runtime;
  return *instance;
}

class FrameworkAllocator : public Allocator {
 public:
  void* allocate(std::size_t bytes, void* stream) override {
    const auto address =
        runtime().framework.allocate(bytes, reinterpret_cast<std::uintptr_t>(stream));
    return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
  }
  void deallocate(void* data, std::size_t /*bytes*/, void* /*stream*/) noexcept override {
    runtime().framework.deallocate(reinterpret_cast<std::uintptr_t>(data));
  }
};

/// Kokkos would end the process if it found no GPU.
Place choose_gpu([[maybe_unused]] Place wanted) {
#if LACUNA_HAS_GPU
  int count = 0;
  if (const auto status = LACUNA_GPU(GetDeviceCount)(&count); status != 0 || count == 0) {
    fail<Error>(name, "this package was built for ", backend(), ", and needs a GPU even for CPU ",
                "tensors, but found none: ", LACUNA_GPU(GetErrorString)(status),
                runtime().is_forked ? ". A forked process cannot start the GPU that its parent "
                                      "uses; start workers with the method 'spawn'"
                                    : "");
  }
  if (wanted != host) return wanted;
  return runtime().has_framework ? runtime().framework.current_device() : 0;
#else
  return host;
#endif
}

/// What a set caches during a capture would not be computed, and scratch memory would not stay the
/// graph's. No graph can capture the default stream.
void refuse_capture([[maybe_unused]] std::uintptr_t stream) {
#if LACUNA_HAS_GPU
  auto status = LACUNA_GPU(StreamCaptureStatusNone);
  if (stream != 0 &&
      LACUNA_GPU(StreamIsCapturing)(reinterpret_cast<LACUNA_GPU(Stream_t)>(stream), &status) == 0 &&
      status != LACUNA_GPU(StreamCaptureStatusNone)) {
    fail<Error>(name, "an operation cannot be captured by torch.cuda.graph; run it outside the ",
                "capture, or export the network to an engine, which replays a graph of its own");
  }
#endif
}

void start(Place wanted) {
  Runtime& all = runtime();
  const Place device = choose_gpu(wanted);
  const std::lock_guard<std::mutex> lock(all.mutex);
  if (all.has_started) return;
#if defined(_OPENMP)
  // Kokkos gets one thread, so that it starts no team in a forked child. Each call chooses its own
  // number. The setting is put back because PyTorch may share this OpenMP library.
  all.threads = omp_get_max_threads();
  omp_set_num_threads(1);
  detail::start_kokkos(device, 1, true);
  omp_set_num_threads(all.threads);
#else
  detail::start_kokkos(device, 0, true);
  all.threads = Exec<HostDevice>().concurrency();
#endif
  all.device = device;
  all.has_started = true;
}

}  // namespace

void attach_framework(const Framework& framework) {
  Runtime& all = runtime();
  if (all.has_framework) return;
  all.framework = framework;
  all.has_framework = true;
  if (LACUNA_HAS_GPU != 0 && framework.allocate) {
    set_allocator<DefaultDevice>(std::make_shared<FrameworkAllocator>());
  }
}

void keep_scratch() {
  if (!std::exchange(runtime().keeps_scratch, true))
    detail::pool<DefaultDevice>().keep_callers_blocks();
}

void release_scratch() {
  if (std::exchange(runtime().keeps_scratch, false)) detail::pool<DefaultDevice>().retire_blocks();
}

std::string backend() {
#if defined(KOKKOS_ENABLE_CUDA)
  return "cuda";
#elif defined(KOKKOS_ENABLE_HIP)
  return "hip";
#else
  return "cpu";
#endif
}

bool is_current_gpu([[maybe_unused]] Place place) {
#if LACUNA_HAS_GPU
  int current = host;
  return place != host && LACUNA_GPU(GetDevice)(&current) == 0 && current == place;
#else
  return false;
#endif
}

void note_fork() {
  runtime().is_forked = true;
  runtime().is_inherited = runtime().has_started;
}

void shut_down() {
  Runtime& all = runtime();
  if (!all.has_started || all.is_inherited) return;
  if (all.calls != 0) {
    // Kokkos's GPU backends would report, as the process ends, that they were left running.
    if (LACUNA_HAS_GPU != 0) std::cerr.setstate(std::ios::failbit);
    return;
  }
  all.instances.clear();
  Kokkos::finalize();
}

Place default_place() {
  if (!runtime().has_started) start(host);
  return runtime().device;
}

Entry::Entry(Place place) : place_(place) {
  Runtime& all = runtime();
  if (place != host && LACUNA_HAS_GPU == 0) {
    fail(name, "got a tensor on a GPU, but this package was built for CPUs; install it again with ",
         "Kokkos_ROOT set to a Kokkos for that GPU");
  }
  if (!all.has_started) start(place);
  if (LACUNA_HAS_GPU != 0 && all.is_inherited) {
    fail<Error>(name, "a package for GPUs cannot compute in a process that was forked after its ",
                "first operation; start workers with the method 'spawn'");
  }
  if (place == host) {
    const int threads = all.has_framework ? all.framework.threads() : all.threads;
    detail::choose_host_threads(all.is_forked ? 1 : threads);
  } else if (place != all.device) {
    fail(name, "got a tensor on ", describe_place(place), ", but this process has started on ",
         describe_place(all.device), "; use one process for each GPU, and choose its GPU with ",
         "torch.cuda.set_device before the first operation");
  }
#if LACUNA_HAS_GPU
  int current = place;
  if (place != host && LACUNA_GPU(GetDevice)(&current) == 0 && current != place) {
    outer_device_ = current;
    static_cast<void>(LACUNA_GPU(SetDevice)(place));
  }
#endif
  ++all.calls;
}

Entry::~Entry() {
#if LACUNA_HAS_GPU
  if (outer_device_ != host) static_cast<void>(LACUNA_GPU(SetDevice)(outer_device_));
#endif
  --runtime().calls;
}

const Exec<DefaultDevice>& Entry::gpu_instance() const {
  Runtime& all = runtime();
  const bool has_streams = place_ != host && all.has_framework && all.framework.current_stream;
  const std::uintptr_t stream = has_streams ? all.framework.current_stream(place_) : 0;
  refuse_capture(stream);
  const std::lock_guard<std::mutex> lock(all.mutex);
#if LACUNA_HAS_GPU
  return all.instances.try_emplace(stream, reinterpret_cast<LACUNA_GPU(Stream_t)>(stream))
      .first->second;
#else
  return all.instances[stream];
#endif
}

std::string describe(Element element) {
  constexpr std::array<const char*, 8> names = {"float64", "float32", "float16", "bfloat16",
                                                "int32",   "int16",   "int64",   "another type"};
  return names.at(static_cast<std::size_t>(element));
}

std::string describe_place(Place place) {
  return place == host ? "the CPU" : "GPU " + std::to_string(place);
}

detail::ScalarType scalar_in(const char* operation, const Array& array) {
  if (array.element > Element::bfloat16) {
    fail(operation, "got values of ", describe(array.element),
         ", expected float64, float32, float16 or bfloat16");
  }
  return static_cast<detail::ScalarType>(array.element);
}

void check_array(const char* operation, const char* what, const Array& array, Element element,
                 Place place, std::size_t rank) {
  if (array.element != element) {
    fail(operation, "got ", what, " of ", describe(array.element), ", expected ",
         describe(element));
  }
  if (array.place != place) {
    fail(operation, "got ", what, " on ", describe_place(array.place), ", expected them on ",
         describe_place(place));
  }
  if (rank != 0 && array.shape.size() != rank) {
    fail(operation, "got ", what, " with ", array.shape.size(), " axes, expected ", rank);
  }
}

void check_values(const char* operation, const char* what, const Array& array, Element element,
                  Place place, std::int64_t count) {
  check_array(operation, what, array, element, place);
  if (array.size() != count) fail(operation, "got ", array.size(), " ", what, ", expected ", count);
}

}  // namespace lacuna::python

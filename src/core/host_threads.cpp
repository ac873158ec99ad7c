#include "core/host_threads.hpp"

#include <algorithm>
#include <mutex>

namespace lacuna::detail {
namespace {

thread_local int chosen_threads = 0;

template <class Space, class Body>
void run_each(const Space& exec, int pieces, const Body& body) {
  static std::mutex one_at_a_time;
  const std::lock_guard<std::mutex> lock(one_at_a_time);
  Kokkos::parallel_for("lacuna::pieces",
                       Kokkos::RangePolicy<Space>(exec, 0, pieces).set_chunk_size(1), body);
  exec.fence();
}

#if defined(KOKKOS_ENABLE_OPENMP)
// The team keeps its size even for fewer pieces, since resizing it starts and stops threads.
template <class Body>
void run_each(const Kokkos::OpenMP& exec, int pieces, const Body& body) {
  const int threads = host_threads(exec);
#pragma omp parallel for schedule(static, 1) num_threads(threads)
  for (int index = 0; index < pieces; ++index) body(index);
}
#endif

}  // namespace

int host_threads(const Exec<HostDevice>& exec) {
  return chosen_threads > 0 ? chosen_threads : exec.concurrency();
}

void choose_host_threads(int threads) { chosen_threads = threads; }

int count_pieces(const Exec<HostDevice>& exec, std::int64_t count) {
  return static_cast<int>(std::clamp<std::int64_t>(count, 0, host_threads(exec)));
}

void run_pieces(const Exec<HostDevice>& exec, const char* label, std::int64_t count,
                void (*call)(const void*, Piece), const void* body) {
  const int pieces = count_pieces(exec, count);
  if (pieces == 0) return;
  const bool has_tool = Kokkos::Tools::profileLibraryLoaded();
  std::uint64_t id = 0;
  if (has_tool)
    Kokkos::Tools::beginParallelFor(label, Kokkos::Tools::Experimental::device_id(exec), &id);
  if (pieces == 1) {
    call(body, {0, 0, count});
  } else {
    run_each(exec, pieces, [=](int index) {
      call(body, {index, count * index / pieces, count * (index + 1) / pieces});
    });
  }
  if (has_tool) Kokkos::Tools::endParallelFor(id);
}

}  // namespace lacuna::detail

#include "core/pool.hpp"

#include "core/arithmetic.hpp"
#include "core/execution.hpp"
#include "core/fail.hpp"
#include "core/instantiate.hpp"

#if defined(__linux__)
#include <sys/mman.h>
#endif

#include <algorithm>
#include <cstdlib>
#include <utility>
#include <vector>

namespace lacuna {
namespace detail {
namespace {

/// No machine has this much, and sizes below it cannot overflow when rounded up.
constexpr double absurd_bytes = 0x1p56;
/// Idle blocks may always hold this much, and otherwise twice the most that was ever in use.
constexpr std::size_t free_allowance = std::size_t{256} << 20;

thread_local Pool* scoped_pool = nullptr;

/// Spare rows hide overruns from memory checkers, so this setting gives every block its exact size.
bool wants_exact_sizes() {
  static const bool is_set = std::getenv("LACUNA_EXACT_ALLOCATIONS") != nullptr;
  return is_set;
}

/// Rounds up by at most an eighth, so that sizes which drift from call to call share blocks.
std::size_t size_class(std::size_t rows) {
  if (wants_exact_sizes()) return rows;
  std::size_t step = 1;
  while (step * 16 <= rows) step *= 2;
  return round_up(rows, step);
}

/// A failed allocation is also reported by the next check for a launch error, unless cleared.
void clear_backend_error() {
#if defined(KOKKOS_ENABLE_CUDA)
  static_cast<void>(cudaGetLastError());
#elif defined(KOKKOS_ENABLE_HIP)
  static_cast<void>(hipGetLastError());
#endif
}

}  // namespace

void prefer_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] std::size_t bytes) {
#if defined(MADV_HUGEPAGE)
  constexpr std::size_t huge_page = std::size_t{2} << 20;
  // Only advice: where it is refused, ordinary pages do.
  if (std::align(huge_page, huge_page, data, bytes) != nullptr) {
    madvise(data, bytes / huge_page * huge_page, MADV_HUGEPAGE);
  }
#endif
}

void Pool::acquire(const Request& request) {
  const std::size_t rows = std::max<std::int64_t>(request.rows, 1);
  auto row_bytes = static_cast<double>(request.value_bytes);
  for (const std::int64_t extent : std::get<1>(request.shape)) {
    row_bytes *= static_cast<double>(extent);
  }
  if (const double bytes = row_bytes * static_cast<double>(rows); bytes > absurd_bytes) {
    fail<OutOfMemory>(request.purpose, "out of memory: ", bytes, " bytes are needed");
  }

  const std::lock_guard<std::mutex> lock(mutex_);
  if (!has_finalize_hook_ && !is_private_) {
    Kokkos::push_finalize_hook([this] { entries_.clear(); });
    has_finalize_hook_ = true;
  }
  auto entry = find_idle(request.shape, rows);
  if (entry == entries_.end()) entry = create(request, rows, static_cast<std::size_t>(row_bytes));
  entry->second.last_use = ++clock_;
  request.claim(*entry->second.block);
}

Pool::Entries::iterator Pool::find_idle(const Shape& shape, std::size_t rows) {
  const auto last = entries_.upper_bound({shape, wants_exact_sizes() ? rows : 2 * rows});
  const auto found = std::find_if(entries_.lower_bound({shape, rows}), last,
                                  [](const auto& entry) { return entry.second.block->is_idle(); });
  return found == last ? entries_.end() : found;
}

Pool::Entries::iterator Pool::create(const Request& request, std::size_t rows,
                                     std::size_t row_bytes) {
  const std::size_t live_bytes = measure().live_bytes;
  if (!is_private_)
    shrink_cache_to(wants_exact_sizes() ? 0 : std::max(free_allowance, 2 * peak_live_bytes_));

  Entry entry{};
  std::size_t block_rows = size_class(rows);
  if (!try_create(request, block_rows, block_rows * row_bytes, entry)) {
    shrink_cache_to(0);
    block_rows = rows;
    if (!try_create(request, rows, rows * row_bytes, entry)) {
      fail<OutOfMemory>(request.purpose, "out of memory: ", rows * row_bytes,
                        " bytes are needed, with ", live_bytes, " in use",
                        limit_ == 0 ? "" : " and a limit of " + std::to_string(limit_));
    }
  }
  ++blocks_made_;
  peak_live_bytes_ = std::max(peak_live_bytes_, live_bytes + entry.bytes);
  return entries_.emplace(std::make_pair(request.shape, block_rows), std::move(entry));
}

bool Pool::try_create(const Request& request, std::size_t rows, std::size_t bytes, Entry& entry) {
  if (limit_ != 0) {
    const MemoryUsage held = measure();
    if (held.live_bytes + held.cached_bytes + bytes > limit_) return false;
  }
  try {
    entry = {request.create(rows), bytes, 0};
    return true;
  } catch (const std::exception&) {  // the type depends on Kokkos's version and backend
    clear_backend_error();
    return false;
  }
}

void Pool::shrink_cache_to(std::size_t bytes) {
  std::vector<Entries::iterator> idle;
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    if (entry->second.block->is_idle()) idle.push_back(entry);
  }
  std::sort(idle.begin(), idle.end(),
            [](const auto& a, const auto& b) { return a->second.last_use > b->second.last_use; });
  std::size_t kept = 0;
  for (const auto& entry : idle) {
    kept += entry->second.bytes;
    if (kept >= bytes) entries_.erase(entry);
  }
}

MemoryUsage Pool::measure() const {
  MemoryUsage held;
  for (const auto& [key, entry] : entries_) {
    (entry.block->is_idle() ? held.cached_bytes : held.live_bytes) += entry.bytes;
  }
  return held;
}

MemoryUsage Pool::usage() {
  const std::lock_guard<std::mutex> lock(mutex_);
  return measure();
}

void Pool::release_idle() {
  const std::lock_guard<std::mutex> lock(mutex_);
  shrink_cache_to(0);
  peak_live_bytes_ = 0;
}

void Pool::set_limit(std::size_t bytes) {
  const std::lock_guard<std::mutex> lock(mutex_);
  limit_ = bytes;
  if (bytes != 0) shrink_cache_to(0);
}

std::uint64_t Pool::blocks_made() {
  const std::lock_guard<std::mutex> lock(mutex_);
  return blocks_made_;
}

PoolScope::PoolScope(Pool& own) : outer_(std::exchange(scoped_pool, &own)) {}

PoolScope::~PoolScope() { scoped_pool = outer_; }

template <class Device>
Pool& pool() {
  if (std::is_same_v<Device, DefaultDevice> && scoped_pool != nullptr) return *scoped_pool;
  // Never destroyed: a program may finalize Kokkos after static objects have gone.
  static Pool* const instance = new Pool;
  return *instance;
}

}  // namespace detail

template <class Device>
MemoryUsage memory_usage() {
  return detail::pool<Device>().usage();
}

template <class Device>
void release_cached_memory() {
  detail::pool<Device>().release_idle();
}

template <class Device>
void set_memory_limit(std::size_t bytes) {
  detail::pool<Device>().set_limit(bytes);
}

#define INSTANTIATE(Device)                      \
  template detail::Pool& detail::pool<Device>(); \
  template MemoryUsage memory_usage<Device>();   \
  template void release_cached_memory<Device>(); \
  template void set_memory_limit<Device>(std::size_t);
LACUNA_EACH_DEVICE(INSTANTIATE)
LACUNA_ON_GPU(template detail::Pool& detail::pool<detail::PinnedDevice>();)

}  // namespace lacuna

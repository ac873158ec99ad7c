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

/// So many of the latest blocks of a size are looked at in every search.
constexpr std::size_t recent_blocks = 16;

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
    Kokkos::push_finalize_hook([this] { clear(); });
    has_finalize_hook_ = true;
  }
  Block* block = reuse(request.shape, rows);
  if (block == nullptr) block = create(request, rows, static_cast<std::size_t>(row_bytes));
  if (std::exchange(block->has_other_readers_, false)) fence_device();
  block->last_use_ = ++clock_;
  request.claim(*block);
}

void Pool::note_reader(const void* data, std::uintptr_t queue) {
  if (is_private_ || (!has_several_queues_ && queue == first_queue_)) return;
  const std::lock_guard<std::mutex> lock(mutex_);
  const auto after = by_address_.upper_bound(data);
  if (after == by_address_.begin()) return;
  Block& block = *std::prev(after)->second;
  const void* const end = static_cast<const char*>(block.data()) + block.bytes_;
  if (block.queue_ != queue && std::less<>()(data, end)) block.has_other_readers_ = true;
}

void Pool::Bucket::sweep() {
  idle.reserve(idle.size() + claimed.size());
  for (auto& block : claimed) {
    if (block->is_idle()) idle.push_back(std::move(block));
  }
  claimed.erase(std::remove(claimed.begin(), claimed.end(), nullptr), claimed.end());
}

std::unique_ptr<Pool::Block> Pool::Bucket::take(bool is_thorough) {
  // Temporaries are the first to go idle, and are still in the cache.
  const auto last =
      claimed.rbegin() + static_cast<std::ptrdiff_t>(std::min(claimed.size(), recent_blocks));
  const auto recent =
      std::find_if(claimed.rbegin(), last, [](const auto& block) { return block->is_idle(); });
  if (recent != last) {
    idle.push_back(std::move(*recent));
    claimed.erase(std::next(recent).base());
  }
  if (!idle.empty()) {
    budget.count_visit();
  } else if (claimed.size() > recent_blocks &&
             (is_thorough || budget.allows_sweep_of(claimed.size()))) {
    sweep();
  }
  if (idle.empty()) return nullptr;
  auto block = std::move(idle.back());
  idle.pop_back();
  return block;
}

Pool::Block* Pool::reuse(const Shape& shape, std::size_t rows) {
  const auto last = buckets_.upper_bound({shape, wants_exact_sizes() ? rows : 2 * rows});
  for (auto entry = buckets_.lower_bound({shape, rows}); entry != last; ++entry) {
    Bucket& bucket = entry->second;
    if (auto block = bucket.take(is_private_))
      return bucket.claimed.emplace_back(std::move(block)).get();
  }
  return nullptr;
}

Pool::Block* Pool::create(const Request& request, std::size_t rows, std::size_t row_bytes) {
  const std::size_t block_rows = size_class(rows);
  bytes_since_sweep_ += block_rows * row_bytes;
  const bool is_due = budget_.allows_sweep_of(by_address_.size()) ||
                      bytes_since_sweep_ > held_bytes_ / 8 || wants_exact_sizes();
  if (is_due && !is_private_) {
    const std::size_t idle_bytes = sweep();
    const std::size_t allowed =
        wants_exact_sizes() ? 0 : std::max(free_allowance, 2 * peak_live_bytes_);
    peak_live_bytes_ =
        std::max(peak_live_bytes_, held_bytes_ - idle_bytes + block_rows * row_bytes);
    if (idle_bytes > allowed) shrink_cache_to(allowed);
  }

  Block* block = try_create(request, block_rows, row_bytes);
  if (block != nullptr) return block;
  sweep();
  shrink_cache_to(0);
  block = try_create(request, rows, row_bytes);
  if (block != nullptr) return block;
  fail<OutOfMemory>(request.purpose, "out of memory: ", rows * row_bytes,
                    " bytes are needed, with ", held_bytes_, " in use",
                    limit_ == 0 ? "" : " and a limit of " + std::to_string(limit_));
}

Pool::Block* Pool::try_create(const Request& request, std::size_t rows, std::size_t row_bytes) {
  if (limit_ != 0 && held_bytes_ + rows * row_bytes > limit_) return nullptr;
  const FenceLock lock;
  std::unique_ptr<Block> block;
  try {
    block = request.create(rows);
  } catch (const std::exception&) {  // the type depends on Kokkos's version and backend
    clear_backend_error();
    return nullptr;
  }
  Block& made = *buckets_[{request.shape, rows}].claimed.emplace_back(std::move(block));
  made.bytes_ = rows * row_bytes;
  made.queue_ = std::get<2>(request.shape);
  held_bytes_ += made.bytes_;
  if (blocks_made_++ == 0) first_queue_ = made.queue_;
  if (made.queue_ != first_queue_) has_several_queues_ = true;
  by_address_[made.data()] = &made;
  return &made;
}

std::size_t Pool::sweep() {
  bytes_since_sweep_ = 0;
  std::size_t idle_bytes = 0;
  for (auto& [key, bucket] : buckets_) {
    bucket.sweep();
    for (const auto& block : bucket.idle) idle_bytes += block->bytes_;
  }
  return idle_bytes;
}

// Of the blocks that are known to be idle, it keeps those that were used last.
void Pool::shrink_cache_to(std::size_t bytes) {
  std::vector<std::unique_ptr<Block>*> idle;
  for (auto& [key, bucket] : buckets_) {
    for (auto& block : bucket.idle) idle.push_back(&block);
  }
  std::sort(idle.begin(), idle.end(),
            [](const auto* a, const auto* b) { return (*a)->last_use_ > (*b)->last_use_; });
  const FenceLock lock;
  std::size_t kept = 0;
  for (auto* const block : idle) {
    kept += (*block)->bytes_;
    if (kept < bytes) continue;
    held_bytes_ -= (*block)->bytes_;
    by_address_.erase((*block)->data());
    block->reset();
  }
  for (auto entry = buckets_.begin(); entry != buckets_.end();) {
    Blocks& left = entry->second.idle;
    left.erase(std::remove(left.begin(), left.end(), nullptr), left.end());
    entry =
        left.empty() && entry->second.claimed.empty() ? buckets_.erase(entry) : std::next(entry);
  }
}

void Pool::clear() {
  const FenceLock lock;
  buckets_.clear();
  by_address_.clear();
  held_bytes_ = 0;
}

MemoryUsage Pool::usage() {
  const std::lock_guard<std::mutex> lock(mutex_);
  const std::size_t idle_bytes = sweep();
  return {held_bytes_ - idle_bytes, idle_bytes};
}

void Pool::release_idle() {
  const std::lock_guard<std::mutex> lock(mutex_);
  sweep();
  shrink_cache_to(0);
  peak_live_bytes_ = 0;
}

void Pool::set_limit(std::size_t bytes) {
  const std::lock_guard<std::mutex> lock(mutex_);
  limit_ = bytes;
  if (bytes == 0) return;
  sweep();
  shrink_cache_to(0);
}

std::uint64_t Pool::blocks_made() {
  const std::lock_guard<std::mutex> lock(mutex_);
  return blocks_made_;
}

PoolScope::PoolScope(Pool& own) : outer_(std::exchange(scoped_pool, &own)) {}

PoolScope::~PoolScope() { scoped_pool = outer_; }

bool has_pool_scope() { return scoped_pool != nullptr; }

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

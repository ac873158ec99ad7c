#include "core/pool.hpp"

#include "core/arithmetic.hpp"
#include "core/execution.hpp"
#include "core/fail.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

namespace lacuna::detail {
namespace {

/// No machine has this much, and sizes below it cannot overflow when rounded up.
constexpr double absurd_bytes = 0x1p56;
/// Idle blocks may always hold this much, and otherwise twice the most that was ever in use.
constexpr std::size_t free_allowance = std::size_t{256} << 20;

/// Spare bytes hide overruns from memory checkers, so this gives every block its exact size.
bool wants_exact_sizes() {
  static const bool is_set = std::getenv("LACUNA_EXACT_ALLOCATIONS") != nullptr;
  return is_set;
}

/// Rounds a large size up by at most an eighth, so that sizes which drift share blocks.
std::size_t size_class(std::size_t bytes) {
  if (wants_exact_sizes()) return bytes;
  std::size_t step = Allocator::alignment;
  while (step * 16 <= bytes) step *= 2;
  return round_up(bytes, step);
}

/// A failed allocation is also reported by the next check for a launch error, unless cleared.
void clear_backend_error() {
#if defined(KOKKOS_ENABLE_CUDA)
  static_cast<void>(cudaGetLastError());
#elif defined(KOKKOS_ENABLE_HIP)
  static_cast<void>(hipGetLastError());
#endif
}

/// Null if the allocator has no memory. `reason` then gets what a caller's allocator threw.
void* try_allocate(const MemorySource& source, std::size_t bytes, void* stream,
                   std::string& reason) {
  std::optional<FenceLock> lock;
  if (source.is_used_by_gpu) lock.emplace();
  void* data = nullptr;
  try {
    data = source.allocator->allocate(bytes, stream);
  } catch (const std::exception& error) {
    if (source.is_callers) reason = error.what();
  } catch (...) {
    reason = "an exception of an unknown type";
  }
  if (data == nullptr && source.is_used_by_gpu) clear_backend_error();
  return data;
}

}  // namespace

struct Pool::Block {
  using List = std::list<Block>;
  /// The blocks of one queue and size.
  struct Bucket {
    List idle;  ///< in the order in which they came back
    std::size_t members = 0;
  };

  void* data = nullptr;
  std::size_t bytes = 0;
  std::uintptr_t queue = 0;
  void* stream = nullptr;
  MemorySource source;
  std::shared_ptr<State> pool;
  List::iterator place;
  Bucket* bucket = nullptr;  ///< null if it is never reused
  std::uint64_t generation = 0;
  std::uint64_t last_use = 0;
  bool has_other_readers = false;
};

/// Blocks move between lists by splicing, so giving one back cannot fail. The mutex is never held
/// in a fence or in an allocator, which may wait for a thread that is dropping a tensor.
struct Pool::State : std::enable_shared_from_this<State> {
  explicit State(bool is_private_pool) : is_private(is_private_pool) {}

  Block* reuse(std::uintptr_t queue, std::size_t bytes);
  Block* create(const Request& request, std::size_t bytes);
  /// Null if the limit or the allocator refuses.
  Block* try_create(const Request& request, std::size_t bytes, bool rounds_up, std::string& reason);
  /// Takes a block that is on no list of the pool into its books, as one that is lent.
  void enter(Block::List& made);
  /// Moves a block from `from` to `to`, and out of the books.
  void remove(Block& block, Block::List& from, Block::List& to);
  /// Keeps the idle blocks that were used last.
  void shrink_cache_to(std::size_t bytes);
  void deallocate(const Block::List& blocks) const noexcept;

  const bool is_private;
  std::mutex mutex;
  bool keeps_callers_blocks = false;
  Block::List lent;
  std::map<std::pair<std::uintptr_t, std::size_t>, Block::Bucket> buckets;
  std::map<const void*, Block*> by_address;
  std::size_t held_bytes = 0;
  std::size_t idle_bytes = 0;
  std::size_t peak_live_bytes = 0;
  std::size_t limit = 0;
  std::uint64_t generation = 0;  ///< only blocks of this one are kept
  std::uint64_t clock = 0;
  std::uint64_t blocks_made = 0;
  // While all blocks belong to one queue, its readers need no lock.
  std::atomic<std::uintptr_t> first_queue{0};
  std::atomic<bool> has_several_queues{false};
};

Pool::Block* Pool::State::reuse(std::uintptr_t queue, std::size_t bytes) {
  const std::size_t most = wants_exact_sizes() ? bytes : std::max(2 * bytes, Allocator::alignment);
  std::unique_lock<std::mutex> lock(mutex);
  for (auto entry = buckets.lower_bound({queue, bytes});
       entry != buckets.end() && entry->first <= std::pair(queue, most); ++entry) {
    Block::List& idle = entry->second.idle;
    if (idle.empty()) continue;
    Block& block = idle.back();  // the likeliest to be in the processor's cache
    lent.splice(lent.end(), idle, block.place);
    idle_bytes -= block.bytes;
    const bool must_wait = std::exchange(block.has_other_readers, false);
    lock.unlock();
    if (must_wait) fence_device();
    return &block;
  }
  return nullptr;
}

Pool::Block* Pool::State::create(const Request& request, std::size_t bytes) {
  if (!is_private) {
    std::unique_lock<std::mutex> lock(mutex);
    const std::size_t allowed =
        wants_exact_sizes() ? 0 : std::max(free_allowance, 2 * peak_live_bytes);
    const bool has_too_many = idle_bytes > allowed;
    lock.unlock();
    if (has_too_many) shrink_cache_to(allowed);
  }
  std::string reason;
  if (Block* const block = try_create(request, bytes, true, reason)) return block;
  shrink_cache_to(0);
  if (Block* const block = try_create(request, bytes, false, reason)) return block;

  const std::lock_guard<std::mutex> lock(mutex);
  fail<OutOfMemory>(request.purpose, "out of memory: ", bytes, " bytes are needed, with ",
                    held_bytes, " in use",
                    limit == 0 ? "" : " and a limit of " + std::to_string(limit),
                    reason.empty() ? "" : "; the allocator threw: " + reason);
}

Pool::Block* Pool::State::try_create(const Request& request, std::size_t bytes, bool rounds_up,
                                     std::string& reason) {
  Block::List made(1);
  Block& block = made.front();
  std::unique_lock<std::mutex> lock(mutex);
  // In this order, a block of an allocator that is just being replaced has the old generation.
  block.generation = generation;
  block.source = request.source();
  block.bytes = rounds_up && (is_private || !block.source.is_callers) ? size_class(bytes) : bytes;
  block.queue = request.queue;
  block.stream = request.stream;
  if (limit != 0 && held_bytes + block.bytes > limit) return nullptr;
  held_bytes += block.bytes;  // so that other threads cannot pass the limit meanwhile
  lock.unlock();
  try {
    block.data = try_allocate(block.source, block.bytes, block.stream, reason);
    if (!is_aligned(block.data, Allocator::alignment)) {
      fail(request.purpose, "the allocator returned the address ", block.data,
           ", expected a multiple of ", Allocator::alignment);
    }
    lock.lock();
    if (block.data == nullptr) {
      held_bytes -= block.bytes;
      return nullptr;
    }
    enter(made);
  } catch (...) {
    if (!lock.owns_lock()) lock.lock();
    held_bytes -= block.bytes;
    lock.unlock();
    if (block.data != nullptr) deallocate(made);
    throw;
  }
  return &block;
}

void Pool::State::enter(Block::List& made) {
  Block& block = made.front();
  if (is_private || keeps_callers_blocks || !block.source.is_callers)
    block.bucket = &buckets[{block.queue, block.bytes}];
  if (block.source.is_used_by_gpu) by_address[block.data] = &block;
  if (block.bucket != nullptr) ++block.bucket->members;
  block.pool = shared_from_this();
  block.place = made.begin();
  lent.splice(lent.end(), made);
  peak_live_bytes = std::max(peak_live_bytes, held_bytes - idle_bytes);
  if (blocks_made++ == 0) first_queue = block.queue;
  if (block.queue != first_queue) has_several_queues = true;
}

void Pool::State::remove(Block& block, Block::List& from, Block::List& to) {
  to.splice(to.end(), from, block.place);
  held_bytes -= block.bytes;
  by_address.erase(block.data);
  if (block.bucket != nullptr && --block.bucket->members == 0) {
    buckets.erase({block.queue, block.bytes});
  }
}

void Pool::State::shrink_cache_to(std::size_t bytes) {
  Block::List unwanted;
  std::unique_lock<std::mutex> lock(mutex);
  while (idle_bytes > bytes) {
    Block::List* oldest = nullptr;
    for (auto& entry : buckets) {
      Block::List& idle = entry.second.idle;
      if (idle.empty()) continue;
      if (oldest == nullptr || idle.front().last_use < oldest->front().last_use) oldest = &idle;
      if (bytes == 0) break;  // all go, in any order
    }
    idle_bytes -= oldest->front().bytes;
    remove(oldest->front(), *oldest, unwanted);
  }
  lock.unlock();
  deallocate(unwanted);
}

void Pool::State::deallocate(const Block::List& blocks) const noexcept {
  // A caller's allocator keeps order on a block's own stream, and knows of no other. An engine's
  // graph runs on many, and a per-thread stream means another one in each thread.
  const auto needs_fence = [this](const Block& block) {
    return block.source.is_used_by_gpu &&
           (!block.source.is_callers || is_private || block.has_other_readers ||
            is_key_of_other_thread(block.queue));
  };
  std::optional<FenceLock> lock;
  if (!blocks.empty() && blocks.front().source.is_used_by_gpu) lock.emplace();
  if (std::any_of(blocks.begin(), blocks.end(), needs_fence)) fence_device();
  for (const Block& block : blocks) {
    block.source.allocator->deallocate(block.data, block.bytes, block.stream);
  }
}

void Pool::GiveBack::operator()(Block* block) const noexcept {
  State& state = *block->pool;
  Block::List unwanted;  // it may hold the last reference to the state
  std::unique_lock<std::mutex> lock(state.mutex);
  if (block->bucket != nullptr && block->generation == state.generation) {
    block->bucket->idle.splice(block->bucket->idle.end(), state.lent, block->place);
    block->last_use = ++state.clock;
    state.idle_bytes += block->bytes;
    return;
  }
  state.remove(*block, state.lent, unwanted);
  lock.unlock();
  state.deallocate(unwanted);
}

Pool::Pool(bool is_private) : state_(std::make_shared<State>(is_private)) {}

Pool::~Pool() { retire_blocks(); }

Pool::Lease Pool::acquire(const Request& request) {
  if (request.bytes > absurd_bytes) {
    fail<OutOfMemory>(request.purpose, "out of memory: ", request.bytes, " bytes are needed");
  }
  const auto bytes = static_cast<std::size_t>(std::max(request.bytes, 1.0));
  Block* block = state_->reuse(request.queue, bytes);
  if (block == nullptr) block = state_->create(request, bytes);
  return {block->data, std::unique_ptr<Block, GiveBack>(block)};
}

void Pool::note_reader(const void* data, std::uintptr_t queue) {
  State& state = *state_;
  if (state.is_private || (!state.has_several_queues && queue == state.first_queue)) return;
  const std::lock_guard<std::mutex> lock(state.mutex);
  const auto after = state.by_address.upper_bound(data);
  if (after == state.by_address.begin()) return;
  Block& block = *std::prev(after)->second;
  const void* const end = static_cast<const char*>(block.data) + block.bytes;
  if (block.queue != queue && std::less<>()(data, end)) block.has_other_readers = true;
}

MemoryUsage Pool::usage() {
  const std::lock_guard<std::mutex> lock(state_->mutex);
  return {state_->held_bytes - state_->idle_bytes, state_->idle_bytes};
}

void Pool::release_idle() {
  state_->shrink_cache_to(0);
  const std::lock_guard<std::mutex> lock(state_->mutex);
  state_->peak_live_bytes = 0;
}

void Pool::keep_callers_blocks() {
  const std::lock_guard<std::mutex> lock(state_->mutex);
  state_->keeps_callers_blocks = true;
}

void Pool::retire_blocks() {
  std::unique_lock<std::mutex> lock(state_->mutex);
  state_->keeps_callers_blocks = false;
  ++state_->generation;
  lock.unlock();
  release_idle();
}

void Pool::set_limit(std::size_t bytes) {
  std::unique_lock<std::mutex> lock(state_->mutex);
  state_->limit = bytes;
  lock.unlock();
  if (bytes != 0) state_->shrink_cache_to(0);
}

std::uint64_t Pool::blocks_made() {
  const std::lock_guard<std::mutex> lock(state_->mutex);
  return state_->blocks_made;
}

}  // namespace lacuna::detail

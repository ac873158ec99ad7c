#pragma once

#include <lacuna/core/memory.hpp>

#include "core/sweep_budget.hpp"

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <tuple>
#include <typeindex>
#include <vector>

namespace lacuna::detail {

/// Keeps the Views of one memory space for reuse. What it hands out is the first rows of a View
/// that it holds, so Kokkos's own reference count says when that View is idle again. Nothing tells
/// the pool of that moment, so it has to look, and a SweepBudget bounds the time that looking
/// takes.
class Pool {
 public:
  class Block {
   public:
    virtual ~Block() = default;
    [[nodiscard]] virtual bool is_idle() const = 0;
    [[nodiscard]] virtual const void* data() const = 0;

   private:
    friend class Pool;
    std::size_t bytes_ = 0;
    std::uintptr_t queue_ = 0;
    std::uint64_t last_use_ = 0;
    bool has_other_readers_ = false;
  };

  /// Blocks are interchangeable if they agree in View type, inner extents and queue.
  using Shape = std::tuple<std::type_index, std::array<std::int64_t, 4>, std::uintptr_t>;

  struct Request {
    const char* purpose;
    Shape shape;
    std::int64_t rows;
    std::size_t value_bytes;
    std::function<std::unique_ptr<Block>(std::size_t rows)> create;
    /// Takes a reference to the block, while no other thread can claim it.
    std::function<void(Block&)> claim;
  };

  /// A private pool frees nothing by itself while memory lasts, and must go before Kokkos does. It
  /// never makes a block while one that fits is idle.
  explicit Pool(bool is_private = false) : is_private_(is_private) {}
  ~Pool() { clear(); }
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;

  /// Throws OutOfMemory.
  void acquire(const Request& request);
  /// If `data` lies in another queue's block, that block's next user first waits for the device.
  void note_reader(const void* data, std::uintptr_t queue);

  MemoryUsage usage();
  void release_idle();
  void set_limit(std::size_t bytes);
  /// Counts every block that it ever allocated.
  std::uint64_t blocks_made();

 private:
  using Blocks = std::vector<std::unique_ptr<Block>>;
  /// The blocks of one shape and size.
  struct Bucket {
    Blocks claimed;  ///< in the order of their last use; some may be idle by now
    Blocks idle;
    SweepBudget budget;

    void sweep();
    /// Null if it finds no idle one.
    std::unique_ptr<Block> take(bool is_thorough);
  };

  Block* reuse(const Shape& shape, std::size_t rows);
  Block* create(const Request& request, std::size_t rows, std::size_t row_bytes);
  Block* try_create(const Request& request, std::size_t rows, std::size_t row_bytes);
  /// Finds every idle block, and returns their bytes.
  std::size_t sweep();
  void shrink_cache_to(std::size_t bytes);
  void clear();

  std::mutex mutex_;
  std::map<std::pair<Shape, std::size_t>, Bucket> buckets_;
  std::map<const void*, Block*> by_address_;
  SweepBudget budget_;
  std::size_t held_bytes_ = 0;
  std::size_t bytes_since_sweep_ = 0;
  std::size_t limit_ = 0;
  std::size_t peak_live_bytes_ = 0;
  std::uint64_t clock_ = 0;
  std::uint64_t blocks_made_ = 0;
  // While all blocks belong to one queue, its readers need no lock.
  std::atomic<std::uintptr_t> first_queue_{0};
  std::atomic<bool> has_several_queues_{false};
  bool is_private_;
  bool has_finalize_hook_ = false;
};

template <class Device>
Pool& pool();

/// While one of these lives, its thread takes the default device's memory from another pool.
class PoolScope {
 public:
  explicit PoolScope(Pool& own);
  ~PoolScope();
  PoolScope(const PoolScope&) = delete;
  PoolScope& operator=(const PoolScope&) = delete;

 private:
  Pool* outer_;
};

bool has_pool_scope();

/// For host memory. Gathers and hash probes land on a new page almost every time.
void prefer_huge_pages(void* data, std::size_t bytes);

}  // namespace lacuna::detail

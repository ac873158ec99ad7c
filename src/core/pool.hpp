#pragma once

#include <lacuna/core/memory.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <tuple>
#include <typeindex>

namespace lacuna::detail {

/// Keeps the Views of one memory space for reuse. What it hands out is the first rows of a View
/// that it holds, so Kokkos's own reference count says when that View is idle again.
class Pool {
 public:
  class Block {
   public:
    virtual ~Block() = default;
    [[nodiscard]] virtual bool is_idle() const = 0;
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

  /// A private pool frees nothing by itself while memory lasts, and must go before Kokkos does.
  explicit Pool(bool is_private = false) : is_private_(is_private) {}

  /// Throws OutOfMemory.
  void acquire(const Request& request);

  MemoryUsage usage();
  void release_idle();
  void set_limit(std::size_t bytes);
  /// Counts every block that it ever allocated.
  std::uint64_t blocks_made();

 private:
  struct Entry {
    std::unique_ptr<Block> block;
    std::size_t bytes;
    std::uint64_t last_use;
  };
  using Entries = std::multimap<std::pair<Shape, std::size_t>, Entry>;

  Entries::iterator find_idle(const Shape& shape, std::size_t rows);
  Entries::iterator create(const Request& request, std::size_t rows, std::size_t row_bytes);
  bool try_create(const Request& request, std::size_t rows, std::size_t bytes, Entry& entry);
  void shrink_cache_to(std::size_t bytes);
  [[nodiscard]] MemoryUsage measure() const;

  std::mutex mutex_;
  Entries entries_;
  std::size_t limit_ = 0;
  std::size_t peak_live_bytes_ = 0;
  std::uint64_t clock_ = 0;
  std::uint64_t blocks_made_ = 0;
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

/// For host memory. Gathers and hash probes land on a new page almost every time.
void prefer_huge_pages(void* data, std::size_t bytes);

}  // namespace lacuna::detail

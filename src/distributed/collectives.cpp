#include "distributed/collectives.hpp"

#include "core/draw.hpp"
#include "distributed/all_reduce.hpp"
#include "distributed/transport.hpp"

#include <algorithm>
#include <chrono>
#include <numeric>

namespace lacuna::detail {

std::unique_lock<std::recursive_mutex> lock_on_all_ranks(const Communicator& ranks,
                                                         const char* operation,
                                                         std::recursive_mutex& mutex) {
  if (!ranks.is_distributed()) return std::unique_lock(mutex);
  const std::size_t seed = std::hash<std::thread::id>()(std::this_thread::get_id());
  for (std::uint64_t attempt = 0;; ++attempt) {
    {
      std::unique_lock lock(mutex, std::try_to_lock);
      if (!on_any_rank(ranks, operation, !lock)) return lock;
    }
    // Rivals pause for different times, so that one of them comes first on all ranks.
    const std::uint64_t longest = std::uint64_t{1000} << std::min<std::uint64_t>(attempt, 6);
    std::this_thread::sleep_for(std::chrono::microseconds(draw(seed, attempt) % longest));
  }
}

void all_reduce(const Communicator& ranks, const char* operation, void* values, std::int64_t count,
                Number type, Combine combine) {
  merge_over_ranks(ranks, operation, values, count, type == Number::float32 ? 4 : 8,
                   2 * static_cast<int>(type) + static_cast<int>(combine), merger(type, combine));
}

std::int64_t all_reduce(const Communicator& ranks, const char* operation, std::int64_t value,
                        Combine combine) {
  all_reduce(ranks, operation, &value, 1, Number::int64, combine);
  return value;
}

Tally tally(const Communicator& ranks, const char* operation, std::int64_t count,
            std::int64_t second) {
  struct Item : Tally {
    std::int64_t own;
  };
  const auto merge = [](char* own, const char* theirs, std::int64_t /*count*/, bool are_lower) {
    Item& sum = *reinterpret_cast<Item*>(own);
    const Item& other = *reinterpret_cast<const Item*>(theirs);
    if (are_lower) sum.before += other.total;
    sum.total += other.total;
    sum.most = std::max(sum.most, other.most);
    sum.digest += other.digest;
  };
  // So far a child has the tally of its subtree, which lies just after or before its parent.
  const auto inherit = [](char* own, const char* theirs, std::int64_t /*count*/, bool is_lower) {
    Item& child = *reinterpret_cast<Item*>(own);
    const Item& parent = *reinterpret_cast<const Item*>(theirs);
    const std::int64_t first = parent.before + (is_lower ? parent.own : -child.total);
    child = {{first + child.before, parent.total, parent.most, parent.digest}, child.own};
  };
  Item item{{0, count, second, draw(draw(ranks.rank(), count), second)}, count};
  merge_over_ranks(ranks, operation, &item, 1, sizeof item, -1, merge, inherit);
  return static_cast<const Tally&>(item);
}

std::vector<std::int64_t> all_gather(const Communicator& ranks, const char* operation,
                                     std::int64_t value) {
  std::vector<std::int64_t> values(ranks.size());
  values[ranks.rank()] = value;
  all_reduce(ranks, operation, values, Combine::sum);
  return values;
}

std::vector<char> all_gather(const Communicator& ranks, const char* operation, const void* data,
                             std::int64_t bytes) {
  const std::vector<std::int64_t> sizes = all_gather(ranks, operation, bytes);
  std::vector<char> all(std::accumulate(sizes.begin(), sizes.end(), std::int64_t{0}));
  agree(ranks, operation, "what they gather");
  char* next = all.data();
  for (int rank = 0; rank < ranks.size(); next += sizes[rank++]) {
    if (rank == ranks.rank()) std::copy_n(static_cast<const char*>(data), bytes, next);
    if (ranks.is_distributed()) Transport::of(ranks).broadcast(next, sizes[rank], rank);
  }
  return all;
}

std::string broadcast(const Communicator& ranks, const char* operation, std::string text) {
  text.resize(all_reduce(ranks, operation, ranks.rank() == 0 ? text.size() : 0, Combine::max));
  broadcast(ranks, operation, text.data(), text.size());
  return text;
}

void broadcast(const Communicator& ranks, const char* operation, void* data, std::int64_t bytes) {
  agree(ranks, operation, "the size of what they share", {bytes});
  if (ranks.is_distributed()) Transport::of(ranks).broadcast(data, bytes, 0);
}

void relay_to_first(const Communicator& ranks, const char* operation, std::string_view bytes,
                    const std::function<void(std::string_view)>& take) {
  collective_call(ranks, [&] {
    if (ranks.rank() == 0) take(bytes);
    for (int rank = 1; rank < ranks.size(); ++rank) {
      ByRank<char> outgoing;
      if (rank == ranks.rank()) outgoing[0].assign(bytes.begin(), bytes.end());
      const std::vector<int> senders(ranks.rank() == 0 ? 1 : 0, rank);
      ByRank<char> arrived = exchange_with(ranks, operation, std::move(outgoing), senders);
      if (ranks.rank() == 0) take({arrived[rank].data(), arrived[rank].size()});
    }
  });
}

Share even_share(std::int64_t items, int rank, int size) {
  const std::int64_t longer = items % size;
  return {items / size * rank + std::min<std::int64_t>(rank, longer),
          items / size + (rank < longer ? 1 : 0)};
}

int sharer_of(std::int64_t item, std::int64_t items, int size) {
  const std::int64_t length = items / size;
  const std::int64_t in_longer = items % size * (length + 1);
  return static_cast<int>(item < in_longer ? item / (length + 1)
                                           : items % size + (item - in_longer) / length);
}

std::int32_t sum_block_rows(const Communicator& ranks) {
  const Transport* const transport = Transport::behind(ranks);
  return transport != nullptr ? transport->sum_block_rows : 0;
}

}  // namespace lacuna::detail

#include "distributed/collectives.hpp"

#include <algorithm>
#include <numeric>

namespace lacuna::detail {

void all_reduce(const Communicator& ranks, const char* operation, void* values, std::int64_t count,
                Number type, Combine combine) {
  if (!ranks.is_distributed()) return;
  agree(ranks, operation, "the number or type of the values to reduce",
        {count, static_cast<int>(type), static_cast<int>(combine)});
  Transport::of(ranks).reduce(values, count, type, combine);
}

std::int64_t all_reduce(const Communicator& ranks, const char* operation, std::int64_t value,
                        Combine combine) {
  all_reduce(ranks, operation, &value, 1, Number::int64, combine);
  return value;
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
  const auto bytes = all_gather(ranks, operation, text.data(), ranks.rank() == 0 ? text.size() : 0);
  return {bytes.begin(), bytes.end()};
}

Share even_share(std::int64_t items, int rank, int size) {
  const std::int64_t longer = items % size;
  return {items / size * rank + std::min<std::int64_t>(rank, longer),
          items / size + (rank < longer ? 1 : 0)};
}

}  // namespace lacuna::detail

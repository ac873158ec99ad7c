#include "distributed/sum_over_ranks.hpp"

#include "core/execution.hpp"
#include "core/instantiate.hpp"
#include "core/pinned.hpp"
#include "distributed/collectives.hpp"

namespace lacuna::detail {

template <class Device>
void sum_over_ranks(const Exec<Device>& exec, const Communicator& ranks, const char* operation,
                    Number type, const std::vector<Summands>& arrays) {
  if (!ranks.is_distributed()) return;
  const std::int64_t width = type == Number::float32 ? 4 : 8;
  for (std::size_t first = 0, end = 0; first < arrays.size(); first = end) {
    std::int64_t count = arrays[end++].count;
    while (end < arrays.size() && (count + arrays[end].count) * width <= bucket_bytes) {
      count += arrays[end++].count;
    }
    const Buffer<char> bucket = allocate_pinned(exec, operation, count * width);
    const auto for_each_array = [&](const auto& visit) {
      char* next = bucket.data;
      for (std::size_t i = first; i < end; next += arrays[i++].count * width) {
        visit(arrays[i].data, Buffer<char>{next, arrays[i].count * width, nullptr});
      }
    };
    for_each_array([&](void* data, const Buffer<char>& part) { copy_to_pinned(exec, data, part); });
    wait_for(exec);
    all_reduce(ranks, operation, bucket.data, count, type, Combine::sum);
    for_each_array(
        [&](void* data, const Buffer<char>& part) { copy_from_pinned(exec, part, data); });
  }
}

#define INSTANTIATE(Device)                                                                   \
  template void sum_over_ranks<Device>(const Exec<Device>&, const Communicator&, const char*, \
                                       Number, const std::vector<Summands>&);
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail

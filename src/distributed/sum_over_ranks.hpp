#pragma once

#include "core/buffer.hpp"
#include "distributed/transport.hpp"

namespace lacuna::detail {

/// Values on a device.
struct Summands {
  void* data;
  std::int64_t count;
};

/// Replaces each value by its sum over the ranks. Adjacent arrays share a message, a *bucket*, up
/// to `bucket_bytes`. On several ranks this waits for `exec`.
template <class Device>
void sum_over_ranks(const Exec<Device>& exec, const Communicator& ranks, const char* operation,
                    Number type, const std::vector<Summands>& arrays);

constexpr std::int64_t bucket_bytes = std::int64_t{16} << 20;

template <class Value>
constexpr Number number_of = std::is_integral_v<Value> ? Number::int64
                             : sizeof(Value) == 4      ? Number::float32
                                                       : Number::float64;

/// For float, double or std::int64_t.
template <class Device, class Value>
void sum_over_ranks(const Exec<Device>& exec, const Communicator& ranks, const char* operation,
                    Value* values, std::int64_t count) {
  if (!ranks.is_distributed()) return;
  sum_over_ranks<Device>(exec, ranks, operation, number_of<Value>, {{values, count}});
}

}  // namespace lacuna::detail

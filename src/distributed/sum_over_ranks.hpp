#pragma once

#include "core/buffer.hpp"
#include "distributed/collectives.hpp"
#include "distributed/postponed_work.hpp"

#include <type_traits>

namespace lacuna::detail {

class AllReduce;

/// Values on a device.
struct Summands {
  void* data;
  std::int64_t count;
};

/// The sum over distributed ranks of some arrays, which share their messages. It goes on whenever
/// this rank waits for others, and during a convolution.
template <class Device>
class Bucket {
 public:
  /// Waits for `exec`. The arrays must outlive this object.
  Bucket(const Exec<Device>& exec, const Communicator& ranks, const char* operation, Number type,
         std::vector<Summands> arrays);
  /// Replaces each value by its sum, in order on `exec`.
  void finish(const Exec<Device>& exec);

 private:
  void copy(const Exec<Device>& exec, bool is_inward) const;

  std::vector<Summands> arrays_;
  std::int64_t width_;
  bool is_on_device_;
  Buffer<char> memory_;
  std::shared_ptr<AllReduce> reduction_;
};

template <class Value>
constexpr Number number_of = std::is_integral_v<Value> ? Number::int64
                             : sizeof(Value) == 4      ? Number::float32
                                                       : Number::float64;

/// For float, double or std::int64_t. On several ranks this waits for `exec`.
template <class Device, class Value>
void sum_over_ranks(const Exec<Device>& exec, const Communicator& ranks, const char* operation,
                    Value* values, std::int64_t count) {
  if (!ranks.is_distributed()) return;
  Bucket<Device> sum(exec, ranks, operation, number_of<Value>, {{values, count}});
  PostponedWork::run_during_sum(ranks);
  sum.finish(exec);
}

}  // namespace lacuna::detail

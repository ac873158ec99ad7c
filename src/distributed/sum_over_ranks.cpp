#include "distributed/sum_over_ranks.hpp"

#include "core/copy_rows.hpp"
#include "core/execution.hpp"
#include "core/fail.hpp"
#include "core/instantiate.hpp"
#include "core/pinned.hpp"
#include "distributed/all_reduce.hpp"
#include "distributed/transport.hpp"

namespace lacuna::detail {
namespace {

/// Shorter sums are quicker on the host, which needs no launch and no wait at each step.
constexpr std::int64_t least_bytes_on_device = 65536;

template <class Real, class Device>
AllReduce::Merge adder(const Exec<Device>& exec) {
  return [exec](char* own, const char* theirs, std::int64_t count, bool /*are_lower*/) {
    add_rows<Real, Device>(exec, reinterpret_cast<const Real*>(theirs),
                           reinterpret_cast<Real*>(own), nullptr, count, 1);
    wait_for(exec);
  };
}

}  // namespace

template <class Device>
Bucket<Device>::Bucket(const Exec<Device>& exec, const Communicator& ranks, const char* operation,
                       Number type, std::vector<Summands> arrays)
    : arrays_(std::move(arrays)), width_(type == Number::float32 ? 4 : 8) {
  if (type != Number::int64 && sum_block_rows(ranks) != 0) {
    fail(operation, "adds up a result from each rank, which depends on their number; expected a ",
         "communicator without reproducible_sums");
  }
  std::int64_t count = 0;
  for (const Summands& array : arrays_) count += array.count;
  const std::int64_t bytes = count * width_;
  is_on_device_ = Transport::of(ranks).reads_device_memory && type != Number::int64 &&
                  bytes >= least_bytes_on_device && !runs_on_host<Exec<Device>>;
  memory_ = is_on_device_ ? allocate_bytes<Device>(exec, operation, 2 * bytes)
                          : allocate_pinned(exec, operation, 2 * bytes);
  copy(exec, true);
  wait_for(exec);
  AllReduce::Merge merge = merger(type, Combine::sum);
  if (is_on_device_) merge = width_ == 4 ? adder<float, Device>(exec) : adder<double, Device>(exec);
  reduction_ = std::make_shared<AllReduce>(
      ranks, operation,
      AllReduce::Arrays{memory_.data, memory_.data + bytes, count, width_, memory_.owner},
      2 * static_cast<int>(type), merge);
}

template <class Device>
void Bucket<Device>::copy(const Exec<Device>& exec, bool is_inward) const {
  char* next = memory_.data;
  for (const Summands& array : arrays_) {
    const Buffer<char> part{next, array.count * width_, nullptr};
    if (is_on_device_) {
      copy_rows<Device>(exec, {is_inward ? array.data : next}, {is_inward ? next : array.data},
                        array.count, width_);
    } else if (is_inward) {
      copy_to_pinned(exec, array.data, part);
    } else {
      copy_from_pinned(exec, part, array.data);
    }
    next += part.size;
  }
}

template <class Device>
void Bucket<Device>::finish(const Exec<Device>& exec) {
  reduction_->wait();
  copy(exec, false);
}

#define INSTANTIATE(Device) template class Bucket<Device>;
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail

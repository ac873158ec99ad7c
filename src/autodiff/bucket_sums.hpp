#pragma once

#include <lacuna/autodiff/record.hpp>

#include "distributed/sum_over_ranks.hpp"

#include <deque>

namespace lacuna::detail {

/// Overwrites gradients of float or double, which nothing else shares, with their sums over the
/// ranks. Each bucket starts as soon as it is full, so that it overlaps the rest of a pass.
/// Postponed work may have yet to write them. Reproducible ones are sums of all ranks already.
template <class Device>
class BucketSums {
 public:
  BucketSums(Communicator ranks, const char* operation)
      : ranks_(std::move(ranks)), operation_(operation) {}

  [[nodiscard]] const Communicator& ranks() const { return ranks_; }

  /// `part` must outlive this object.
  void add(const Exec<Device>& exec, const AnyVariable<Device>& part) {
    if (sum_block_rows(ranks_) != 0) return;
    const Number type = part.index() == 0 ? Number::float64 : Number::float32;
    if (type != type_) start_bucket(exec);
    type_ = type;
    const auto take = [&](const auto& x) {
      arrays_.push_back({x.features().data(), static_cast<std::int64_t>(x.features().size())});
    };
    std::visit(take, part);
    values_ += arrays_.back().count;
    if (values_ >= bucket_values) start_bucket(exec);
  }

  void finish(const Exec<Device>& exec) {
    PostponedWork::finish();
    start_bucket(exec);
    while (!buckets_.empty()) finish_oldest(exec);
  }

 private:
  static constexpr std::int64_t bucket_values = 1 << 20;
  static constexpr std::size_t most_buckets = 4;

  void start_bucket(const Exec<Device>& exec) {
    if (arrays_.empty()) return;
    PostponedWork::finish();
    if (buckets_.size() == most_buckets) finish_oldest(exec);
    buckets_.emplace_back(exec, ranks_, operation_, type_, std::exchange(arrays_, {}));
    values_ = 0;
  }

  void finish_oldest(const Exec<Device>& exec) {
    buckets_.front().finish(exec);
    buckets_.pop_front();
  }

  Communicator ranks_;
  const char* operation_;
  Number type_ = Number::float32;
  std::vector<Summands> arrays_;
  std::int64_t values_ = 0;
  std::deque<Bucket<Device>> buckets_;
};

}  // namespace lacuna::detail

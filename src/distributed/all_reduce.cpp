#include "distributed/all_reduce.hpp"

#include "distributed/transport.hpp"

#include <algorithm>
#include <optional>

namespace lacuna::detail {
namespace {

constexpr std::int64_t least_long_bytes = 32768;
constexpr int most_short_groups = 8;

int leader_of(Share group) { return static_cast<int>(group.first + group.count - 1); }

/// A rank's place in its group's tree.
struct Family {
  std::optional<int> parent;
  std::vector<int> children;
};

/// The leader has one child. Below that, each rank lies between the ranks of its two subtrees, so
/// every merge joins adjacent stretches of ranks.
Family family_of(int rank, Share group) {
  Family family;
  auto first = static_cast<int>(group.first);
  int node = leader_of(group);
  int end = node + 1;
  while (node != rank) {
    family.parent = node;
    if (rank < node) {
      end = node;
    } else {
      first = node + 1;
    }
    node = (first + end) / 2;
  }
  if (first < node) family.children.push_back((first + node) / 2);
  if (node + 1 < end) family.children.push_back((node + 1 + end) / 2);
  return family;
}

template <class Value>
AllReduce::Merge merger_of(Combine combine) {
  return [combine](char* own, const char* theirs, std::int64_t count, bool are_lower) {
    auto* const result = reinterpret_cast<Value*>(own);
    // Both ranks of a pair take the operands in one order, which decides between two NaNs.
    const auto* const first = reinterpret_cast<const Value*>(are_lower ? theirs : own);
    const auto* const second = reinterpret_cast<const Value*>(are_lower ? own : theirs);
    if (combine == Combine::sum) {
      std::transform(first, first + count, second, result, std::plus<Value>());
    } else {
      std::transform(first, first + count, second, result,
                     [](Value a, Value b) { return std::max(a, b); });
    }
  };
}

}  // namespace

AllReduce::AllReduce(const Communicator& ranks, const char* operation, Arrays arrays, int kind,
                     Merge merge, Merge inherit)
    : ranks_(ranks),
      operation_(operation),
      arrays_(std::move(arrays)),
      merge_(std::move(merge)),
      inherit_(std::move(inherit)),
      transfer_(ranks, operation,
                begin_messages(ranks, operation, "the number or type of the values to reduce",
                               {arrays_.count, arrays_.item_bytes, kind}, Channel::reduction),
                arrays_.owner) {
  plan();
  poll();
  Transport::of(ranks).protocol.reductions.push_back(this);
}

AllReduce::~AllReduce() {
  try {
    if (next_ < steps_.size()) wait();
  } catch (...) {  // NOLINT(bugprone-empty-catch): the exception under way will be reported
  }
  std::vector<AllReduce*>& all = Transport::of(ranks_).protocol.reductions;
  all.erase(std::find(all.begin(), all.end(), this));
}

void AllReduce::plan() {
  const int rank = ranks_.rank();
  const int size = ranks_.size();
  const bool is_long = arrays_.count * arrays_.item_bytes >= least_long_bytes;
  int groups = 1;
  while (groups <= size / 2 && (is_long || groups < most_short_groups)) groups *= 2;
  const int group = sharer_of(rank, size, groups);
  const Family family = family_of(rank, even_share(size, group, groups));

  const Items whole{0, arrays_.count};
  for (const int child : family.children) steps_.push_back({child, {}, whole, &merge_});
  if (family.parent) {
    steps_.push_back({*family.parent, whole, {}});
    steps_.push_back({*family.parent, {}, whole, inherit_ ? &inherit_ : nullptr});
  } else {
    plan_between_leaders(group, groups, is_long && groups > 2);
  }
  for (const int child : family.children) steps_.push_back({child, whole, {}});
}

void AllReduce::plan_between_leaders(int group, int groups, bool halves) {
  std::vector<Step> way_back;
  Items own{0, arrays_.count};
  for (int bit = 1; bit < groups; bit *= 2) {
    const int other = group ^ bit;
    const int peer = leader_of(even_share(ranks_.size(), other, groups));
    Items theirs = own;
    if (halves) {
      const std::int64_t middle = own.first + (own.end - own.first) / 2;
      (group < other ? own.end : own.first) = middle;
      (group < other ? theirs.first : theirs.end) = middle;
      way_back.push_back({peer, own, theirs});
    }
    steps_.push_back({peer, theirs, own, &merge_});
  }
  steps_.insert(steps_.end(), way_back.rbegin(), way_back.rend());
}

bool AllReduce::poll() {
  for (; next_ < steps_.size(); ++next_) {
    const Step& step = steps_[next_];
    const auto message = [&](char* array, Items items) {
      return Message{step.peer, array + items.first * arrays_.item_bytes,
                     (items.end - items.first) * arrays_.item_bytes};
    };
    const Message arriving =
        message(step.action != nullptr ? arrays_.scratch : arrays_.values, step.received);
    if (!is_step_under_way_) {
      is_step_under_way_ = true;
      transfer_.receive(arriving);
      transfer_.send(message(arrays_.values, step.sent));
    }
    if (!transfer_.poll()) return false;
    if (step.action != nullptr) {
      (*step.action)(message(arrays_.values, step.received).data, arriving.data,
                     step.received.end - step.received.first, step.peer < ranks_.rank());
    }
    is_step_under_way_ = false;
  }
  return true;
}

void AllReduce::wait() {
  await(Transport::of(ranks_), operation_, [this] { return poll(); });
}

AllReduce::Merge merger(Number type, Combine combine) {
  if (type == Number::int64) return merger_of<std::int64_t>(combine);
  return type == Number::float32 ? merger_of<float>(combine) : merger_of<double>(combine);
}

void merge_over_ranks(const Communicator& ranks, const char* operation, void* items,
                      std::int64_t count, std::int64_t item_bytes, int kind,
                      const AllReduce::Merge& merge, const AllReduce::Merge& inherit) {
  if (!ranks.is_distributed()) return;
  collective_call(ranks, [&] {
    const std::int64_t bytes = count * item_bytes;
    const auto memory = std::make_shared<std::vector<char>>(2 * bytes);
    char* const values = memory->data();
    std::copy_n(static_cast<const char*>(items), bytes, values);
    AllReduce(ranks, operation, {values, values + bytes, count, item_bytes, memory}, kind, merge,
              inherit)
        .wait();
    std::copy_n(values, bytes, static_cast<char*>(items));
  });
}

}  // namespace lacuna::detail

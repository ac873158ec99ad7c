#include "distributed/all_reduce.hpp"

#include "distributed/transport.hpp"

#include <algorithm>

namespace lacuna::detail {
namespace {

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
                     Merge merge)
    : ranks_(ranks),
      operation_(operation),
      arrays_(std::move(arrays)),
      merge_(std::move(merge)),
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
  const Items whole{0, arrays_.count};
  // The first ranks pair up, and the odd ones stand for their pairs, so that a power of two is
  // left.
  int members = 1;
  while (members <= ranks_.size() / 2) members *= 2;
  const int pairs = ranks_.size() - members;
  const bool is_paired = rank < 2 * pairs;
  if (is_paired && rank % 2 == 0) {
    steps_ = {{rank + 1, whole, {}, false}, {rank + 1, {}, whole, false}};
    return;
  }
  if (is_paired) steps_.push_back({rank - 1, {}, whole, true});

  const int member = is_paired ? rank / 2 : rank - pairs;
  const bool halves = arrays_.count * arrays_.item_bytes >= 32768 && members > 2;
  std::vector<Step> way_back;
  Items own = whole;
  for (int bit = 1; bit < members; bit *= 2) {
    const int other = member ^ bit;
    const int peer = other < pairs ? 2 * other + 1 : other + pairs;
    Items theirs = own;
    if (halves) {
      const std::int64_t middle = own.first + (own.end - own.first) / 2;
      (member < other ? own.end : own.first) = middle;
      (member < other ? theirs.first : theirs.end) = middle;
      way_back.push_back({peer, own, theirs, false});
    }
    steps_.push_back({peer, theirs, own, true});
  }
  steps_.insert(steps_.end(), way_back.rbegin(), way_back.rend());
  if (is_paired) steps_.push_back({rank - 1, whole, {}, false});
}

bool AllReduce::poll() {
  for (; next_ < steps_.size(); ++next_) {
    const Step& step = steps_[next_];
    const auto message = [&](char* array, Items items) {
      return Message{step.peer, array + items.first * arrays_.item_bytes,
                     (items.end - items.first) * arrays_.item_bytes};
    };
    const Message arriving = message(step.merges ? arrays_.scratch : arrays_.values, step.received);
    if (!is_step_under_way_) {
      is_step_under_way_ = true;
      transfer_.receive(arriving);
      transfer_.send(message(arrays_.values, step.sent));
    }
    if (!transfer_.poll()) return false;
    if (step.merges) {
      merge_(message(arrays_.values, step.received).data, arriving.data,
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
                      const AllReduce::Merge& merge) {
  if (!ranks.is_distributed()) return;
  collective_call(ranks, [&] {
    const std::int64_t bytes = count * item_bytes;
    const auto memory = std::make_shared<std::vector<char>>(2 * bytes);
    char* const values = memory->data();
    std::copy_n(static_cast<const char*>(items), bytes, values);
    AllReduce(ranks, operation, {values, values + bytes, count, item_bytes, memory}, kind, merge)
        .wait();
    std::copy_n(values, bytes, static_cast<char*>(items));
  });
}

}  // namespace lacuna::detail

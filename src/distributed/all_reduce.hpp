#pragma once

#include "distributed/collectives.hpp"
#include "distributed/messages.hpp"

namespace lacuna::detail {

/// Merges equally long arrays of all ranks, and gives each the same bits.
///
/// MPI's own reductions cannot be called off if a rank has failed, so each would need an agreement
/// first. This one is made of plain messages. Adjacent ranks form *groups*, whose values go up a
/// binary tree to the last rank of each, and the result comes down it. Between those *leaders*,
/// short arrays go by recursive doubling. There are then at most 8 groups, so no rank sends more
/// than 4 messages, however many ranks there are. Long arrays have groups of one or two, and go by
/// recursive halving and then doubling, as in Rabenseifner's algorithm.
class AllReduce {
 public:
  /// Merges `count` items of other ranks, which are all lower or all higher, into `own`.
  using Merge = std::function<void(char* own, const char* theirs, std::int64_t count, bool lower)>;

  struct Arrays {
    char* values;
    char* scratch;  ///< as long as `values`
    std::int64_t count;
    std::int64_t item_bytes;
    std::shared_ptr<const void> owner;  ///< of both
  };

  /// Starts it, within a collective call. It goes on whenever this rank waits for others. The ranks
  /// compare `kind`, which stands for `merge`. A result that comes down a tree replaces the own
  /// values, unless there is an `inherit` to take it in.
  AllReduce(const Communicator& ranks, const char* operation, Arrays arrays, int kind, Merge merge,
            Merge inherit = {});
  /// After a failure on this rank, it still does its part for the others.
  ~AllReduce();
  AllReduce(const AllReduce&) = delete;
  AllReduce& operator=(const AllReduce&) = delete;

  /// True once the values are merged.
  bool poll();
  void wait();

 private:
  struct Items {
    std::int64_t first = 0;
    std::int64_t end = 0;
  };
  struct Step {
    int peer;
    Items sent;
    Items received;
    const Merge* action = nullptr;  ///< without one, what is received replaces the own values
  };

  void plan();
  void plan_between_leaders(int group, int groups, bool halves);

  Communicator ranks_;
  const char* operation_;
  Arrays arrays_;
  Merge merge_;
  Merge inherit_;
  std::vector<Step> steps_;
  std::size_t next_ = 0;
  bool is_step_under_way_ = false;
  Transfer transfer_;
};

/// For numbers in host memory.
AllReduce::Merge merger(Number type, Combine combine);

/// A whole AllReduce of items in host memory.
void merge_over_ranks(const Communicator& ranks, const char* operation, void* items,
                      std::int64_t count, std::int64_t item_bytes, int kind,
                      const AllReduce::Merge& merge, const AllReduce::Merge& inherit = {});

}  // namespace lacuna::detail

#pragma once

#include <lacuna/autodiff/record.hpp>

#include <cstdint>
#include <list>

#include "core/write_watch.hpp"

namespace lacuna::detail {

template <class Device>
class Recomputation;

/// A leaf, or one recorded operation. It holds no features but those that its rule captured.
template <class Device>
struct TapeNode {
  struct Edge {
    std::shared_ptr<TapeNode> node;  ///< null for a constant
    std::uint64_t version;
  };
  using AnyRule =
      std::function<void(const Exec<Device>&, const AnyVariable<Device>&, InputGradients<Device>&)>;

  TapeNode(const CoordinateSet<Device>& set, std::int32_t channel_count, std::size_t scalar_index);
  ~TapeNode();
  TapeNode(const TapeNode&) = delete;
  TapeNode& operator=(const TapeNode&) = delete;

  /// Drops the rule and the inputs.
  void release();
  [[nodiscard]] bool is_released() const { return !is_leaf && !rule && !recomputation; }

  /// Inputs are older than their results.
  const std::uint64_t age;
  // What its gradient must look like.
  const CoordinateSet<Device> coords;
  const std::int32_t channels;
  const std::size_t scalar;  ///< an index into AnyVariable
  /// Those of its own set, or else of a distributed value that it was made from.
  Communicator ranks;

  bool is_leaf = true;
  bool is_frozen = false;
  std::uint64_t version = 0;  ///< counts the library's writes to a leaf
  std::optional<AnyVariable<Device>> gradient;
  double gradient_scale = 1;    ///< the loss scale that an optimiser has left on `gradient`
  Communicator gradient_ranks;  ///< those that made `gradient` together

  std::string name;
  Derivatives derivatives = Derivatives::first;
  std::vector<Edge> inputs;
  AnyRule rule;
  std::list<WriteWatch> shared_values;  ///< those that the rule captured, and did not copy

  /// If there is one, it can give the node a rule while that has none.
  std::shared_ptr<Recomputation<Device>> recomputation;
  /// The set that such a rule works on, if that is not `coords`. A join or a pruning makes a new
  /// set each time, with the same rows.
  std::optional<CoordinateSet<Device>> recomputed_coords;
  /// All such sets that still exist, since the rules of other nodes may come from an earlier run.
  std::vector<std::weak_ptr<const void>> equal_sets;
};

/// Sets what is_recording() returns on this thread, and returns what it did before.
bool exchange_recording(bool records);

/// The opposite of NoGradient.
class Recording {
 public:
  Recording() : was_recording_(exchange_recording(true)) {}
  ~Recording() { exchange_recording(was_recording_); }
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;

 private:
  bool was_recording_;
};

/// Makes a later backward pass refuse whatever was recorded from the old values.
template <class T, class Device>
void mark_overwritten(const Variable<T, Device>& leaf) {
  if (const auto& node = TapeAccess::node(leaf)) ++node->version;
  note_write(leaf.features());
}

}  // namespace lacuna::detail

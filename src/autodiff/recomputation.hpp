#pragma once

#include "autodiff/node.hpp"

#include <functional>
#include <memory>
#include <vector>

namespace lacuna::detail {

/// A stretch of the tape that gives up its rules, and with them its saved values, and gets them
/// back by running the same code again. Its nodes and edges stay, so a backward pass takes the same
/// steps in the same order as it would otherwise. In the second run, record() hands out the old
/// nodes in their order, and gives each its new rule.
///
/// The nodes own it. One may lie within another: the outer one then takes all nodes when it drops
/// its rules, and its second run makes a new inner one, which takes its own nodes back.
template <class Device>
class Recomputation : public std::enable_shared_from_this<Recomputation<Device>> {
 public:
  using NodePointer = std::shared_ptr<TapeNode<Device>>;
  /// Runs the recorded code again, and holds what that needs.
  using Repeat = std::function<void(const Exec<Device>&)>;

  /// While it lives, this thread's records belong to a Recomputation.
  class Run {
   public:
    Run(Recomputation& owner, bool is_repeat);
    ~Run() { current() = interrupted_; }
    Run(const Run&) = delete;
    Run& operator=(const Run&) = delete;

    /// The innermost one, or null.
    static Run*& current();

    /// An inverse convolution finds its target only if that set still lives, also between
    /// constants, which have no nodes to hold their sets.
    void keep(const CoordinateSet<Device>& set);
    /// The node that this operation had in the first run. Null in a first run, and where no
    /// backward pass can use that node any more.
    NodePointer earlier_node(const std::string& operation, const CoordinateSet<Device>& set,
                             std::int32_t channels);
    void add(const NodePointer& node);

   private:
    friend class Recomputation;

    Recomputation& owner_;
    Run* interrupted_;
    Run* outer_;  ///< null for a repeat, whose records are no new part of anything
    bool is_repeat_;
    std::size_t next_ = 0;
  };

  explicit Recomputation(Repeat repeat) : repeat_(std::move(repeat)) {}

  /// Frees the saved values. Call it after the first run.
  void drop_rules();
  /// Collective, if the recorded code is.
  void restore_rules(const Exec<Device>& exec);

  /// Whether all its nodes are younger than that.
  [[nodiscard]] bool starts_after(std::uint64_t age) const { return first_age_ > age; }

 private:
  Repeat repeat_;
  std::vector<std::weak_ptr<TapeNode<Device>>> nodes_;
  std::vector<CoordinateSet<Device>> sets_;
  std::uint64_t first_age_ = ~std::uint64_t{0};
};

/// Whether a Recomputation has made `set` in place of the node's own, so that their rows line up.
template <class Device>
bool is_recomputed_set(const TapeNode<Device>& node, const CoordinateSet<Device>& set);

}  // namespace lacuna::detail

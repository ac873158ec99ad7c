#include <lacuna/autodiff/backward.hpp>
#include <lacuna/autodiff/operations.hpp>

#include "autodiff/bucket_sums.hpp"
#include "autodiff/loss_scale.hpp"
#include "autodiff/node.hpp"
#include "autodiff/recomputation.hpp"
#include "core/copy_bytes.hpp"
#include "core/execution.hpp"
#include "core/instantiate.hpp"
#include "core/side_stream.hpp"
#include "distributed/collectives.hpp"
#include "ops/support.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace lacuna::detail {
namespace {

constexpr const char* name = "backward";
constexpr std::size_t half_index = 2;  ///< in AnyVariable

template <class Device>
AnyVariable<Device> sum_of(const Exec<Device>& exec, const AnyVariable<Device>& a,
                           const AnyVariable<Device>& b) {
  return std::visit(
      [&](const auto& first) -> AnyVariable<Device> {
        return combine(exec, first, std::get<std::decay_t<decltype(first)>>(b), Binary::add);
      },
      a);
}

template <class Device>
AnyVariable<Device> on_set(const Exec<Device>& exec, const AnyVariable<Device>& gradient,
                           const CoordinateSet<Device>& set) {
  return std::visit([&](const auto& x) -> AnyVariable<Device> { return with_coords(exec, x, set); },
                    gradient);
}

template <class T, class Device>
Variable<T, Device> zeros(const Exec<Device>& exec, const CoordinateSet<Device>& coords,
                          std::int32_t channels) {
  return {exec, zero_tensor<T>(exec, name, coords, channels)};
}

template <class Device>
AnyVariable<Device> zero_gradient(const Exec<Device>& exec, const TapeNode<Device>& node) {
  if (node.scalar == 0) return zeros<double>(exec, node.coords, node.channels);
  if (node.scalar == 1) return zeros<float>(exec, node.coords, node.channels);
  if (node.scalar == half_index) return zeros<half>(exec, node.coords, node.channels);
  return zeros<bfloat16>(exec, node.coords, node.channels);
}

/// The same values and record, in memory of its own.
template <class T, class Device>
Variable<T, Device> unshared(const Exec<Device>& exec, Variable<T, Device> x) {
  const auto copy = new_tensor<T>(exec, name, x.coords(), x.channels());
  const ByteCopy region{x.features().data(), copy.features().data(),
                        static_cast<std::int64_t>(x.features().size() * sizeof(T))};
  copy_bytes<Device>(exec, &region, 1);
  TapeAccess::value(x) = copy;
  return x;
}

/// One walk back from a root to its targets: some given nodes, or all the leaves.
template <class Device>
class Pass {
  using NodePointer = std::shared_ptr<TapeNode<Device>>;
  struct Step {
    NodePointer node;
    bool is_target = false;
    bool runs = false;  ///< one of its inputs leads to a target
    std::optional<AnyVariable<Device>> gradient;
  };

 public:
  Pass(const NodePointer& root, const std::vector<Operand<Device>>* wanted, Tape tape)
      : tape_(tape) {
    std::uint64_t oldest = wanted != nullptr ? ~std::uint64_t{0} : 0;
    for (std::size_t i = 0; wanted != nullptr && i < wanted->size(); ++i) {
      const NodePointer& node = TapeAccess::node((*wanted)[i]);
      if (!node || node->is_frozen) {
        fail("gradients", "input ", i, " is a constant, expected a leaf or a value made from one");
      }
      oldest = std::min(oldest, node->age);
      steps_[node->age].node = node;
      steps_[node->age].is_target = true;
    }
    if (root) find_steps(root, oldest);
    for (auto& [age, step] : steps_) {
      if (wanted == nullptr) step.is_target = step.node->is_leaf && !step.node->is_frozen;
      plan(step);
    }
  }

  void run(const Exec<Device>& exec, const NodePointer& root, const AnyVariable<Device>& seed) {
    walk(exec, root, seed, 1, Walk::last);
  }

  [[nodiscard]] bool crosses_half() const {
    return std::any_of(steps_.begin(), steps_.end(), [](const auto& entry) {
      return entry.second.runs && entry.second.node->scalar == half_index;
    });
  }

  std::vector<Variable<half, Device>> first_half_gradients(const Exec<Device>& exec,
                                                           const NodePointer& root,
                                                           const AnyVariable<Device>& seed,
                                                           double loss_scale) {
    walk(exec, root, seed, loss_scale, Walk::until_half);
    std::vector<Variable<half, Device>> first;
    for (const auto* const gradient : held_gradients()) {
      if (gradient->index() == half_index) first.push_back(std::get<half_index>(*gradient));
    }
    return first;
  }

  /// run(), under a loss scale. The saved values stay until the end, since a pass whose gradients
  /// `use` refuses is repeated with a smaller scale.
  void run_scaled(const Exec<Device>& exec, const NodePointer& root,
                  const AnyVariable<Device>& seed, const GradientUser& use) {
    double loss_scale = choose_loss_scale<Device>(exec, root->ranks, [&](double trial) {
      return first_half_gradients(exec, root, seed, trial);
    });
    for (int attempt = 1;; ++attempt, loss_scale /= 64) {
      walk(exec, root, seed, loss_scale, Walk::repeatable);
      // By the last attempt, the scale is not the cause.
      if (use(loss_scale, attempt >= 4 && loss_scale <= 1)) break;
    }
    for (auto entry = steps_.rbegin(); entry != steps_.rend(); ++entry) {
      if (entry->second.runs && tape_ == Tape::release) entry->second.node->release();
    }
  }

  /// Under a loss scale if it crosses half values. The gradients come without that.
  void run_as_needed(const Exec<Device>& exec, const NodePointer& root,
                     const AnyVariable<Device>& seed) {
    if (!crosses_half()) return run(exec, root, seed);
    run_scaled(exec, root, seed, [&](double loss_scale, bool is_last) {
      const bool is_finite = remove_loss_scale<Device>(exec, held_gradients(), loss_scale);
      return !on_any_rank(root->ranks, name, !is_finite) || is_last;
    });
  }

  /// Whether all its targets are among these distinct leaves, and none of those holds a gradient.
  template <class T>
  [[nodiscard]] bool fills_only(const std::vector<Variable<T, Device>>& leaves) const {
    auto others = std::count_if(steps_.begin(), steps_.end(),
                                [](const auto& entry) { return entry.second.is_target; });
    for (const auto& leaf : leaves) {
      const NodePointer& node = TapeAccess::node(leaf);
      if (node && node->gradient) return false;
      if (node && node->is_leaf && leads_to_target(node)) --others;
    }
    return others == 0;
  }

  AnyVariable<Device> gradient_of(const Exec<Device>& exec, const TapeNode<Device>& node) const {
    const auto& gradient = steps_.at(node.age).gradient;
    return gradient ? *gradient : zero_gradient(exec, node);
  }

  /// All sums are made before any leaf changes, in case memory runs out.
  void add_to_leaves(const Exec<Device>& exec, const Communicator& ranks, double loss_scale) {
    const NoGradient pause;
    std::set<const void*> given;
    for (auto& [age, step] : steps_) {
      if (!step.gradient) continue;
      if (step.node->gradient && step.node->gradient_scale != loss_scale) {
        fail(name, "a leaf holds a gradient with loss scale ", step.node->gradient_scale,
             ", and this pass has ", loss_scale, "; leave OptimizerConfig::loss_scale at 0, or ",
             "make every pass by that optimiser's backward()");
      }
      if (step.node->gradient)
        step.gradient = sum_of<Device>(exec, *step.node->gradient, *step.gradient);
      const auto hand_over = [&](auto& sum) {
        // A gradient that kept its record would keep its own leaf alive for ever.
        sum = sum.detached();
        // A rule may pass one gradient to several inputs, and the caller may write to each.
        if (!given.insert(sum.features().data()).second) sum = unshared(exec, sum);
      };
      std::visit(hand_over, *step.gradient);
    }
    for (auto& [age, step] : steps_) {
      if (!step.gradient) continue;
      if (!step.node->gradient || ranks.is_distributed()) step.node->gradient_ranks = ranks;
      step.node->gradient = step.gradient;
      step.node->gradient_scale = loss_scale;
    }
  }

 private:
  enum class Walk {
    last,        ///< frees saved values on the way, if the tape is to be released
    repeatable,  ///< frees none
    until_half,  ///< also leaves the gradients of half values where they arrive
  };

  void walk(const Exec<Device>& exec, const NodePointer& root, AnyVariable<Device> seed,
            double loss_scale, Walk kind) {
    PostponedWork weight_gradients;
    std::optional<SideStream> side_stream;
    if constexpr (!runs_on_host<Exec<Device>>) side_stream.emplace(exec);
    std::optional<NoGradient> pause;
    if (tape_ != Tape::extend || kind == Walk::until_half) pause.emplace();
    for (auto& entry : steps_) entry.second.gradient.reset();
    if (loss_scale != 1) std::visit([&](auto& x) { x = scale(exec, x, loss_scale); }, seed);
    if (leads_to_target(root)) steps_.at(root->age).gradient = seed;
    std::vector<std::shared_ptr<Recomputation<Device>>> restored;  // the innermost is last
    const auto drop_last = [&restored] {
      restored.back()->drop_rules();
      restored.pop_back();
    };
    for (auto entry = steps_.rbegin(); entry != steps_.rend(); ++entry) {
      Step& step = entry->second;
      while (!restored.empty() && restored.back()->starts_after(entry->first)) drop_last();
      if (kind == Walk::until_half && step.node->scalar == half_index) continue;
      if (step.runs && step.gradient) {
        while (!step.node->rule) {
          const auto recomputation = step.node->recomputation;
          recomputation->restore_rules(exec);
          // The recorded gradients will refer to the values and sets of this run.
          if (tape_ != Tape::extend) restored.push_back(recomputation);
        }
        apply_rule(exec, *step.node, *step.gradient, side_stream);
      }
      if (step.runs && tape_ == Tape::release && kind == Walk::last) step.node->release();
      if (!step.is_target) step.gradient.reset();
    }
    while (!restored.empty()) drop_last();
    side_stream.reset();
    sum_parts(exec);
  }

  std::vector<AnyVariable<Device>*> held_gradients() {
    std::vector<AnyVariable<Device>*> held;
    for (auto& [age, step] : steps_) {
      if (step.gradient) held.push_back(&*step.gradient);
    }
    return held;
  }

  /// Nothing older than the oldest target can lead to one.
  void find_steps(const NodePointer& root, std::uint64_t oldest) {
    std::map<std::uint64_t, NodePointer> open = {{root->age, root}};
    while (!open.empty() && open.rbegin()->first >= oldest) {
      const NodePointer node = open.extract(std::prev(open.end())).mapped();
      Step& step = steps_[node->age];
      step.node = node;
      if (node->is_released() && node->age > oldest) {
        fail(name, "the values that ", node->name,
             " saved were freed by an earlier pass; give that one Tape::keep");
      }
      for (const auto& edge : node->inputs) {
        if (edge.node) open.emplace(edge.node->age, edge.node);
      }
    }
  }

  [[nodiscard]] bool leads_to_target(const NodePointer& node) const {
    const auto found = node ? steps_.find(node->age) : steps_.end();
    return found != steps_.end() && (found->second.is_target || found->second.runs);
  }

  void plan(Step& step) const {
    const TapeNode<Device>& node = *step.node;
    for (const auto& edge : node.inputs) step.runs = step.runs || leads_to_target(edge.node);
    if (!step.runs) return;
    if (tape_ == Tape::extend && node.derivatives == Derivatives::first) {
      fail(name, node.name, " cannot be differentiated twice");
    }
    for (const auto& edge : node.inputs) {
      if (edge.node && edge.node->version != edge.version) {
        fail(name, "a parameter was updated after ", node.name,
             " used it; run the forward pass again");
      }
    }
    for (const WriteWatch& watch : node.shared_values) {
      if (!watch.saw_write()) continue;
      fail(name, "a value that ", node.name,
           " saved for its gradient was overwritten; write to another tensor, or run the forward "
           "pass again");
    }
  }

  void apply_rule(const Exec<Device>& exec, const TapeNode<Device>& node,
                  const AnyVariable<Device>& upstream, std::optional<SideStream>& side_stream) {
    // Before a leaf's gradient gets a second term, its first must be complete.
    const auto complete = [&](const TapeNode<Device>& input) {
      if (side_stream && input.is_leaf && steps_.at(input.age).gradient) side_stream->join();
    };
    InputGradients<Device> gradients;
    auto& slots = TapeAccess::slots(gradients);
    slots.resize(node.inputs.size());
    for (std::size_t i = 0; i < slots.size(); ++i) {
      slots[i].is_wanted = leads_to_target(node.inputs[i].node);
      // No rule reads a leaf's gradient, so that can wait.
      slots[i].takes_part =
          slots[i].is_wanted && node.inputs[i].node->is_leaf && tape_ != Tape::extend;
      if (!slots[i].is_wanted) continue;
      complete(*node.inputs[i].node);
      const auto& earlier = steps_.at(node.inputs[i].node->age).gradient;
      slots[i].earlier = earlier ? &*earlier : nullptr;
    }
    node.rule(
        exec,
        node.recomputed_coords ? on_set<Device>(exec, upstream, *node.recomputed_coords) : upstream,
        gradients);

    for (std::size_t i = 0; i < slots.size(); ++i) {
      if (!slots[i].is_wanted || !slots[i].gradient) continue;
      const TapeNode<Device>& input = *node.inputs[i].node;
      AnyVariable<Device>& part = *slots[i].gradient;
      const auto is_on_recomputed_set = [&](const auto& x) {
        return is_recomputed_set(input, x.coords());
      };
      if (std::visit(is_on_recomputed_set, part)) part = on_set<Device>(exec, part, input.coords);
      const auto fits = [&](const auto& x) {
        return same_coords(x.coords(), input.coords) && x.channels() == input.channels;
      };
      if (part.index() != input.scalar || !std::visit(fits, part)) {
        fail(name, "the rule of ", node.name, " gave input ", i,
             " a gradient unlike it, expected its scalar type, its set and ", input.channels,
             " channels");
      }
      // For the same bits, one rank must add a leaf's terms in the order that several would.
      if (slots[i].parts_of.is_distributed() || sum_block_rows(slots[i].parts_of) != 0) {
        keep_part(exec, input.age, part, slots[i].parts_of);
      } else if (slots[i].includes_earlier) {
        steps_.at(input.age).gradient = part;
      } else {
        complete(input);
        add_to(exec, input.age, part);
      }
    }
  }

  void add_to(const Exec<Device>& exec, std::uint64_t age, const AnyVariable<Device>& term) {
    auto& sum = steps_.at(age).gradient;
    sum = sum ? sum_of<Device>(exec, *sum, term) : term;
  }

  void keep_part(const Exec<Device>& exec, std::uint64_t age, const AnyVariable<Device>& part,
                 const Communicator& ranks) {
    if (sums_ && sums_->ranks() != ranks) sum_parts(exec);
    if (!sums_) sums_.emplace(ranks, name);
    part_ages_.push_back(age);
    parts_.push_back(part);
    sums_->add(exec, part);
  }

  void sum_parts(const Exec<Device>& exec) {
    if (sums_) sums_->finish(exec);
    sums_.reset();
    for (std::size_t i = 0; i < parts_.size(); ++i) add_to(exec, part_ages_[i], parts_[i]);
    parts_.clear();
    part_ages_.clear();
  }

  Tape tape_;
  std::map<std::uint64_t, Step> steps_;  ///< by age
  // Gradients of leaves that are still to be summed over the ranks.
  std::vector<AnyVariable<Device>> parts_;
  std::vector<std::uint64_t> part_ages_;
  std::optional<BucketSums<Device>> sums_;
};

template <class T, class Device>
Variable<T, Device> seed_for(const Exec<Device>& exec, const Variable<T, Device>& y,
                             const Upstream<T, Device>& upstream) {
  if (upstream) {
    check_same_shape(name, y, *upstream);
    return unshared(exec, *upstream);  // some rules pass it on as it is, up to a leaf
  }
  const bool is_distributed = y.coords().communicator().is_distributed();
  const std::int64_t values =
      (is_distributed ? y.coords().global_rows(exec) : y.coords().capacity()) * y.channels();
  if (values != 1) {
    fail(name, "got ", values,
         " values and no upstream gradient, expected a single number such as a loss");
  }
  return scale(exec, zeros<T>(exec, y.coords(), 1), 0, 1);
}

/// Without `given_scale`, which `y` then carries already, the pass chooses its own loss scale.
template <class T, class Device>
std::vector<AnyVariable<Device>> run_pass(const Exec<Device>& exec, const Variable<T, Device>& y,
                                          const Upstream<T, Device>& upstream,
                                          const std::vector<Operand<Device>>* wanted, Tape tape,
                                          std::optional<double> given_scale) {
  const auto& root = TapeAccess::node(y);
  const Communicator& ranks = root ? root->ranks : y.coords().communicator();
  return ranks.together([&] {
    if (wanted == nullptr && !y.needs_gradient()) {
      fail(name, "got a constant, expected a value made from a leaf outside NoGradient");
    }
    if (tape == Tape::extend && !is_recording()) fail(name, "got Tape::extend within NoGradient");
    const AnyVariable<Device> seed = seed_for(exec, y, upstream);
    Pass<Device> pass(root, wanted, tape);
    if (given_scale) {
      pass.run(exec, root, seed);
    } else {
      pass.run_as_needed(exec, root, seed);
    }

    std::vector<AnyVariable<Device>> results;
    if (wanted == nullptr) {
      pass.add_to_leaves(exec, ranks, given_scale.value_or(1));
      return results;
    }
    results.reserve(wanted->size());
    for (const auto& input : *wanted)
      results.push_back(pass.gradient_of(exec, *TapeAccess::node(input)));
    return results;
  });
}

}  // namespace

template <class T, class Device>
std::vector<AnyVariable<Device>> propagate(const Exec<Device>& exec, const Variable<T, Device>& y,
                                           const Upstream<T, Device>& upstream,
                                           const std::vector<Operand<Device>>* wanted, Tape tape) {
  return run_pass<T, Device>(exec, y, upstream, wanted, tape, std::nullopt);
}

template <class T, class Device>
void backward_with_scale(const Exec<Device>& exec, const Variable<T, Device>& loss,
                         double loss_scale) {
  run_pass<T, Device>(exec, scale(exec, loss, loss_scale), std::nullopt, nullptr, Tape::release,
                      loss_scale);
}

template <class T, class Device>
void backward_and_use(const Exec<Device>& exec, const Variable<T, Device>& loss,
                      const std::vector<Variable<T, Device>>& leaves, const GradientUser& use) {
  const auto& root = TapeAccess::node(loss);
  if (!loss.needs_gradient()) return lacuna::backward(exec, loss);  // which says why it cannot
  root->ranks.together([&] {
    const AnyVariable<Device> seed = seed_for<T, Device>(exec, loss, std::nullopt);
    Pass<Device> pass(root, nullptr, Tape::release);
    if (pass.crosses_half() && pass.fills_only(leaves)) {
      return pass.run_scaled(exec, root, seed, [&](double loss_scale, bool is_last) {
        pass.add_to_leaves(exec, root->ranks, loss_scale);
        return use(loss_scale, is_last);
      });
    }
    pass.run_as_needed(exec, root, seed);
    pass.add_to_leaves(exec, root->ranks, 1);
    use(1, true);
  });
}

template <class T, class Device>
bool backward_without_waiting(const Exec<Device>& exec, const Variable<T, Device>& loss,
                              const std::vector<Variable<T, Device>>& leaves, bool may_choose,
                              double* loss_scale) {
  const auto& root = TapeAccess::node(loss);
  Pass<Device> pass(root, nullptr, Tape::release);
  if (!root || !pass.fills_only(leaves)) {
    fail(name, "the loss depends on a leaf that is neither frozen nor in the optimiser");
  }
  const bool chooses = may_choose && pass.crosses_half();
  if (chooses) {
    const auto first = pass.first_half_gradients(
        exec, root, seed_for<T, Device>(exec, loss, std::nullopt), 1 << first_trial_exponent);
    choose_loss_scale_on_device<Device>(exec, first, loss_scale);
  }
  pass.run(exec, root, scaled_seed<T, Device>(exec, loss.coords(), loss_scale));
  pass.add_to_leaves(exec, root->ranks, 1);
  return chooses;
}

#define INSTANTIATE(T, Device) LACUNA_COMPILE(propagate<T, Device>)
#define INSTANTIATE_SCALED(Real, Device)                 \
  LACUNA_COMPILE(backward_with_scale<Real, Device>)      \
  LACUNA_COMPILE(backward_without_waiting<Real, Device>) \
  LACUNA_COMPILE(backward_and_use<Real, Device>)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)
LACUNA_EACH_REAL_AND_DEVICE(INSTANTIATE_SCALED)

}  // namespace lacuna::detail

#include "graph/fuse.hpp"

#include "ops/convolve_op.hpp"
#include "ops/elementwise_ops.hpp"
#include "ops/fused_ops.hpp"
#include "ops/normalize_op.hpp"

#include <algorithm>

namespace lacuna::detail {
namespace {

/// Finds *chains*: a convolution or a sum, and the nodes that it takes in. Each chain becomes one
/// node, in the place of its last, where all its inputs exist.
class Fuser {
 public:
  Fuser(const Graph& graph, Fusion fusion)
      : graph_(graph),
        is_for_running_(fusion == Fusion::for_running),
        is_constant_(graph.find_constants()),
        readers_(graph.count_readers()),
        chains_(graph.nodes.size()),
        rewriter_(graph) {}

  Graph run() {
    for (int node = 0; node < graph_.size(); ++node) {
      extend_chain(node);
      if (graph_.forms[node].kind == ValueKind::tensor && !is_constant_[node]) latest_ = node;
    }
    for (int node = 0; node < graph_.size(); ++node) {
      if (!chains_[node].empty()) rewriter_.replace(node, merged(chains_[node]));
    }
    return without_dead_nodes(rewriter_.finish());
  }

 private:
  using Chain = std::vector<int>;

  template <class O>
  [[nodiscard]] const O* op_at(int node) const {
    return graph_.nodes[node].op.as<O>();
  }

  [[nodiscard]] bool is_plain_sum(int node) const {
    const auto* const combine = op_at<CombineOp>(node);
    if (combine == nullptr || combine->operation != Binary::add) return false;
    const Form& a = graph_.forms[graph_.nodes[node].inputs[0]];
    const Form& b = graph_.forms[graph_.nodes[node].inputs[1]];
    return a.set.node == b.set.node && a.channels == b.channels && a.scalar == b.scalar;
  }

  [[nodiscard]] const Activation* simple_activation(int node) const {
    const auto* const activate = op_at<ActivateOp>(node);
    return activate != nullptr && is_fusable(activate->activation) ? &activate->activation
                                                                   : nullptr;
  }

  /// Whether a convolution ends this chain, with nothing after it but batch norms.
  [[nodiscard]] bool is_linear(const Chain& chain) const {
    const auto* const convolve = op_at<ConvolveOp>(chain.front());
    return convolve != nullptr && convolve->activation.kind == Activation::Kind::none &&
           graph_.nodes[chain.front()].inputs[ConvolveOp::residual_input] == Node::absent &&
           (chain.size() == 1 || op_at<NormalizeOp>(chain.back()) != nullptr);
  }

  [[nodiscard]] bool can_fold(const Chain& chain, int node) const {
    const auto* const normalize = op_at<NormalizeOp>(node);
    const std::vector<int>& own = graph_.nodes[node].inputs;
    if (normalize == nullptr || normalize->norm.kind != Norm::Kind::batch || !is_linear(chain) ||
        own[NormalizeOp::mean_input] == Node::absent) {
      return false;
    }
    const std::vector<int>& convolution = graph_.nodes[chain.front()].inputs;
    Chain rows(own.begin() + 1, own.end());
    rows.push_back(convolution[ConvolveOp::bias_input]);
    const auto is_constant_row = [&](int value) {
      return value == Node::absent || (is_constant_[value] && graph_.forms[value].set.rows == 1 &&
                                       graph_.forms[value].channels == graph_.forms[node].channels);
    };
    return is_constant_[convolution[ConvolveOp::weights_input]] &&
           std::all_of(rows.begin(), rows.end(), is_constant_row);
  }

  [[nodiscard]] bool can_join(int value, int node) const {
    const Chain& chain = chains_[value];
    if (readers_[value] != 1 || is_constant_[value]) return false;
    if (is_plain_sum(node)) return is_for_running_ && value == latest_ && is_linear(chain);
    if (simple_activation(node) == nullptr) return can_fold(chain, node);
    const auto* const convolve = op_at<ConvolveOp>(chain.front());
    if (convolve != nullptr && convolve->activation.kind != Activation::Kind::none) return false;
    return is_linear(chain) || (is_for_running_ && is_plain_sum(chain.back()));
  }

  void extend_chain(int node) {
    const std::vector<int>& inputs = graph_.nodes[node].inputs;
    const std::size_t candidates = is_plain_sum(node) ? 2 : std::min<std::size_t>(inputs.size(), 1);
    for (std::size_t i = 0; i < candidates && chains_[node].empty(); ++i) {
      if (inputs[i] == Node::absent || graph_.reads_set(node, i)) continue;
      if (can_join(inputs[i], node)) chains_[node] = std::exchange(chains_[inputs[i]], {});
    }
    chains_[node].push_back(node);
  }

  void fold(const Node& norm, Node& convolution) {
    for (const bool is_bias : {false, true}) {
      int& values =
          convolution.inputs[is_bias ? ConvolveOp::bias_input : ConvolveOp::weights_input];
      Node folded{FoldNormOp{norm.op.as<NormalizeOp>()->norm.epsilon, is_bias}, norm.inputs,
                  norm.name};
      folded.inputs.front() = values;
      values = rewriter_.graph().add(std::move(folded));
    }
    convolution.int8.weight_ranges.clear();
  }

  static void add_residual(const Node& sum, std::size_t other, Node& convolution) {
    convolution.inputs[ConvolveOp::residual_input] = sum.inputs[other];
    const float range = convolution.int8.range(0) > 0 ? sum.int8.range(other) : 0;
    convolution.int8.input_ranges.resize(convolution.inputs.size());
    convolution.int8.input_ranges[ConvolveOp::residual_input] = range;
    convolution.int8.gives_int8 = sum.int8.gives_int8;
  }

  Node merged(const Chain& chain) {
    Node head = rewriter_.translated(chain.front());
    const Activation* const alone = simple_activation(chain.front());
    if (is_for_running_ && (alone != nullptr || is_plain_sum(chain.front()))) {
      if (head.type_name.empty()) head.type_name = head.op.about().name;
      head.op = ActivatedSumOp{alone != nullptr ? *alone : Activation::none()};
      head.inputs.resize(2, Node::absent);
    }
    for (std::size_t i = 1; i < chain.size(); ++i) {
      const Node next = rewriter_.translated(chain[i]);
      if (const Activation* const activation = simple_activation(chain[i])) {
        if (const auto* const convolve = head.op.as<ConvolveOp>()) {
          ConvolveOp activated = *convolve;
          activated.activation = *activation;
          head.op = activated;
        } else {
          head.op = ActivatedSumOp{*activation};
        }
      } else if (is_plain_sum(chain[i])) {
        add_residual(next, graph_.nodes[chain[i]].inputs[0] == chain[i - 1] ? 1 : 0, head);
      } else {
        fold(next, head);
      }
      head.value_name = next.value_name;
      if (is_for_running_) head.fused_names += "+" + next.name;
    }
    return head;
  }

  const Graph& graph_;
  bool is_for_running_;
  std::vector<bool> is_constant_;
  std::vector<int> readers_;
  std::vector<Chain> chains_;  ///< by their last node
  int latest_ = Node::absent;  ///< the last tensor so far that is no constant
  Rewriter rewriter_;
};

}  // namespace

Graph fuse(const Graph& graph, Fusion fusion) { return Fuser(graph, fusion).run(); }

}  // namespace lacuna::detail

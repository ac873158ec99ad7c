#include <lacuna/coords/kernel_map.hpp>
#include <lacuna/deploy/trace.hpp>

#include "autodiff/trace_notes.hpp"
#include "core/fail.hpp"
#include "core/instantiate.hpp"
#include "deploy/graph.hpp"
#include "kernels/conv_problem.hpp"

#include <utility>

namespace lacuna {
namespace {

using namespace detail;
using Tape = TapeNode<DefaultDevice>;
using Kind = TraceNote::Kind;
constexpr const char* name = "trace";

class Noting {
 public:
  explicit Noting(TraceNotes& notes) : outer_(std::exchange(trace_notes, &notes)) {}
  ~Noting() { trace_notes = outer_; }
  Noting(const Noting&) = delete;
  Noting& operator=(const Noting&) = delete;

 private:
  TraceNotes* outer_;
};

/// Turns the tape between an input and an output into a Graph.
class Translator {
 public:
  Translator(const Exec<DefaultDevice>& exec, const TraceNotes& notes, const Tape* input)
      : exec_(exec), notes_(notes), input_(input) {
    values_[input] = graph_.add_input("0");
  }

  Graph run(const Tape* output) {
    for (const auto& [age, step] : steps_to(output)) values_[step] = translate(*step);
    graph_.outputs = {values_.at(output)};
    return std::move(graph_);
  }

 private:
  /// The inputs that are features, and not parameters.
  [[nodiscard]] std::vector<const Tape*> sources_of(const Tape& step) const {
    constexpr std::size_t residual_place = 3;
    const TraceNote& note = notes_.at(step.age);
    const bool has_parameters = note.kind == Kind::convolution || note.kind == Kind::affine;
    std::vector<const Tape*> sources;
    for (std::size_t i = 0; i < step.inputs.size(); ++i) {
      if (has_parameters && i != 0 && !(i == residual_place && note.has_residual)) continue;
      sources.push_back(step.inputs[i].node.get());
    }
    return sources;
  }

  std::map<std::uint64_t, const Tape*> steps_to(const Tape* output) {
    std::map<std::uint64_t, const Tape*> steps;
    for (std::vector<const Tape*> open = {output}; !open.empty();) {
      const Tape* const step = open.back();
      open.pop_back();
      if (++readers_[step] > 1 || step == input_) continue;
      if (step == nullptr || step->is_leaf) {
        fail(name,
             "the module uses features that do not come from its input, which a model cannot hold");
      }
      if (notes_.count(step->age) == 0) {
        fail(name, "the module uses the operation '", step->name,
             "' in a way that a model cannot hold; expected only convolutions, batch norm in ",
             "evaluation, activations, and sums and concatenations on one set");
      }
      steps[step->age] = step;
      for (const Tape* const source : sources_of(*step)) open.push_back(source);
    }
    return steps;
  }

  int append(Node::Op op, std::vector<int> inputs, std::optional<ConvParameters> conv = {}) {
    const std::string number = std::to_string(graph_.values.size());
    Node node{op, (conv ? "conv" : name_of(op)) + number, std::move(inputs)};
    node.convolution = std::move(conv);
    if (op == Node::Op::relu) node.activation = Activation::relu();
    return graph_.add_node(std::move(node), number);
  }

  Node& maker_of(int value) { return graph_.nodes[value - 1]; }

  /// Whether a convolution made this value, and can take on more work since nothing else reads it.
  [[nodiscard]] bool is_open(int value, bool has_one_reader) const {
    const Node* const maker = graph_.maker_of(value);
    return has_one_reader && maker != nullptr && maker->convolution &&
           maker->activation.kind == Activation::Kind::none;
  }

  int append_identity(int value, std::int32_t channels) {
    return append(Node::Op::convolution, {value},
                  ConvParameters{Geometry::submanifold(1), channels, channels,
                                 std::vector<double>(channels, 1)});
  }

  int activate(int value, bool has_one_reader, std::int32_t channels,
               const Activation& activation) {
    if (activation.kind == Activation::Kind::none) return value;
    if (!is_fusable(activation)) {
      fail(name, "the module has an activation that a model cannot hold; expected ReLU, leaky ",
           "ReLU or sigmoid");
    }
    if (!is_open(value, has_one_reader)) {
      if (activation.kind == Activation::Kind::relu) return append(Node::Op::relu, {value});
      value = append_identity(value, channels);
    }
    maker_of(value).activation = activation;
    return value;
  }

  int fold(int value, bool has_one_reader, const TraceNote& note) {
    const auto channels = static_cast<std::int32_t>(note.weights.size());
    if (!is_open(value, has_one_reader)) value = append_identity(value, channels);
    ConvParameters& conv = maker_of(value).convolution.value();
    const std::size_t filter_size = conv.filter_size();
    conv.bias.resize(channels);
    for (std::size_t i = 0; i < conv.weights.size(); ++i) {
      conv.weights[i] *= note.weights[i / filter_size];
    }
    for (std::int32_t c = 0; c < channels; ++c) {
      conv.bias[c] = conv.bias[c] * note.weights[c] + note.bias[c];
    }
    return value;
  }

  /// For an inverse convolution, the node that made its input's set from its output's.
  [[nodiscard]] std::optional<int> partner_of(const Tape& step, const Tape& source,
                                              const Geometry& geometry) const {
    for (const auto& [forward, node] : strided_) {
      if (same_coords(forward->coords, source.coords) &&
          same_coords(sources_of(*forward).front()->coords, step.coords) &&
          notes_.at(forward->age).geometry.value().inverse() == geometry) {
        return node;
      }
    }
    if (same_coords(step.coords, output_coords(exec_, source.coords, geometry)))
      return std::nullopt;
    fail(name, "the module convolves onto a given set, which a model cannot hold");
  }

  int convolve(const Tape& step, const TraceNote& note, const std::vector<const Tape*>& sources) {
    ConvParameters conv{note.geometry.value(), note.groups, step.channels, note.weights, note.bias};
    conv.partner = partner_of(step, *sources.front(), conv.geometry);
    if (conv.geometry.support() == Support::submanifold && conv.geometry.is_transposed()) {
      fail(name, "the module has a transposed submanifold convolution, which a model cannot hold");
    }
    if (!conv.partner && same_coords(step.coords, sources.front()->coords) &&
        conv.geometry.taps() == 1) {
      conv.geometry = Geometry::submanifold(1);
    }
    if (!conv.partner && conv.geometry.support() != Support::submanifold) {
      strided_.emplace_back(&step, static_cast<int>(graph_.nodes.size()));
    }
    int value = append(Node::Op::convolution, {values_.at(sources.front())}, std::move(conv));
    if (note.has_residual) value = append(Node::Op::add, {value, values_.at(sources.back())});
    return activate(value, true, step.channels, note.activation);
  }

  int translate(const Tape& step) {
    const TraceNote& note = notes_.at(step.age);
    const std::vector<const Tape*> sources = sources_of(step);
    if (note.kind == Kind::convolution) return convolve(step, note, sources);
    std::vector<int> inputs(sources.size());
    for (std::size_t i = 0; i < sources.size(); ++i) inputs[i] = values_.at(sources[i]);
    const bool has_one_reader = readers_.at(sources.front()) == 1;
    if (note.kind == Kind::affine) return fold(inputs.front(), has_one_reader, note);
    if (note.kind != Kind::activation) {
      return append(note.kind == Kind::add ? Node::Op::add : Node::Op::concat, inputs);
    }
    // Passing a shared value on unchanged would let a later step fold itself into it.
    if (note.activation.kind == Activation::Kind::none && !has_one_reader) {
      return append_identity(inputs.front(), step.channels);
    }
    return activate(inputs.front(), has_one_reader, step.channels, note.activation);
  }

  const Exec<DefaultDevice>& exec_;
  const TraceNotes& notes_;
  const Tape* input_;
  Graph graph_;
  std::map<const Tape*, int> values_;
  std::map<const Tape*, int> readers_;
  std::vector<std::pair<const Tape*, int>> strided_;  ///< with their nodes
};

bool is_bounded(const Domain& domain) { return domain == Domain::bounded(domain.extents()); }

template <class T>
constexpr WeightType weight_type_of = std::is_same_v<T, double> ? WeightType::float64
                                      : std::is_same_v<T, half> ? WeightType::float16
                                                                : WeightType::float32;

/// Folding is done in double. A module of any other type holds its parameters in float.
Graph in_precision(Graph graph, WeightType type) {
  graph.weight_type = type;
  for (Node& node : graph.nodes) {
    if (!node.convolution || type == WeightType::float64) continue;
    for (double& weight : node.convolution->weights) weight = static_cast<float>(weight);
    for (double& bias : node.convolution->bias) bias = static_cast<float>(bias);
  }
  return graph;
}

Model finish(Graph graph, std::int32_t channels, const Domain& input, const Domain& output,
             const TraceOptions& options) {
  graph.is_xyz = options.order == AxisOrder::xyz;
  graph.inputs.front().channels = channels;
  if (is_bounded(input)) graph.inputs.front().grid = input.extents();
  if (options.has_dense_output) {
    if (!is_bounded(input)) fail(name, "a dense output needs an example on a bounded grid");
    Node scatter{Node::Op::scatter_dense, "scatter", graph.outputs};
    scatter.dense_extents = output.extents();
    graph.outputs = {graph.add_node(scatter, std::to_string(graph.values.size()))};
  }
  return ModelAccess::model(std::move(graph));
}

}  // namespace

template <class T>
Model trace(const Exec<DefaultDevice>& exec, nn::Module<T>& module, const SparseTensor<T>& example,
            const TraceOptions& options) {
  if (module.is_training()) fail(name, "got a module in training mode; call eval() first");
  if (!is_recording()) fail(name, "cannot follow a module within NoGradient");
  TraceNotes notes;
  const Noting noting(notes);
  const auto x = Variable<T>::leaf(exec, example);
  const Variable<T> y = module(exec, x);
  Graph graph = Translator(exec, notes, TapeAccess::node(x).get()).run(TapeAccess::node(y).get());
  return finish(in_precision(std::move(graph), weight_type_of<T>), example.channels(),
                example.coords().domain(), y.coords().domain(), options);
}

#define INSTANTIATE(T, Device) LACUNA_COMPILE(trace<T>)
LACUNA_EACH_SCALAR(INSTANTIATE, DefaultDevice)

}  // namespace lacuna

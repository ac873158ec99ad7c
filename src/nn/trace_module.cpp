#include "nn/trace_module.hpp"

#include <lacuna/ops/batch.hpp>
#include <lacuna/ops/elementwise.hpp>
#include <lacuna/ops/selection.hpp>

#include "autodiff/node.hpp"
#include "core/buffer.hpp"
#include "core/frame_reads.hpp"
#include "core/instantiate.hpp"
#include "distributed/collectives.hpp"
#include "graph/replay.hpp"
#include "graph/tracer.hpp"
#include "nn/bound_graph.hpp"

#include <algorithm>

namespace lacuna::detail {
namespace {

constexpr const char* name = "trace";

template <class T, class Device>
using Tensors = std::vector<SparseTensor<T, Device>>;

template <class T, class Device>
InputOp input_like(const Tensors<T, Device>& examples, std::size_t index) {
  const CoordinateSet<Device>& set = examples[index].coords();
  InputOp input{examples[index].channels(), set.domain(), is_list(set), -1, set.stride_4d(),
                set.refinement_4d()};
  if (input.is_list && set.batch_size() != 1) {
    fail(name, "got input ", index, " on sample_list(), expected one on a grid or on row_list()");
  }
  // Lists of equal length are one set by chance, so each stays an input of its own.
  for (std::size_t other = index; other-- > 0 && !input.is_list;) {
    if (same_coords(set, examples[other].coords())) input.cells_of = static_cast<int>(other);
  }
  return input;
}

template <class T, class Device>
struct Traced {
  Graph graph;
  Tensors<T, Device> outputs;
  std::string frame_read;  ///< see FrameReads
};

template <class Real, class Device>
auto names_in(const nn::ModuleTree<Real, Device>& module) {
  using Parts = typename ModuleAccess::Types<Real, Device>::Parts;
  std::map<const void*, typename Tracer<Device>::Named> names;
  for (const auto& [path, tensor] : live_tensors(module)) {
    const void* const mask = tensor.mask() != nullptr ? tensor.mask()->tiles().data() : nullptr;
    names.insert({tensor.value.features().data(), {path, tensor.is_buffer, mask}});
  }
  for (const auto& [path, counter] : Parts::all_counters(module))
    names.insert({&counter->value, {path, true}});
  return names;
}

template <class T, class Device>
Traced<T, Device> follow(const Exec<Device>& exec, nn::Module<T, Device>& module,
                         const Tensors<T, Device>& examples, bool is_for_checkpoint) {
  Traced<T, Device> traced;
  traced.graph.scalar = scalar_type_of<T>;
  Tracer<Device> tracer(exec, traced.graph, names_in(module), is_for_checkpoint);
  const Recording recording;
  std::vector<Variable<T, Device>> inputs;
  for (std::size_t i = 0; i < examples.size(); ++i) {
    // Where nothing needs a gradient, no rule takes a copy of the weights.
    inputs.push_back(is_for_checkpoint
                         ? Variable<T, Device>(exec, examples[i], Memory::share)
                         : Variable<T, Device>::leaf(exec, examples[i], Memory::share));
    tracer.mark(inputs.back(), tracer.add(input_like(examples, i), {}));
  }
  std::vector<Variable<T, Device>> outputs;
  {
    const typename Tracer<Device>::Scope scope(&tracer);
    const FrameReads reads;
    outputs = module(exec, inputs);
    traced.frame_read = reads.first();
  }
  if (outputs.empty()) fail(name, "the module gives no output");
  for (const auto& y : outputs) {
    traced.graph.outputs.push_back(tracer.value_of(y));
    traced.outputs.push_back(y.tensor());
  }
  traced.graph = without_dead_nodes(traced.graph);
  return traced;
}

/// How far a second input departs from the example. Its values always do.
enum class Change {
  samples,  ///< grids get as many samples again, with fewer cells, and lists become shorter
  cells,    ///< grids lose cells
  values,
};

template <class T, class Device>
SparseTensor<T, Device> thinned(const Exec<Device>& exec, const SparseTensor<T, Device>& x) {
  std::vector<std::uint8_t> keep(x.capacity());
  for (std::size_t row = 0; row < keep.size(); ++row) keep[row] = row % 3 != 1 ? 1 : 0;
  const auto mask = upload<Device>(exec, name, keep);
  return prune(exec, x, Vector<const std::uint8_t, Device>(mask.data, mask.size));
}

template <class T, class Device>
Tensors<T, Device> varied(const Exec<Device>& exec, const Graph& graph,
                          const Tensors<T, Device>& examples, Change change) {
  Tensors<T, Device> others;
  for (std::size_t i = 0; i < examples.size(); ++i) {
    const SetForm& set = graph.forms[i].set;
    auto x = scale(exec, examples[i], 0.75, 0.125);
    if (change == Change::samples) {
      x = set.is_list ? thinned(exec, x) : collate<T, Device>(exec, {thinned(exec, x), x});
    } else if (change == Change::cells && !set.is_list) {
      x = thinned(exec, x);
    }
    const bool shares_cells = set.node != static_cast<int>(i);
    others.push_back(shares_cells ? reindex(exec, x, others[set.node].coords()) : x);
  }
  return others;
}

template <class T, class Device>
bool have_same_bits(const Exec<Device>& exec, const SparseTensor<T, Device>& a,
                    const SparseTensor<T, Device>& b) {
  const auto bytes_of = [&](const SparseTensor<T, Device>& x) {
    return download<Device>(exec, reinterpret_cast<const char*>(x.features().data()),
                            std::int64_t{x.rows(exec)} * x.channels() * sizeof(T));
  };
  return bytes_of(a) == bytes_of(b);
}

/// Whether the same operations have other settings, which a result of zeros would hide.
bool differ_in_settings(const Graph& a, const Graph& b) {
  const auto is_same_kind = [](const Node& one, const Node& other) {
    return &one.op.type() == &other.op.type();
  };
  const auto is_same = [](const Node& one, const Node& other) {
    return to_text(one.op.attributes()) == to_text(other.op.attributes());
  };
  return std::equal(a.nodes.begin(), a.nodes.end(), b.nodes.begin(), b.nodes.end(), is_same_kind) &&
         !std::equal(a.nodes.begin(), a.nodes.end(), b.nodes.begin(), is_same);
}

/// A trace sees only operations. Whatever else the module works out from its input, such as a
/// factor from the number of rows or a branch on a value, it would hold as a constant. Returns
/// false if the module does not take these inputs.
template <class T, class Device>
bool check_on(const Exec<Device>& exec, nn::Module<T, Device>& module, const Graph& graph,
              const Tensors<T, Device>& others, bool is_for_checkpoint) {
  Traced<T, Device> expected;
  try {
    expected = follow(exec, module, others, is_for_checkpoint);
  } catch (const InvalidArgument&) {
    return false;  // such as a module with a parameter for each cell, or labels among its inputs
  }
  const NoGradient no_gradient;
  Values<Device> inputs;
  for (const auto& x : others) inputs.emplace_back(Variable<T, Device>(exec, x));
  const Values<Device> outputs =
      is_for_checkpoint ? BoundGraph<Accumulator<T>, Device>(exec, graph, module).run(exec, inputs)
                        : replay<Device>(exec, graph, inputs);
  bool is_same = outputs.size() == expected.outputs.size() &&
                 !(is_for_checkpoint && differ_in_settings(graph, expected.graph));
  for (std::size_t i = 0; is_same && i < outputs.size(); ++i) {
    is_same = have_same_bits(exec, variable_in<T, Device>(exec, outputs[i]).tensor(),
                             expected.outputs[i]);
  }
  if (!on_any_rank(others.front().coords().communicator(), name, !is_same)) return true;
  fail(name, "the module's operations on the example do not give its results on another input. ",
       "It must not take its settings or branches from rows(), batch_size(), item(), a count of "
       "its calls or ",
       "values that it reads or writes itself");
}

template <class T, class Device>
void check_on_varied(const Exec<Device>& exec, nn::Module<T, Device>& module, const Graph& graph,
                     const Tensors<T, Device>& examples, bool is_for_checkpoint) {
  for (const Change change : {Change::samples, Change::cells, Change::values}) {
    if (check_on(exec, module, graph, varied(exec, graph, examples, change), is_for_checkpoint))
      return;
  }
}

/// A branch that the example and the varied input take alike would pass check_on().
void refuse_frame_read(const Communicator& ranks, const std::string& read) {
  if (!on_any_rank(ranks, name, !read.empty())) return;
  fail(name, "the module calls ",
       read.empty() ? "rows(), batch_size() or item() on another rank" : read,
       ", and a graph cannot follow what that number decides in other frames. Keep the number in a "
       "tensor, as total() gives it, and choose with where(); or read it outside the module");
}

}  // namespace

template <class T, class Device>
Graph trace_module(const Exec<Device>& exec, nn::Module<T, Device>& module,
                   const std::vector<SparseTensor<T, Device>>& examples) {
  if (examples.empty()) fail(name, "got no example, expected one for each input");
  const typename Tracer<Device>::Scope pause(nullptr);
  auto [graph, outputs, frame_read] = follow(exec, module, examples, false);
  outputs.clear();
  // The last one is the nearest to the output, and an earlier one may only feed it.
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (const auto* const foreign = node->op.template as<ForeignOp>()) foreign->refuse(node->name);
  }
  check_on_varied(exec, module, graph, examples, false);
  refuse_frame_read(examples.front().coords().communicator(), frame_read);
  return std::move(graph);
}

template <class T, class Device>
Graph trace_for_checkpoint(const Exec<Device>& exec, nn::Module<T, Device>& module,
                           const std::vector<SparseTensor<T, Device>>& examples,
                           const std::vector<SparseTensor<T, Device>>& others) {
  auto [graph, outputs, frame_read] = follow(exec, module, examples, true);
  outputs.clear();
  if (!others.empty() && !check_on(exec, module, graph, others, true))
    check_on_varied(exec, module, graph, examples, true);
  refuse_frame_read(examples.front().coords().communicator(), frame_read);
  return std::move(graph);
}

#define INSTANTIATE(T, Device)            \
  LACUNA_COMPILE(trace_module<T, Device>) \
  LACUNA_COMPILE(trace_for_checkpoint<T, Device>)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail

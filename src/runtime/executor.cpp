#include "runtime/executor.hpp"

#include <lacuna/coords/row_list.hpp>
#include <lacuna/core/detail/call_name.hpp>

#include "coords/neighbor_table.hpp"
#include "coords/set_access.hpp"
#include "distributed/collectives.hpp"
#include "graph/replay.hpp"
#include "io/digest.hpp"
#include "ops/convolve_op.hpp"
#include "ops/fused_ops.hpp"
#include "ops/run_convolution.hpp"
#include "ops/set_ops.hpp"
#include "runtime/quantize.hpp"
#include "runtime/row_kernels.hpp"

namespace lacuna::detail {
namespace {

Held held_value(const Value<DefaultDevice>& value) {
  if (value.kind() != ValueKind::tensor) return {value};
  return std::visit([](const auto& x) { return held_tensor(x.tensor()); }, value.variable());
}

std::int64_t digest_of(const Graph& graph) {
  Digest digest;
  for (const Node& node : graph.nodes) {
    const auto* const constant = node.op.as<ConstantOp>();
    const std::string text =
        node.op.about().name + (constant != nullptr ? "" : to_text(node.op.attributes()));
    digest.add(text.data(), text.size()).add(node.inputs).add(node.int8.input_ranges);
    if (constant != nullptr) digest.add(constant->values);
  }
  return digest.value();
}

const Communicator& ranks_of(const std::vector<CoordinateSet<>>& sets) {
  const auto shared = std::find_if(sets.begin(), sets.end(), [](const CoordinateSet<>& set) {
    return set.communicator().is_distributed();
  });
  return (shared != sets.end() ? *shared : sets.front()).communicator();
}

}  // namespace

Executor::Executor(const Instance& exec, const Graph& graph, const ExecutorSettings& settings)
    : plan_(make_plan(graph, settings)),
      wanted_(settings.kernel),
      axes_(settings.axes),
      digest_(digest_of(plan_.graph)),
      layers_(plan_.graph.nodes.size()),
      constants_(plan_.graph.nodes.size()) {
  const Graph& own = plan_.graph;
  const std::vector<bool> is_raw = find_raw_values(own);
  std::vector<bool> is_read(own.nodes.size());
  for (const Plan::Output& output : plan_.outputs) is_read[output.value] = true;
  for (int node = 0; node < own.size(); ++node) {
    const std::vector<int>& inputs = own.nodes[node].inputs;
    has_own_kernel_.push_back(has_own_kernel(own, node));
    const bool is_layer = has_own_kernel_.back() && own.nodes[node].op.as<ConvolveOp>() != nullptr;
    if (is_layer) layers_[node] = upload_layer(exec, plan_, node, is_raw[inputs.front()], settings);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const bool is_uploaded =
          is_layer && (i == ConvolveOp::weights_input || i == ConvolveOp::bias_input);
      if (inputs[i] != Node::absent && !is_uploaded) is_read[inputs[i]] = true;
    }
  }
  for (int node = 0; node < own.size(); ++node) {
    const auto* const constant = own.nodes[node].op.as<ConstantOp>();
    if (constant != nullptr && is_read[node]) {
      constants_[node] = held_value(upload_constant<DefaultDevice>(exec, *constant));
    } else if (own.nodes[node].op.as<RowListOp>() != nullptr) {
      constants_[node] = {own.nodes[node].op.call<DefaultDevice>(exec, {})};
    }
  }
  wait_for(exec);
}

bool Executor::computes(int node) const {
  return graph().forms[node].kind == ValueKind::tensor &&
         graph().nodes[node].op.type().has_kernel();
}

void Executor::check_grids(const FrameValues& inputs) const {
  std::vector<Domain> grids;
  grids.reserve(inputs.size());
  for (const Held& input : inputs) grids.push_back(input.set().domain());
  with_inputs(graph(), {}, grids);
}

FrameValues Executor::start(FrameValues inputs) const {
  FrameValues values = constants_;
  std::move(inputs.begin(), inputs.end(), values.begin());
  return values;
}

void Executor::walk(FrameValues& values, const std::function<void(int node)>& step) const {
  run_nodes(graph(), plan_.expiring, values, [&](int node) {
    const Op& op = graph().nodes[node].op;
    if (!op.type().has_kernel() || op.as<RowListOp>() != nullptr) return;
    try {
      step(node);
    } catch (const Error&) {
      rethrow_at(graph().nodes[node]);
    }
  });
}

KernelChoice Executor::convolve(const Instance& exec, int node, FrameValues& values,
                                std::int32_t* overflow) const {
  const std::vector<int>& inputs = graph().nodes[node].inputs;
  const Geometry& geometry = graph().nodes[node].op.as<ConvolveOp>()->geometry;
  const CoordinateSet<> from = values[inputs.front()].set();
  const CoordinateSet<> onto = values[node].set();
  check_target(ConvolveOp::info.function, from, geometry, onto);
  const LayerWeights& layer = layers_[node];
  ConvProblem problem = layer.problem;
  problem.input = values[inputs.front()].features.data;
  if (const int residual = inputs[ConvolveOp::residual_input]; residual != Node::absent) {
    problem.residual = values[residual].features.data;
  }
  problem.output = values[node].features.data;
  problem.overflow = overflow;
  const Buffer<char> expanded =
      layer.needs_expanding() ? expand_weights(exec, layer) : Buffer<char>();
  if (expanded.owner) problem.weights = expanded.data;
  KernelPlan kernel = layer.kernel;
  if (layer.panels.data != nullptr &&
      takes_sparse_cores<DefaultDevice>(
          exec, layer.shape(geometry.taps(), rows_of_all_ranks(exec, onto)), wanted_)) {
    problem.weights = layer.panels.data;
    kernel.kernel = Kernel::wgmma_sparse;
  }
  return run_convolution<DefaultDevice>(exec, {from, geometry, onto, Algorithm::precomputed},
                                        problem, kernel);
}

void Executor::sum(const Instance& exec, int node, FrameValues& values,
                   std::int32_t* overflow) const {
  const Node& own = graph().nodes[node];
  const auto term = [&](int value) {
    if (value == Node::absent) return SumTerm();
    return SumTerm{values[value].features.data, plan_.storage[value].type,
                   plan_.storage[value].step};
  };
  const Storage& result = plan_.storage[node];
  const ActivatedSum problem{term(own.inputs[0]),
                             term(own.inputs[1]),
                             own.op.as<ActivatedSumOp>()->activation,
                             values[node].features.data,
                             result.type,
                             1 / result.step,
                             overflow};
  run_sum(exec, graph().forms[node].scalar, problem, row_count(exec, values[node].set()),
          result.channels);
}

void Executor::call(const Instance& exec, int node, const Op& op, FrameValues& values) const {
  const std::vector<int>& inputs = graph().nodes[node].inputs;
  Values<DefaultDevice> arguments(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] == Node::absent) continue;
    const Held& input = values[inputs[i]];
    const Storage& storage = plan_.storage[inputs[i]];
    arguments[i] = op.slot(i).kind != ValueKind::tensor
                       ? input.handle
                       : with_scalar(storage.type, [&](auto zero) -> Value<DefaultDevice> {
                           using T = decltype(zero);
                           return Variable<T>(exec, borrowed_tensor<T>(input, storage.channels));
                         });
  }
  Held result = held_value(op.call<DefaultDevice>(exec, arguments));
  // A result that is its input's memory must keep that alive.
  for (const int input : inputs) {
    if (input == Node::absent || values[input].features.data != result.features.data) continue;
    if (values[input].features.owner) result.features.owner = values[input].features.owner;
  }
  values[node] = std::move(result);
}

void Executor::scan(const Instance& exec, int node, const FrameValues& values,
                    std::int32_t* flag) const {
  const Storage& storage = plan_.storage[node];
  if (flag == nullptr || graph().forms[node].kind != ValueKind::tensor ||
      storage.type != ScalarType::f16 || graph().nodes[node].op.about().has(OpInfo::stays_finite)) {
    return;
  }
  scan_halves(exec, values[node].features.data, row_count(exec, values[node].set()),
              storage.channels, flag);
}

KernelChoice Executor::run_node(const Instance& exec, int node, FrameValues& values,
                                std::int32_t* overflow,
                                std::optional<std::int32_t> capacity) const {
  const Op& op = graph().nodes[node].op;
  if (!has_own_kernel_[node]) {
    call(exec, node, capacity ? with_capacity(op, *capacity) : op, values);
    scan(exec, node, values, overflow);
    return {};
  }
  const Storage& storage = plan_.storage[node];
  Held& result = values[node];
  result.handle = values[storage.set].set();
  if (!result.features.owner && result.features.data == nullptr) {
    result.features = allocate_bytes<DefaultDevice>(exec, "Engine",
                                                    result.set().capacity() * storage.row_bytes());
  }
  if (op.as<ConvolveOp>() != nullptr) return convolve(exec, node, values, overflow);
  sum(exec, node, values, overflow);
  return {};
}

void Executor::place_output(int node, const std::vector<Buffer<char>>& places,
                            FrameValues& values) const {
  if (!has_own_kernel_[node]) return;
  const Storage& storage = plan_.storage[node];
  for (std::size_t i = 0; i < places.size(); ++i) {
    if (plan_.outputs[i].value == node && !plan_.outputs[i].dense && places[i].data != nullptr &&
        places[i].size == values[storage.set].set().capacity() * storage.row_bytes()) {
      values[node].features = places[i];
    }
  }
}

FrameValues Executor::run(const Instance& exec, FrameValues inputs,
                          const std::function<void(int, const FrameValues&)>& observe,
                          const std::vector<Buffer<char>>& places) const {
  std::vector<CoordinateSet<>> sets;
  for (const Held& input : inputs) sets.push_back(input.set());
  const Communicator& ranks = ranks_of(sets);
  return ranks.together([&] {
    compare(ranks, "Model", "the model, its weights or its precision",
            {digest_, static_cast<int>(graph().scalar)});
    FrameValues values = start(std::move(inputs));
    // A kernel's own flag would also count the partial sums on a rank's rim, which are replaced.
    const auto flags = upload<DefaultDevice>(
        exec, "Model",
        std::vector<std::int32_t>(graph().scalar == ScalarType::f16 ? graph().nodes.size() : 0));
    const auto check = [&](int node) {
      if (flags.size > 0) scan(exec, node, values, flags.data + node);
    };
    for (int input = 0; input < graph().input_count(); ++input) check(input);
    walk(values, [&](int node) {
      place_output(node, places, values);
      run_node(exec, node, values);
      check(node);
      if (observe && computes(node)) observe(node, values);
    });
    if (flags.size > 0) {
      const auto own = download<DefaultDevice>(exec, flags.data, flags.size);
      std::vector<std::int64_t> all(own.begin(), own.end());
      all_reduce(ranks, "Model", all, Combine::max);
      check_overflows(std::vector<std::int32_t>(all.begin(), all.end()).data());
    }
    return values;
  });
}

FrameValues Executor::derive_sets(const Instance& exec, FrameValues inputs) const {
  FrameValues values = start(std::move(inputs));
  walk(values, [&](int node) {
    const Node& own = graph().nodes[node];
    const Form& form = graph().forms[node];
    if (form.kind == ValueKind::tensor) {
      values[node].handle =
          form.set.node == node ? row_list(exec, form.set.rows) : values[form.set.node].set();
      if (own.op.as<AlignOp>() != nullptr) {
        check_same_cells(exec, values[own.inputs.front()].set(), values[node].set());
      }
    } else if (form.set.node == node) {
      run_node(exec, node, values);
    }
  });
  return values;
}

void Executor::check_overflows(const std::int32_t* flags) const {
  constexpr const char* way_out =
      "float16, which ends at 65504; run it in float32 (--precision=f32, Engine<float> or "
      "LACUNA_FLOAT32)";
  const auto first = static_cast<int>(std::find(flags, flags + graph().size(), 1) - flags);
  if (first < graph().input_count()) {
    fail("Model", "input '", graph().value_name(first),
         "' has a value that is not finite, or overflows ", way_out);
  }
  if (first < graph().size()) {
    fail("Model", graph().nodes[first].label(), " overflows ", way_out,
         ", or scale the features as they were in training");
  }
}

DenseForm Executor::form_of(const Plan::Output& output, const CoordinateSet<>& set) const {
  return dense_form(graph(), output.dense.value(), axes_, set.batch_size(), set.domain());
}

}  // namespace lacuna::detail

#include "deploy/network.hpp"

#include <lacuna/coords/kernel_map.hpp>

#include "coords/set_access.hpp"
#include "deploy/row_kernels.hpp"
#include "distributed/collectives.hpp"
#include "ops/run_convolution.hpp"

namespace lacuna::detail {
namespace {

using Kind = Plan::Step::Kind;

void check_same_sites(const Instance& exec, const Node& node, const CoordinateSet<>& from,
                      const CoordinateSet<>& onto) {
  const std::int64_t shared = KernelMap<>(exec, from, Geometry::submanifold(1), onto).pairs(exec);
  if (shared == from.global_rows(exec) && shared == onto.global_rows(exec)) return;
  fail("Model", node.label(), " has inputs on ", onto.global_rows(exec), " and ",
       from.global_rows(exec), " sites, of which ", shared, " are shared; expected the same sites");
}

}  // namespace

Network::Network(const Instance& exec, std::shared_ptr<const Graph> graph,
                 const NetworkSettings& settings)
    : graph_(std::move(graph)),
      plan_(make_plan(*graph_, settings)),
      scalar_(settings.scalar),
      wanted_(settings.kernel) {
  for (const Plan::Step& step : plan_.steps) {
    layers_.push_back(step.kind == Kind::blend ? LayerWeights()
                                               : upload_layer(exec, plan_, step, settings));
  }
}

Sets Network::derive_sets(const Instance& exec, Sets sets) const {
  std::vector<Domain> domains;
  for (const CoordinateSet<>& set : sets) domains.push_back(set.domain());
  set_domains(*graph_, domains);
  for (const Graph::SetRule& rule : graph_->set_rules) {
    sets.push_back(output_coords(exec, sets[rule.source], rule.geometry));
  }
  for (const Plan::Step& step : plan_.steps) {
    if (step.kind != Kind::align) continue;
    check_same_sites(exec, *step.node, sets[plan_.values[step.inputs.front()].set],
                     sets[plan_.values[step.output].set]);
  }
  return sets;
}

KernelChoice Network::run_step(const Instance& exec, std::size_t index, const CoordinateSet<>& from,
                               const CoordinateSet<>& onto, Features& features,
                               std::int32_t* overflow) const {
  const Plan::Step& step = plan_.steps[index];
  const Plan::Value& result = plan_.values[step.output];
  const bool has_second = step.inputs.size() == 2;
  features.resize(plan_.values.size());
  Buffer<char>& output = features[step.output];
  if (!output.owner) {
    output = allocate_bytes<DefaultDevice>(exec, "Engine", onto.capacity() * result.row_bytes());
  }
  if (step.kind == Kind::blend) {
    const auto input = [&](int value) {
      return BlendInput{features[value].data, plan_.values[value].type, plan_.values[value].step};
    };
    const Blend blend{input(step.inputs.front()),
                      has_second ? input(step.inputs.back()) : BlendInput(),
                      step.activation,
                      output.data,
                      result.type,
                      1 / result.step,
                      result.channels,
                      step.first_channel,
                      overflow};
    run_blend(exec, scalar_, blend, row_count(exec, onto),
              plan_.values[step.inputs.front()].channels);
    return {};
  }

  const LayerWeights& layer = layers_[index];
  ConvProblem problem = layer.problem;
  problem.input = features[step.inputs.front()].data;
  problem.residual = has_second ? features[step.inputs.back()].data : nullptr;
  problem.output = output.data;
  problem.overflow = overflow;
  const Buffer<char> expanded =
      layer.needs_expanding() ? expand_weights(exec, layer) : Buffer<char>();
  if (expanded.owner) problem.weights = expanded.data;
  const Geometry geometry = step.geometry();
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

void Network::expire(std::size_t index, Features& features) const {
  for (const int value : plan_.steps[index].expiring) features[value] = {};
}

Features Network::run(
    const Instance& exec, const Sets& sets, Features features,
    const std::function<void(const Plan::Step&, const Features&)>& observe) const {
  return together(sets.front(), [&] {
    // A kernel's own flag would also count the partial sums on a rank's rim, which are replaced.
    const auto flags = upload<DefaultDevice>(
        exec, "Model",
        std::vector<std::int32_t>(scalar_ == ScalarType::f16 ? overflow_flags() : 0));
    const auto scan = [&](int value, std::size_t flag) {
      const Plan::Value& form = plan_.values[value];
      if (form.type != ScalarType::f16) return;
      scan_halves(exec, features[value].data, row_count(exec, sets[form.set]), form.channels,
                  flags.data + flag);
    };
    const int inputs = graph_->value_of(0);
    for (int input = 0; input < inputs; ++input) scan(input, input);
    for (std::size_t i = 0; i < plan_.steps.size(); ++i) {
      const Plan::Step& step = plan_.steps[i];
      run_step(exec, i, sets[plan_.values[step.inputs.front()].set],
               sets[plan_.values[step.output].set], features);
      // A concatenation makes no new number, and its output is not whole until its last step.
      if (step.node->op != Node::Op::concat) scan(step.output, inputs + i);
      if (observe) observe(step, features);
      expire(i, features);
    }
    if (flags.size > 0) {
      const auto own = download<DefaultDevice>(exec, flags.data, flags.size);
      std::vector<std::int64_t> all(own.begin(), own.end());
      all_reduce(sets.front().communicator(), "Model", all, Combine::max);
      check_overflows(std::vector<std::int32_t>(all.begin(), all.end()).data());
    }
    return std::move(features);
  });
}

void Network::check_overflows(const std::int32_t* flags) const {
  constexpr const char* way_out =
      "float16, which ends at 65504; run it in float32 (--precision=f32, Engine<float> or "
      "LACUNA_FLOAT32)";
  const std::size_t inputs = graph_->inputs.size();
  const auto first =
      static_cast<std::size_t>(std::find(flags, flags + overflow_flags(), 1) - flags);
  if (first < inputs) {
    fail("Model", "input '", graph_->inputs[first].name,
         "' has a value that is not finite, or overflows ", way_out);
  }
  if (first < overflow_flags()) {
    fail("Model", plan_.steps[first - inputs].node->label(), " overflows ", way_out,
         ", or scale the features as they were in training");
  }
}

DenseForm Network::form_of(const Plan::Output& output, const CoordinateSet<>& set) const {
  return dense_form(*graph_, output.dense.value(), set.batch_size(),
                    plan_.values[output.value].channels, set.domain());
}

}  // namespace lacuna::detail

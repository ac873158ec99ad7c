#include "deploy/checkpoint_model.hpp"

#include <lacuna/io/checkpoint.hpp>

#include "core/allocate.hpp"
#include "core/fill.hpp"
#include "deploy/model_from_graph.hpp"
#include "deploy/stored_preprocessing.hpp"
#include "io/checkpoint_graph.hpp"
#include "nn/bound_graph.hpp"
#include "nn/masks.hpp"
#include "nn/training_layers.hpp"

#include <algorithm>
#include <set>

namespace lacuna::detail {
namespace {

template <class T>
Model traced_in(const Exec<DefaultDevice>& exec, const Checkpoint& checkpoint, const Domain& grid,
                const TraceOptions& options) {
  const auto network = rebuild<T>(exec, checkpoint);
  network->eval();
  // Every ready-made network starts with a convolution of one group.
  const std::int64_t channels = network->parameters().front().shape.back();
  const auto cell = allocate_matrix<std::int32_t, DefaultDevice>(exec, "trace", 1, 4);
  const auto features = allocate_matrix<T, DefaultDevice>(exec, "trace", 1, channels);
  fill<DefaultDevice>(exec, {with_zeros(cell), with_zeros(features)});
  return trace(exec, *network, make_sparse_tensor(exec, cell, features, SetOptions{grid}), options);
}

/// Those of an entry, with zeros for the weights that its mask drops.
std::vector<double> values_of(const nn::State& state, const std::string& name, bool is_prunable) {
  std::vector<double> values = state.at(name).values<double>();
  if (!is_prunable || state.count(name + "_mask") == 0) return values;
  const nn::Array& mask = state.at(name + "_mask");
  const nn::Shape& shape = state.at(name).shape();
  if (shape.size() < 2 || mask.shape() != mask_shape(shape) || 16 * mask.size() != values.size())
    fail("rebuild", "entry '", name, "_mask' does not fit its weights");
  const std::vector<std::uint16_t> tiles = mask_tiles(name + "_mask", mask);
  const std::size_t columns = 4 * mask.shape().back();
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::size_t row = i / columns;
    const std::size_t column = i % columns;
    const unsigned tile = tiles[row / 4 * (columns / 4) + column / 4];
    if ((tile >> (row % 4 * 4 + column % 4) & 1U) == 0) values[i] = 0;
  }
  return values;
}

void find_prunable(const SavedLayer& layer, const std::string& prefix,
                   std::set<std::string>& names) {
  if (layer.is_prunable && !layer.tensors.empty())
    names.insert(prefix + layer.tensors.front().name);
  for (const SavedLayer& child : layer.children)
    find_prunable(child, prefix + child.name + ".", names);
}

/// What it does in evaluation, with the values of the state in its constants.
Graph whole_graph(const SavedNetwork& network, const nn::State& state) {
  std::set<std::string> prunable;
  find_prunable(network.root, "", prunable);
  std::map<std::string, int> constants;
  const Graph graph = without_training_layers(network.graph);
  Rewriter rewriter(graph);
  for (int value = 0; value < graph.size(); ++value) {
    const std::string* const name = state_entry_of(graph.nodes[value]);
    if (name == nullptr) {
      rewriter.keep(value);
      continue;
    }
    // Each entry is copied once, however often a file names it.
    const auto [known, is_new] = constants.emplace(*name, Node::absent);
    if (is_new) {
      ConstantOp constant = *graph.nodes[value].op.as<ConstantOp>();
      constant.values = values_of(state, *name, prunable.count(*name) != 0);
      known->second = rewriter.graph().add({std::move(constant), {}, graph.nodes[value].name});
    }
    rewriter.replace(value, known->second);
  }
  return rewriter.finish();
}

/// With `grid` in place of the one that its inputs were saved on.
Graph on_grid(const Graph& graph, const Domain& grid) {
  std::vector<Domain> grids;
  std::optional<Domain> saved;
  for (int input = 0; input < graph.input_count(); ++input) {
    const SetForm& set = graph.forms[input].set;
    grids.push_back(set.is_list ? Domain() : grid);
    if (set.is_list || !set.domain) continue;
    if (set.domain->axes() != grid.axes() || saved.value_or(*set.domain) != *set.domain) {
      fail("Model", "got one grid of ", grid.axes(), " axes, but the network's inputs have other ",
           "axes or differ in their grids; leave it out, to keep those that they were saved on");
    }
    saved = set.domain;
  }
  return with_inputs(graph, {}, grids);
}

ModelData model_of_graph(const Exec<DefaultDevice>& exec, const Checkpoint& checkpoint,
                         const Domain& grid, const TraceOptions& options) {
  const SavedNetwork network = saved_network(checkpoint);
  const Graph graph = blaming(checkpoint, "model", [&] {
    return with_scalar_type(whole_graph(network, checkpoint.model),
                            sum_type_of(network.graph.scalar));
  });
  return model_from_graph(exec, grid == Domain() ? graph : on_grid(graph, grid), options);
}

}  // namespace

Model checkpoint_model(const Exec<DefaultDevice>& exec, const Checkpoint& checkpoint,
                       const Domain& grid, const TraceOptions& options,
                       std::string* why_no_points) {
  if (!is_ready_made(checkpoint.architecture))
    return ModelAccess::model(model_of_graph(exec, checkpoint, grid, options));
  const bool has_doubles = std::any_of(
      checkpoint.model.begin(), checkpoint.model.end(),
      [](const auto& entry) { return entry.second.type() == nn::ElementType::float64; });
  ModelData model = ModelAccess::data(
      (has_doubles ? traced_in<double> : traced_in<float>)(exec, checkpoint, grid, options));
  model.takes_segmentation_features =
      checkpoint.extras.count("class_ids") != 0 && checkpoint.extras.count("feature_centres") != 0;
  Model result = ModelAccess::model(std::move(model));
  if (!ModelAccess::data(result).takes_segmentation_features) return result;
  try {
    return result.with_preprocessing(preprocessing_in(checkpoint.extras));
  } catch (const InvalidArgument& error) {
    if (why_no_points != nullptr) *why_no_points = error.what();
    return result;
  }
}

}  // namespace lacuna::detail

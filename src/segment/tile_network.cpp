#include "segment/tile_network.hpp"

#include <lacuna/autodiff/operations.hpp>
#include <lacuna/deploy/trace.hpp>
#include <lacuna/ops/cross_entropy.hpp>
#include <lacuna/ops/selection.hpp>

#include "core/buffer.hpp"
#include "deploy/model_data.hpp"
#include "graph/fuse.hpp"
#include "graph/replay.hpp"
#include "ops/convolve_op.hpp"

#include <algorithm>

namespace lacuna::segment {
namespace {

using namespace lacuna::detail;

/// It shares the features, and so must not outlive `held`.
SparseTensor<float> tensor_of(const Instance& exec, const TileVoxels& tile, Buffer<float>& held) {
  const auto rows = static_cast<std::int64_t>(tile.coordinates.size() / 4);
  const auto cells = upload<DefaultDevice>(exec, "predict", tile.coordinates);
  held = upload<DefaultDevice>(exec, "predict", tile.features);
  return make_sparse_tensor(exec, Matrix<const std::int32_t>(cells.data, rows, 4),
                            Matrix<float>(held.data, rows, held.size / rows));
}

Graph graph_of(const Instance& exec, const Checkpoint& checkpoint, const Task& task) {
  const auto network = rebuild<float>(exec, checkpoint);
  network->eval();
  Buffer<float> held;
  const TileVoxels example{{}, {0, 0, 0, 0}, std::vector<float>(task.channels(), 1)};
  const Model model = trace(exec, *network, tensor_of(exec, example, held));
  Graph graph = fuse(ModelAccess::data(model).graph, Fusion::for_running);
  const std::int64_t outputs = graph.forms[graph.outputs.front()].channels;
  if (outputs != static_cast<std::int64_t>(task.class_ids.size())) {
    fail("segment", "the network has ", outputs, " outputs, but entry 'class_ids' has ",
         task.class_ids.size());
  }
  return graph;
}

/// Its rows keep their order.
CoordinateSet<> cropped(const Instance& exec, const CoordinateSet<>& set, const Box& box) {
  const auto narrow = [](const std::array<std::int64_t, 3>& corner) {
    const auto axis = [&corner](int i) {
      return static_cast<std::int32_t>(std::clamp<std::int64_t>(corner[i], INT32_MIN, INT32_MAX));
    };
    return Index3(axis(0), axis(1), axis(2));
  };
  const Index3 low = narrow(box.low);
  const Index3 high = narrow(box.high);
  if (low == Index3(INT32_MIN) && high == Index3(INT32_MAX)) return set;
  return crop_map(exec, set, low, high).output();
}

}  // namespace

TileNetwork::TileNetwork(const Instance& exec, const Checkpoint& checkpoint, const Task& task)
    : graph_(graph_of(exec, checkpoint, task)), field_(ReceptiveField::of(graph_)) {
  for (const Node& node : graph_.nodes) {
    const auto* const constant = node.op.as<ConstantOp>();
    constants_.push_back(constant != nullptr ? upload_constant<DefaultDevice>(exec, *constant)
                                             : Value());
  }
}

std::optional<Reach> TileNetwork::reach() const {
  return field_ ? std::optional(field_->reach()) : std::nullopt;
}

/// Tensors that the graph has on one set may by now lie on different parts of it. Each part has all
/// the cells that are needed, so any will do for the result.
TileNetwork::Value TileNetwork::run_for_core(const Instance& exec, int value, Values inputs,
                                             const Box& core) const {
  const Node& node = graph_.nodes[value];
  const auto is_on_own_set = [&](std::size_t i) {
    return inputs[i].kind() == ValueKind::tensor && !graph_.reads_set(value, i) &&
           graph_.forms[node.inputs[i]].set.node == graph_.forms[value].set.node;
  };
  std::optional<CoordinateSet<>> set;
  std::size_t first_row_by_row = 0;
  if (const auto* const convolution = node.op.as<ConvolveOp>()) {
    set = inputs[is_on_own_set(0) ? ConvolveOp::x_input : ConvolveOp::target_input].set();
    if (convolution->geometry.is_transposed())
      set = cropped(exec, *set, field_->needed(value, core));
    inputs[ConvolveOp::target_input] = *set;
    first_row_by_row = ConvolveOp::residual_input;
  } else {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (is_on_own_set(i) && (!set || inputs[i].set().capacity() < set->capacity()))
        set = inputs[i].set();
    }
  }
  for (std::size_t i = first_row_by_row; i < inputs.size(); ++i) {
    if (set && is_on_own_set(i) && !same_coords(inputs[i].set(), *set))
      inputs[i] = reindex(exec, variable_in<float>(exec, inputs[i]), *set);
  }
  return node.op.call(exec, inputs);
}

std::optional<std::vector<std::int32_t>> TileNetwork::classify(const Instance& exec,
                                                               const TileVoxels& tile) const {
  const NoGradient no_gradient;
  Buffer<float> held;
  const SparseTensor<float> input = tensor_of(exec, tile, held);
  const Override<DefaultDevice> step = [&](int value, const Values& inputs) {
    if (constants_[value].kind() != ValueKind::none || !field_) return constants_[value];
    return run_for_core(exec, value, inputs, tile.core);
  };
  const Values outputs = replay(exec, graph_, {Variable<float>(exec, input, Memory::share)}, step);
  const SparseTensor<float> scores = reindex(exec, variable_in<float>(exec, outputs[0]).tensor(),
                                             cropped(exec, input.coords(), tile.core));
  if (!std::isfinite(item(exec, total(exec, scores, Total::mean)))) return {};
  const auto best = argmax(exec, scores);
  return download<DefaultDevice>(exec, best.data(), scores.rows(exec));
}

}  // namespace lacuna::segment

#include "deploy/checkpoint_model.hpp"

#include <lacuna/io/checkpoint.hpp>

#include "core/allocate.hpp"
#include "core/fill.hpp"
#include "deploy/model_data.hpp"

#include <algorithm>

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

}  // namespace

Model checkpoint_model(const Exec<DefaultDevice>& exec, const Checkpoint& checkpoint,
                       const Domain& grid, const TraceOptions& options) {
  const bool has_doubles = std::any_of(
      checkpoint.model.begin(), checkpoint.model.end(),
      [](const auto& entry) { return entry.second.type() == nn::ElementType::float64; });
  ModelData model = ModelAccess::data(
      (has_doubles ? traced_in<double> : traced_in<float>)(exec, checkpoint, grid, options));
  model.takes_segmentation_features =
      checkpoint.extras.count("class_ids") != 0 && checkpoint.extras.count("feature_centres") != 0;
  return ModelAccess::model(std::move(model));
}

}  // namespace lacuna::detail

#include "deploy/classify.hpp"

#include <lacuna/ops/elementwise.hpp>

namespace lacuna::detail {

PointFrame::PointFrame(const Instance& exec, const Preprocessing& preprocessing,
                       const AnyPositions<DefaultDevice>& points, ScalarType scalar,
                       const VoxelizeOptions& options)
    : points_(exec, preprocessing, points, options) {
  const SparseTensor<float>& voxels = points_.voxels();
  features_ = scalar == ScalarType::f32 ? held_tensor(voxels) : with_scalar(scalar, [&](auto zero) {
    return held_tensor(convert<decltype(zero)>(exec, voxels));
  });
  // With the set itself, the engine would take the direct path.
  inputs_.push_back({voxels.coords().coordinates(exec).data(), features_.features.data,
                     voxels.capacity(), 4, voxels.channels()});
}

Vector<std::int32_t> PointFrame::classes(const Instance& exec, EngineCore& engine) const {
  const RawOutput& scores = engine.run(exec, inputs_).front();
  const Held held{features_.handle,
                  {static_cast<char*>(const_cast<void*>(scores.values)), 0, nullptr}};
  return with_scalar(scores.form.type, [&](auto zero) {
    return points_.classes(exec, borrowed_tensor<decltype(zero)>(held, scores.form.channels));
  });
}

}  // namespace lacuna::detail

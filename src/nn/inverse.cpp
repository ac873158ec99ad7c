#include "nn/inverse.hpp"

#include "coords/ancestors.hpp"
#include "coords/describe.hpp"
#include "coords/level.hpp"
#include "core/instantiate.hpp"

namespace lacuna::detail {
namespace {

constexpr const char* general_layer =
    "use a Convolution with the inverse() of the strided layer's Geometry, and call its onto()";

bool pair_the_same_cells(const Geometry& a, const Geometry& b) {
  return a.stride_4d() == b.stride_4d() && a.padding_4d() == b.padding_4d() &&
         a.dilation_4d() == b.dilation_4d() && a.is_transposed() == b.is_transposed();
}

/// The layers that have led from `source` to the level of `input`.
template <class Device>
auto layers_between(const CoordinateSet<Device>& source, const CoordinateSet<Device>& input) {
  const auto& state = Access::state(source);
  const std::lock_guard<std::recursive_mutex> lock(state->mutex);
  std::vector<typename SetState<Device>::Ancestor> layers;
  for (const auto& derived : state->derived) {
    const auto set = derived.set.lock();
    if (set && !derived.is_window && Level(set->options) == Level(input))
      layers.push_back({derived.geometry, state});
  }
  return layers;
}

template <class Layers, class Test>
Layers those(const Layers& layers, const Test& test) {
  Layers kept;
  std::copy_if(layers.begin(), layers.end(), std::back_inserter(kept), test);
  return kept;
}

}  // namespace

template <class Device>
Derivation<Device> layer_to_invert(const CoordinateSet<Device>& input, const Geometry& own,
                                   const CoordinateSet<Device>* target) {
  const char* const name = inverse_layer_name(own);
  check_axes(name, own, input.axes());
  const Index4 kernel = own.kernel_4d();
  const auto has_kernel = [&](const auto& layer) { return layer.geometry.kernel_4d() == kernel; };
  const auto ancestors = ancestors_of(input);
  auto layers = those(ancestors, has_kernel);
  if (target != nullptr) {
    const auto from_target = those(
        layers, [&](const auto& layer) { return layer.source.lock() == Access::state(*target); });
    if (!from_target.empty()) layers = from_target;
    if (layers.empty()) layers = those(layers_between(*target, input), has_kernel);
  }
  if (layers.empty() && !ancestors.empty()) {
    fail(name, "got a set made with kernel size ",
         describe(ancestors.front().geometry.kernel_4d(), input.axes()), ", expected ",
         describe(kernel, input.axes()));
  }
  if (layers.empty()) {
    fail(name, "got a set that no strided layer made, so its stride and padding are unknown; ",
         general_layer);
  }
  // The inverse layer has weights for every tap, even if its partner has a tap set.
  const Geometry geometry = layers.front().geometry.whole_window();
  auto source = layers.front().source.lock();
  for (const auto& layer : layers) {
    if (!pair_the_same_cells(layer.geometry, geometry)) {
      fail(name, "got cells from layers that differ in stride, padding or dilation; ",
           general_layer);
    }
    if (layer.source.lock() != source) source.reset();
  }
  if (target != nullptr) return {*target, geometry};
  if (!source) {
    fail(name, "the set from before the strided layer is gone, or the input joins cells that came ",
         "from several sets; call onto() with the set to return to");
  }
  return {Access::handle(std::move(source)), geometry};
}

#define INSTANTIATE(Device) LACUNA_COMPILE(layer_to_invert<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail

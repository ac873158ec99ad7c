#pragma once

#include "nn/module_parts.hpp"

#include <map>
#include <string>

namespace lacuna::detail {

/// A parameter or a buffer, with the layer that has it. Unlike ModuleTree::parameters(), this is
/// for code that does not write to it unseen.
template <class Real, class Device>
struct LiveTensor {
  Variable<Real, Device> value;
  const typename ModuleAccess::Types<Real, Device>::Parts* layer;
  bool is_buffer;
  bool is_prunable;

  /// Null unless it is pruned at present.
  [[nodiscard]] const StructuredMask<Device>* mask() const {
    return is_prunable && layer->mask ? &*layer->mask : nullptr;
  }
  [[nodiscard]] bool allows_tf32() const { return ModuleAccess::mode(**layer->owner).allow_tf32; }
};

/// By their names in a State.
template <class Real, class Device>
using LiveTensors = std::map<std::string, LiveTensor<Real, Device>>;

template <class Real, class Device>
LiveTensors<Real, Device> live_tensors(const nn::ModuleTree<Real, Device>& root) {
  using Parts = typename ModuleAccess::Types<Real, Device>::Parts;
  LiveTensors<Real, Device> all;
  Parts::walk(root, [&](const std::string& prefix, const nn::ModuleTree<Real, Device>& module) {
    const Parts& parts = ModuleAccess::parts(module);
    for (const auto& tensor : parts.parameters) {
      const bool is_prunable = parts.is_prunable && &tensor == parts.parameters.data();
      all.insert({prefix + tensor.name, {tensor.value, &parts, false, is_prunable}});
    }
    for (const auto& tensor : parts.buffers)
      all.insert({prefix + tensor.name, {tensor.value, &parts, true, false}});
  });
  return all;
}

}  // namespace lacuna::detail

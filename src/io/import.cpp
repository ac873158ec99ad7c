#include <lacuna/io/import.hpp>

#include "core/fail.hpp"
#include "core/instantiate.hpp"
#include "io/weight_layouts.hpp"
#include "nn/module_parts.hpp"

#include <algorithm>
#include <set>

namespace lacuna {
namespace {

using detail::as_weights;
using detail::fail;
using detail::KernelForm;
using nn::Array;
using nn::Shape;

constexpr const char* operation = "import_weights";

/// Libraries differ in the axes of size 1 that they keep, and those change no order.
void check_shape(const std::string& name, const Array& array, const Shape& expected) {
  if (!detail::is_shaped_like(array.shape(), expected)) {
    fail(operation, "entry '", name, "' has shape ", nn::to_string(array.shape()), ", expected ",
         nn::to_string(expected));
  }
}

/// Whether the axes between the output and input channels are those of a kernel.
bool has_kernel_of(const Shape& shape, const Geometry& geometry) {
  if (static_cast<int>(shape.size()) != geometry.axes() + 2) return false;
  std::int64_t taps = 1;
  for (int axis = 0; axis < geometry.axes(); ++axis) taps *= shape[1 + axis];
  return taps == geometry.taps();
}

bool is_within(const std::string& entry, const std::string& module) {
  return entry == module || entry.rfind(module + ".", 0) == 0;
}

/// That of the innermost module that the options name.
WeightLayout layout_of(const std::string& entry, WeightLayout usual, const ImportOptions& options) {
  for (const auto& [module, layout] : options.layouts) {
    if (is_within(entry, module)) usual = layout;
  }
  return usual;
}

/// spconv counts the voxels that it has seen, for its own export.
bool is_statistic(const std::string& entry) {
  return entry.substr(entry.rfind('.') + 1) == "max_num_voxels_during_training";
}

/// MinkowskiEngine calls a convolution's weights `kernel`, and wraps PyTorch's layers.
std::vector<std::string> spellings(const std::string& name, WeightLayout layout) {
  if (layout != WeightLayout::minkowski) return {name};
  const std::string owner = name.substr(0, name.rfind('.') + 1);
  const std::string own = name.substr(owner.size());
  return {own == "weight" ? owner + "kernel" : name, owner + "bn." + own, owner + "linear." + own,
          name};
}

nn::State translate(nn::State state, const std::map<std::string, KernelForm>& convolutions,
                    const nn::State& source, WeightLayout usual, const ImportOptions& options) {
  for (const auto& named : options.layouts) {
    const auto has_entry = [&](const auto& entry) { return is_within(entry.first, named.first); };
    if (std::none_of(state.begin(), state.end(), has_entry))
      fail(operation, "got a layout for '", named.first, "', which is not in the model");
  }
  std::set<std::string> used;
  for (auto& [name, array] : state) {
    const WeightLayout layout = layout_of(name, usual, options);
    auto found = source.end();
    for (const std::string& spelling : spellings(name, layout)) {
      if (found == source.end()) found = source.find(options.prefix + spelling);
    }
    if (found == source.end()) {
      if (array.has_integers()) continue;
      fail(operation, "entry '", options.prefix, spellings(name, layout).front(), "' is missing");
    }
    const auto& [their_name, theirs] = *found;
    used.insert(their_name);
    if (theirs.has_integers() != array.has_integers()) {
      fail(operation, "entry '", their_name, "' has the wrong type, expected ",
           array.has_integers() ? "integers" : "floating-point numbers");
    }
    if (convolutions.count(name) != 0) {
      array = as_weights(their_name, theirs, convolutions.at(name), layout, options);
      continue;
    }
    const Shape own = array.shape();
    const bool is_kernel =
        theirs.shape().size() > 2 || their_name.substr(their_name.rfind('.') + 1) == "kernel";
    if (own.size() == 2 && is_kernel) {  // a 1x1x1 convolution where the model has a Linear
      const KernelForm form{{own[0], 1, 1, 1, own[1]}, Geometry::submanifold(1), 1};
      array = {as_weights(their_name, theirs, form, layout, options).values<double>(), own};
      continue;
    }
    check_shape(their_name, theirs, own);
    array = array.has_integers() ? Array(theirs.values<std::int64_t>(), array.shape())
                                 : Array(theirs.values<double>(), array.shape());
  }
  for (const auto& entry : source) {
    if (!options.allows_unused && entry.first.rfind(options.prefix, 0) == 0 &&
        used.count(entry.first) == 0 && !is_statistic(entry.first)) {
      fail(operation, "entry '", entry.first,
           "' is not in the model; set allows_unused to skip it");
    }
  }
  return state;
}

}  // namespace

template <class Real, class Device>
void import_weights(const Exec<Device>& exec, nn::ModuleTree<Real, Device>& model,
                    const nn::State& source, WeightLayout layout, const ImportOptions& options) {
  const auto parameters = detail::ModuleAccess::parameters(model);
  std::map<std::string, KernelForm> convolutions;
  for (const auto& parameter : parameters) {
    if (parameter.geometry && has_kernel_of(parameter.shape, *parameter.geometry))
      convolutions.emplace(parameter.name,
                           KernelForm{parameter.shape, *parameter.geometry, parameter.groups});
  }
  // A 2:4 mask belongs to the weights that are being replaced.
  nn::State state = model.state(exec);
  for (const auto& parameter : parameters) {
    const auto mask = state.find(parameter.name + "_mask");
    if (mask != state.end() && mask->second.has_integers()) state.erase(mask);
  }
  model.load_state(exec, translate(std::move(state), convolutions, source, layout, options));
}

#define INSTANTIATE(Real, Device) LACUNA_COMPILE(import_weights<Real, Device>)
LACUNA_EACH_REAL_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna

#include <lacuna/io/import.hpp>

#include "core/fail.hpp"
#include "core/instantiate.hpp"

#include <algorithm>
#include <set>

namespace lacuna {
namespace {

using detail::fail;
using nn::Array;
using nn::Shape;

constexpr const char* operation = "import_weights";

Shape without_ones(Shape shape) {
  shape.erase(std::remove(shape.begin(), shape.end(), 1), shape.end());
  return shape;
}

/// Libraries differ in the axes of size 1 that they keep, and those change no order.
void check_shape(const std::string& name, const Array& array, const Shape& expected) {
  const bool has_rank = array.shape().size() == expected.size();
  if (has_rank ? array.shape() != expected
               : without_ones(array.shape()) != without_ones(expected)) {
    fail(operation, "entry '", name, "' has shape ", nn::to_string(array.shape()), ", expected ",
         nn::to_string(expected), " in this layout");
  }
}

/// `own` is [out, k0, k1, k2, in].
Array as_weights(const std::string& name, const Array& array, const Shape& own,
                 const Geometry& geometry, WeightLayout layout, const ImportOptions& options) {
  const std::int64_t outputs = own[0];
  const std::int64_t inputs = own[4];
  const std::int64_t taps = geometry.taps();
  if (layout == WeightLayout::spconv2) {
    check_shape(name, array, own);
    const bool is_misread = taps == 1 && geometry.stride() == 1 && !geometry.is_transposed() &&
                            !options.pointwise_as_shaped;
    if (!is_misread) return {array.values<double>(), own};
  } else if (layout == WeightLayout::spconv1) {
    check_shape(name, array, {own[1], own[2], own[3], inputs, outputs});
  } else {
    check_shape(name, array, {taps, inputs, outputs});
  }
  const std::vector<double> theirs = array.values<double>();
  std::vector<double> ours(theirs.size());
  for (std::int64_t tap = 0; tap < taps; ++tap) {
    const std::int64_t reversed =
        tap / (own[2] * own[3]) + own[1] * (tap / own[3] % own[2] + own[2] * (tap % own[3]));
    const std::int64_t first =
        (layout == WeightLayout::minkowski ? reversed : tap) * inputs * outputs;
    for (std::int64_t i = 0; i < inputs * outputs; ++i) {
      ours[(i % outputs * taps + tap) * inputs + i / outputs] = theirs[first + i];
    }
  }
  return {ours, own};
}

/// MinkowskiEngine calls a convolution's weights `kernel`, and wraps PyTorch's layers.
std::vector<std::string> spellings(const std::string& name, WeightLayout layout) {
  if (layout != WeightLayout::minkowski) return {name};
  const std::string owner = name.substr(0, name.rfind('.') + 1);
  const std::string own = name.substr(owner.size());
  return {own == "weight" ? owner + "kernel" : name, owner + "bn." + own, owner + "linear." + own,
          name};
}

nn::State translate(nn::State state, const std::map<std::string, Geometry>& convolutions,
                    const nn::State& source, WeightLayout layout, const ImportOptions& options) {
  std::set<std::string> used;
  for (auto& [name, array] : state) {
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
      array = as_weights(their_name, theirs, array.shape(), convolutions.at(name), layout, options);
      continue;
    }
    const Shape own = array.shape();
    const bool is_kernel =
        theirs.shape().size() > 2 || their_name.substr(their_name.rfind('.') + 1) == "kernel";
    if (own.size() == 2 && is_kernel) {  // a 1x1x1 convolution where the model has a Linear
      const Shape as_kernel = {own[0], 1, 1, 1, own[1]};
      array = {as_weights(their_name, theirs, as_kernel, Geometry::submanifold(1), layout, options)
                   .values<double>(),
               own};
      continue;
    }
    check_shape(their_name, theirs, own);
    array = array.has_integers() ? Array(theirs.values<std::int64_t>(), array.shape())
                                 : Array(theirs.values<double>(), array.shape());
  }
  for (const auto& entry : source) {
    if (!options.allows_unused && entry.first.rfind(options.prefix, 0) == 0 &&
        used.count(entry.first) == 0) {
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
  std::map<std::string, Geometry> convolutions;
  for (const auto& parameter : model.parameters()) {
    const bool is_kernel =
        parameter.geometry && parameter.shape.size() == 5 &&
        parameter.shape[1] * parameter.shape[2] * parameter.shape[3] == parameter.geometry->taps();
    if (is_kernel) convolutions.emplace(parameter.name, *parameter.geometry);
  }
  // A 2:4 mask belongs to the weights that are being replaced.
  nn::State state = model.state(exec);
  for (const auto& parameter : model.parameters()) {
    const auto mask = state.find(parameter.name + "_mask");
    if (mask != state.end() && mask->second.has_integers()) state.erase(mask);
  }
  model.load_state(exec, translate(std::move(state), convolutions, source, layout, options));
}

#define INSTANTIATE(Real, Device) LACUNA_COMPILE(import_weights<Real, Device>)
LACUNA_EACH_REAL_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna

// What a module is, besides its state: the settings of its layers, its modes and what is frozen.

#include "autodiff/node.hpp"
#include "core/instantiate.hpp"
#include "nn/module_parts.hpp"
#include "nn/state_checks.hpp"
#include "ops/wall_settings.hpp"

namespace lacuna::nn {
namespace {

using namespace lacuna::detail;

constexpr const char* operation = "restore";
constexpr const char* training_entry = "is_training";
constexpr const char* tf32_entry = "allow_tf32";
constexpr const char* frozen_entry = "is_frozen";

Array flattened(const LayerSettings& settings) {
  std::vector<double> values;
  for (const LayerSetting& setting : settings)
    values.insert(values.end(), setting.values.begin(), setting.values.end());
  return Array(values);
}

Array flag(bool value) { return single<std::int32_t>(value ? 1 : 0); }

bool is_set(const std::string& name, const Array& entry) {
  if (entry.size() != 1) fail(operation, "entry '", name, "' is not a single number");
  return entry.values<double>().front() != 0;
}

/// A module has its parent's mode unless it has an entry of its own.
bool mode_at(const State& settings, std::string prefix, const char* mode, bool otherwise) {
  while (settings.count(prefix + mode) == 0) {
    if (prefix.empty()) return otherwise;
    prefix.pop_back();
    prefix.erase(prefix.rfind('.') + 1);
  }
  return is_set(prefix + mode, settings.at(prefix + mode));
}

void check_layer(const std::string& layer, const Array& saved, const LayerSettings& own,
                 bool is_resuming) {
  const std::vector<double> values = saved.values<double>();
  if (values.size() != flattened(own).size()) {
    fail(operation, layer, " has ", values.size(), " settings, expected ", flattened(own).size());
  }
  auto next = values.begin();
  for (const LayerSetting& setting : own) {
    const std::vector<double> theirs(next, next + setting.values.size());
    next += theirs.size();
    if (theirs == setting.values || (setting.is_for_training && !is_resuming)) continue;
    refuse_setting(operation, layer, setting.name, theirs, setting.values);
  }
}

}  // namespace

LayerSettings settings_of(const Geometry& geometry, const LayerSettings& more) {
  const auto number = [](bool holds) { return holds ? 1.0 : 0.0; };
  LayerSettings all = {{"is_transposed", number(geometry.is_transposed())},
                       {"is_submanifold", number(geometry.support() == Support::submanifold)},
                       {"has_floor_support", number(geometry.support() == Support::floor)},
                       {"kernel size", geometry.kernel()},
                       {"stride", geometry.stride()},
                       {"dilation", geometry.dilation()},
                       {"padding", geometry.padding()},
                       {"output padding", geometry.output_padding()}};
  if (geometry.axes() == 4) {
    all.insert(all.end(), {{"kernel size on axis 3", 1.0 * geometry.kernel_4d()[3]},
                           {"stride on axis 3", 1.0 * geometry.stride_4d()[3]},
                           {"dilation on axis 3", 1.0 * geometry.dilation_4d()[3]},
                           {"padding on axis 3", 1.0 * geometry.padding_4d()[3]},
                           {"output padding on axis 3", 1.0 * geometry.output_padding_4d()[3]}});
  }
  for (std::int32_t tap = 0; geometry.has_tap_set() && tap < geometry.taps(); ++tap)
    all.emplace_back("tap " + std::to_string(tap), geometry.tap(tap));
  all.insert(all.end(), more.begin(), more.end());
  return all;
}

LayerSettings with_walls(LayerSettings settings, const Walls& walls, const Background& background) {
  if (walls.is_zero() && background.is_zero()) return settings;
  // The counts keep two different lists from giving the same numbers.
  for (int face = 0; face < faces; ++face) {
    const std::vector<Wall>& own = face_of(walls, face);
    const std::string place = " " + describe_face(face);
    settings.emplace_back("number of walls" + place, static_cast<double>(own.size()));
    for (const Wall& wall : own) {
      settings.emplace_back("Wall::Kind" + place, static_cast<double>(wall.kind));
      settings.emplace_back("wall value" + place, wall.value);
    }
  }
  settings.emplace_back("is_signed", background.is_signed() ? 1.0 : 0.0);
  for (const double value : background.values()) settings.emplace_back("background", value);
  return settings;
}

template <class Real, class Device>
void ModuleTree<Real, Device>::add_settings(const std::string& kind, LayerSettings settings) {
  if (!Parts::is_name(kind) || kind == training_entry || kind == tf32_entry ||
      kind == frozen_entry) {
    fail("Module", "got settings named '", kind, "', expected a name such as the layer's class");
  }
  auto& own = parts_->settings[kind];
  own.insert(own.end(), settings.begin(), settings.end());
}

template <class Real, class Device>
State ModuleTree<Real, Device>::settings() const {
  State all = {{training_entry, flag(mode_.is_training)}, {tf32_entry, flag(mode_.allow_tf32)}};
  Parts::walk(*this, [&](const std::string& prefix, const ModuleTree& module) {
    for (const auto& [kind, own] : module.parts_->settings) all[prefix + kind] = flattened(own);
    for (const auto& parameter : module.parts_->parameters) {
      if (!parameter.value.needs_gradient())
        all[prefix + parameter.name + "." + frozen_entry] = flag(true);
    }
    for (const auto& [name, child] : module.parts_->children) {
      if (child->mode_.is_training != module.mode_.is_training)
        all[prefix + name + "." + training_entry] = flag(child->mode_.is_training);
      if (child->mode_.allow_tf32 != module.mode_.allow_tf32)
        all[prefix + name + "." + tf32_entry] = flag(child->mode_.allow_tf32);
    }
  });
  return all;
}

template <class Real, class Device>
void ModuleTree<Real, Device>::check_settings(const State& settings, bool is_resuming) const {
  std::map<std::string, const ModuleTree*> modules;
  Parts::walk(*this, [&](const std::string& prefix, const ModuleTree& module) {
    modules[prefix] = &module;
  });
  for (const auto& [name, saved] : settings) {
    const std::string prefix = name.substr(0, name.rfind('.') + 1);
    const std::string kind = name.substr(prefix.size());
    if (kind == training_entry || kind == tf32_entry || kind == frozen_entry) {
      is_set(name, saved);
      continue;
    }
    if (modules.count(prefix) == 0) continue;
    const ModuleTree& module = *modules.at(prefix);
    const std::string layer =
        prefix.empty() ? "the module" : "layer '" + prefix.substr(0, prefix.size() - 1) + "'";
    const auto own = module.parts_->settings.find(kind);
    if (own == module.parts_->settings.end()) {
      fail(operation, layer, " was saved as ", kind, ", but is ", module.description(), " here",
           way_past_settings);
    }
    check_layer(layer, saved, own->second, is_resuming);
  }
}

template <class Real, class Device>
void ModuleTree<Real, Device>::load_settings(const State& settings, bool is_resuming) {
  check_settings(settings, is_resuming);
  if (settings.empty()) return;
  Parts::walk(*this, [&](const std::string& prefix, ModuleTree& module) {
    Mode& mode = module.mode_;
    if (is_resuming || mode.is_training)
      mode.is_training = mode_at(settings, prefix, training_entry, mode.is_training);
    if (is_resuming) mode.allow_tf32 = mode_at(settings, prefix, tf32_entry, mode.allow_tf32);
    if (mode.is_training) module.on_folding(nullptr);
    for (const auto& parameter : module.parts_->parameters) {
      const auto entry = settings.find(prefix + parameter.name + "." + frozen_entry);
      const bool is_frozen = entry != settings.end() && is_set(entry->first, entry->second);
      if (is_resuming || is_frozen) parameter.value.freeze(is_frozen);
    }
  });
}

#define INSTANTIATE(Real, Device)                                                          \
  template void ModuleTree<Real, Device>::add_settings(const std::string&, LayerSettings); \
  template State ModuleTree<Real, Device>::settings() const;                               \
  template void ModuleTree<Real, Device>::check_settings(const State&, bool) const;        \
  template void ModuleTree<Real, Device>::load_settings(const State&, bool);
LACUNA_EACH_REAL_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna::nn

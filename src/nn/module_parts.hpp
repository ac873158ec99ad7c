#pragma once

#include <lacuna/nn/module.hpp>

#include "autodiff/node.hpp"
#include "core/fail.hpp"
#include "nn/input_forms.hpp"

#include <atomic>
#include <deque>
#include <mutex>
#include <set>

namespace lacuna::nn {

template <class Real, class Device>
struct ModuleTree<Real, Device>::Parts {
  struct Counter {
    std::string name;
    bool is_seed;
    std::int64_t value;
  };
  using List = std::vector<Parameter<Real, Device>>;

  /// Follows the module when it is moved, and expires with it.
  std::shared_ptr<ModuleTree*> owner;
  const Parts* parent = nullptr;
  std::string own_name;  ///< among the parent's children
  std::set<std::string> names;
  List parameters;
  List buffers;
  std::deque<Counter> counters;
  std::vector<std::pair<std::string, std::unique_ptr<ModuleTree>>> children;
  bool is_prunable = false;
  bool is_folded = false;
  std::optional<StructuredMask<Device>> mask;
  std::map<std::string, LayerSettings> settings;  ///< by kind
  std::atomic<bool> is_shared{false};             ///< see mark_shared()
  bool is_compared = false;                       ///< an EqualRanks covers this module
  std::mutex inputs_mutex;                        ///< several threads may run a module at once
  lacuna::detail::InputForms last_inputs;

  /// Of the library's writes to this module's own values, or nothing after mark_shared().
  [[nodiscard]] std::optional<std::uint64_t> count_writes() const {
    if (is_shared) return std::nullopt;
    std::uint64_t writes = 0;
    for (const List* const list : {&parameters, &buffers}) {
      for (const auto& tensor : *list)
        writes += lacuna::detail::TapeAccess::node(tensor.value)->version;
    }
    return writes;
  }

  /// From the outermost module, whose own path is empty.
  [[nodiscard]] std::string path() const {
    return parent == nullptr || parent->parent == nullptr ? own_name
                                                          : parent->path() + "." + own_name;
  }

  static bool is_name(const std::string& name) {
    return !name.empty() && name.find_first_of(std::string("./\0", 3)) == std::string::npos;
  }

  void claim(const std::string& name) {
    if (!is_name(name) || !names.insert(name).second) {
      lacuna::detail::fail("Module", "got the name '", name,
                           "', expected a new one with no '.' or '/'");
    }
  }

  /// Calls `visit(prefix, module)` for a module and all below it, parents first.
  template <class Tree, class Visit>
  static void walk(Tree& module, const Visit& visit, const std::string& prefix = "") {
    visit(prefix, module);
    for (const auto& [name, child] : module.parts_->children) {
      walk<Tree>(*child, visit, prefix + name + ".");
    }
  }

  static List collect(const ModuleTree& root, std::initializer_list<List Parts::*> lists) {
    List all;
    walk(root, [&](const std::string& prefix, const ModuleTree& module) {
      for (const auto list : lists) {
        for (const auto& parameter : *module.parts_.*list) {
          all.push_back(parameter);
          all.back().name = prefix + parameter.name;
        }
      }
    });
    return all;
  }
  static List tensors(const ModuleTree& root) {
    return collect(root, {&Parts::parameters, &Parts::buffers});
  }

  static std::map<std::string, Counter*> all_counters(const ModuleTree& root) {
    std::map<std::string, Counter*> all;
    walk(root, [&](const std::string& prefix, const ModuleTree& module) {
      for (Counter& counter : module.parts_->counters) all[prefix + counter.name] = &counter;
    });
    return all;
  }

  /// The modules that may have a mask, by its name in a State.
  static std::map<std::string, Parts*> prunable(const ModuleTree& root) {
    std::map<std::string, Parts*> all;
    walk(root, [&](const std::string& prefix, const ModuleTree& module) {
      Parts& parts = *module.parts_;
      if (parts.is_prunable) all[prefix + parts.parameters.front().name + "_mask"] = &parts;
    });
    return all;
  }

  static void set_compared(const ModuleTree& root, bool is_compared) noexcept {
    root.parts_->is_compared = is_compared;
    for (const auto& child : root.parts_->children) set_compared(*child.second, is_compared);
  }

  static void set_folding(ModuleTree& root, const Exec<Device>* exec) {
    walk(root, [exec](const std::string&, ModuleTree& module) {
      module.on_folding(exec);
      module.parts_->is_folded = exec != nullptr;
    });
  }
};

}  // namespace lacuna::nn

struct lacuna::detail::ModuleAccess {
  template <class Real, class Device>
  struct Types {
    using Parts = typename nn::ModuleTree<Real, Device>::Parts;
    using Mode = typename nn::ModuleTree<Real, Device>::Mode;
  };

  template <class Real, class Device>
  static auto& parts(const nn::ModuleTree<Real, Device>& module) {
    return *module.parts_;
  }
  /// For the library's layers, whose graphs say what they do in either mode. See DryRun.
  template <class Real, class Device>
  static auto& mode(const nn::ModuleTree<Real, Device>& module) {
    return module.mode_;
  }

  /// parameters(), for a caller that neither writes to them nor passes them on.
  template <class Real, class Device>
  static auto parameters(const nn::ModuleTree<Real, Device>& module) {
    using Parts = typename nn::ModuleTree<Real, Device>::Parts;
    return Parts::collect(module, {&Parts::parameters});
  }
};

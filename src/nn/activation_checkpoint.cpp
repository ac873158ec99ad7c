// Running a module again in the backward pass, as it ran the first time.

#include "autodiff/recomputation.hpp"
#include "core/instantiate.hpp"
#include "core/saving.hpp"
#include "graph/tracer.hpp"
#include "nn/module_parts.hpp"

#include <algorithm>

namespace lacuna::nn {
namespace {

using namespace lacuna::detail;

/// What a module's call may read or change, besides the values of its parameters: the buffers,
/// counters and modes of all its layers, and what is frozen.
template <class Real, class Device>
class Snapshot {
  using Tree = ModuleTree<Real, Device>;

 public:
  /// It also notes which of `inputs` are frozen.
  Snapshot(const Exec<Device>& exec, Tree& module,
           const std::vector<std::shared_ptr<TapeNode<Device>>>& inputs) {
    for (const auto& node : inputs) frozen_.emplace_back(node, node->is_frozen);
    Saving<Device> saving(exec);
    add(saving, module);
    saving.finish();
  }

  /// The module that it was taken of has to live.
  void restore(const Exec<Device>& exec) const {
    for (const auto& [place, mode] : modes_) ModuleAccess::mode(**place) = mode;
    for (const auto& [counter, value] : counters_) *counter = value;
    for (const auto& [node, is_frozen] : frozen_) node->is_frozen = is_frozen;
    std::vector<ByteCopy> copies;
    copies.reserve(buffers_.size());
    for (const Buffer& buffer : buffers_) {
      copies.push_back({buffer.copy.data(), buffer.values.data(),
                        static_cast<std::int64_t>(buffer.copy.size() * sizeof(Real))});
      ++buffer.node->version;  // a folded layer follows this
    }
    copy_bytes<Device>(exec, copies.data(), copies.size());
  }

 private:
  struct Buffer {
    std::shared_ptr<TapeNode<Device>> node;
    Matrix<Real, Device> values;
    Matrix<Real, Device> copy;
  };

  void add(Saving<Device>& saving, Tree& module) {
    auto& parts = ModuleAccess::parts(module);
    modes_.emplace_back(parts.owner.get(), ModuleAccess::mode(module));
    for (auto& counter : parts.counters) counters_.emplace_back(&counter.value, counter.value);
    for (const auto& parameter : parts.parameters) {
      const auto& node = TapeAccess::node(parameter.value);
      frozen_.emplace_back(node, node->is_frozen);
    }
    for (const auto& buffer : parts.buffers) {
      const auto& values = buffer.value.features();
      buffers_.push_back({TapeAccess::node(buffer.value), values, saving.copy_of(values)});
    }
    for (const auto& child : parts.children) add(saving, *child.second);
  }

  std::vector<std::pair<Tree**, typename ModuleAccess::Types<Real, Device>::Mode>> modes_;
  std::vector<std::pair<std::int64_t*, std::int64_t>> counters_;
  std::vector<std::pair<std::shared_ptr<TapeNode<Device>>, bool>> frozen_;
  std::vector<Buffer> buffers_;
};

/// One call of a module, with all that is needed to repeat it.
template <class T, class Device>
class SavedCall {
  using Real = Accumulator<T>;
  using Tree = ModuleTree<Real, Device>;
  using Values = std::vector<Variable<T, Device>>;

 public:
  SavedCall(const Exec<Device>& exec, Tree& module, const Values& inputs)
      : module_(ModuleAccess::parts(module).owner), before_(exec, module, nodes_of(inputs)) {
    Saving<Device> saving(exec);
    inputs_ = inputs;
    watch_parameters(saving, module);
    watches_ = saving.finish();
  }

  /// Calls `run(module, inputs)` with the module as it was, and then leaves it as it is now.
  template <class Run>
  void repeat(const Exec<Device>& exec, const Run& run) const {
    Tree& module = unchanged_module();
    Values inputs = inputs_;
    for (auto& x : inputs) {
      if (x.has_instance()) TapeAccess::instance(x) = exec;
    }
    const Snapshot<Real, Device> now(exec, module, nodes_of(inputs));
    try {
      before_.restore(exec);
      run(static_cast<Module<T, Device>&>(module), inputs);
    } catch (...) {
      now.restore(exec);
      throw;
    }
    now.restore(exec);
  }

 private:
  static std::vector<std::shared_ptr<TapeNode<Device>>> nodes_of(const Values& inputs) {
    std::vector<std::shared_ptr<TapeNode<Device>>> nodes;
    for (const auto& x : inputs) {
      if (TapeAccess::node(x)) nodes.push_back(TapeAccess::node(x));
    }
    return nodes;
  }

  static void watch_parameters(Saving<Device>& saving, const Tree& module) {
    const auto& parts = ModuleAccess::parts(module);
    for (const auto& parameter : parts.parameters) saving.watch(parameter.value.features());
    for (const auto& child : parts.children) watch_parameters(saving, *child.second);
  }

  [[nodiscard]] Tree& unchanged_module() const {
    const auto place = module_.lock();
    if (!place) {
      fail("backward", "a module with checkpoint_activations() no longer exists, so it cannot run ",
           "again; keep it until the backward pass");
    }
    Tree& module = **place;
    if (std::any_of(watches_.begin(), watches_.end(),
                    [](const WriteWatch& watch) { return watch.saw_write(); })) {
      const std::string path = ModuleAccess::parts(module).path();
      fail("backward", "a parameter or an input of ",
           path.empty() ? module.description() : "layer '" + path + "'",
           " was overwritten, and checkpoint_activations() needs it; run the forward pass again");
    }
    return module;
  }

  std::weak_ptr<Tree*> module_;
  Snapshot<Real, Device> before_;
  Values inputs_;
  std::list<WriteWatch> watches_;
};

}  // namespace

template <class T, class Device>
typename Module<T, Device>::Values Module<T, Device>::run_checkpointed(const Instance& exec,
                                                                       const Values& inputs,
                                                                       Method method) {
  // Without a backward pass to come, there is nothing to save.
  if (!is_recording() || lacuna::detail::is_tracing<Device>())
    return run_method(exec, inputs, method);

  return this->as_layer(exec, ranks_of(inputs), [&] {
    const auto call = std::make_shared<const SavedCall<T, Device>>(exec, *this, inputs);
    const auto recomputation =
        std::make_shared<Recomputation<Device>>([call, method](const Instance& later) {
          call->repeat(later, [&](Module& module, const Values& saved) {
            module.run_method(later, saved, method);
          });
        });
    typename Recomputation<Device>::Run run(*recomputation, false);
    Values outputs = method(*this, exec, inputs);
    recomputation->drop_rules();
    remember_inputs(inputs.data(), inputs.size());
    return outputs;
  });
}

#define INSTANTIATE(T, Device) template class Module<T, Device>;
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna::nn

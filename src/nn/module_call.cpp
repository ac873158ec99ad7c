// What surrounds every call of a layer: its name for errors, the comparison of the ranks, and a
// note of its inputs.

#include "core/call_name.hpp"
#include "core/dry_run.hpp"
#include "core/instantiate.hpp"
#include "nn/equal_ranks.hpp"
#include "nn/module_parts.hpp"
#include "nn/state_checks.hpp"

namespace lacuna::nn {
namespace {

using namespace lacuna::detail;

template <class Real, class Device>
class RunningModule final : public RunningLayer {
 public:
  explicit RunningModule(const ModuleTree<Real, Device>& module)
      : RunningLayer(&module), module_(module) {}

 private:
  [[nodiscard]] std::string path() const override { return ModuleAccess::parts(module_).path(); }
  [[nodiscard]] std::string description() const override { return module_.description(); }

  const ModuleTree<Real, Device>& module_;
};

/// Has the ranks compare their state and settings in a module.
/// While it lives, the modules within that one are not compared again.
template <class Real, class Device>
class EqualRanks {
  using Parts = typename ModuleAccess::Types<Real, Device>::Parts;

 public:
  EqualRanks(const Exec<Device>& exec, const Communicator& ranks,
             const ModuleTree<Real, Device>& module) {
    if (!ranks.is_distributed() || ModuleAccess::parts(module).is_compared) return;
    State counters;
    for (const auto& [name, counter] : Parts::all_counters(module))
      counters[name] = single(counter->value);
    check_equal_ranks<Real, Device>(exec, ranks, "Module",
                                    "the settings of a layer, its training mode or what is frozen",
                                    module.settings(), Parts::tensors(module), counters);
    module_ = &module;
    Parts::set_compared(module, true);
  }
  ~EqualRanks() {
    if (module_ != nullptr) Parts::set_compared(*module_, false);
  }
  EqualRanks(const EqualRanks&) = delete;
  EqualRanks& operator=(const EqualRanks&) = delete;

 private:
  const ModuleTree<Real, Device>* module_ = nullptr;
};

}  // namespace

// The error gets its name inside together(), so that the other ranks receive it with that.
template <class Real, class Device>
void ModuleTree<Real, Device>::run_as_layer(const Exec<Device>& exec, const Communicator& ranks,
                                            void (*call)(const void*), const void* body) const {
  collective_call(ranks, [&] {
    const RunningModule<Real, Device> running(*this);
    try {
      const EqualRanks<Real, Device> compared(exec, ranks, *this);
      call(body);
    } catch (Error& error) {
      running.add_name_to(error);
      throw;
    }
  });
}

template <class T, class Device>
void Module<T, Device>::remember_inputs(const Value* inputs, std::size_t count) {
  if (DryRun::is_running()) return;
  auto& parts = ModuleAccess::parts(*this);
  const std::lock_guard<std::mutex> lock(parts.inputs_mutex);
  describe_inputs(inputs, count, parts.last_inputs);
}

#define INSTANTIATE_MODULE(T, Device) \
  template void Module<T, Device>::remember_inputs(const Value*, std::size_t);
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE_MODULE)

#define INSTANTIATE(Real, Device)                                                                \
  template void ModuleTree<Real, Device>::run_as_layer(const Exec<Device>&, const Communicator&, \
                                                       void (*)(const void*), const void*) const;
LACUNA_EACH_REAL_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna::nn

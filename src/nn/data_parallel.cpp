#include <lacuna/nn/data_parallel.hpp>
#include <lacuna/ops/elementwise.hpp>

#include "autodiff/bucket_sums.hpp"
#include "autodiff/node.hpp"
#include "core/instantiate.hpp"
#include "distributed/collectives.hpp"
#include "ops/support.hpp"

namespace lacuna::nn {

template <class Real, class Device>
void broadcast_state(const Exec<Device>& exec, const Communicator& ranks,
                     ModuleTree<Real, Device>& module) {
  if (!ranks.is_distributed()) return;
  ranks.together([&] {
    State state = module.state(exec);
    for (auto& [name, array] : state)
      lacuna::detail::broadcast(ranks, "broadcast_state", array.data(), array.byte_count());
    module.load_state(exec, state);
  });
}

template <class Real, class Device>
void average_gradients(const Exec<Device>& exec, const Communicator& ranks,
                       const std::vector<Parameter<Real, Device>>& parameters) {
  using namespace lacuna::detail;
  constexpr const char* name = "average_gradients";
  if (!ranks.is_distributed()) return;
  std::vector<std::shared_ptr<TapeNode<Device>>> leaves;
  std::vector<AnyVariable<Device>> shares;
  ranks.together([&] {
    std::vector<std::int64_t> has_gradient;
    for (const auto& parameter : parameters) {
      const auto& node = TapeAccess::node(parameter.value);
      if (!node || !node->is_leaf) fail(name, "'", parameter.name, "' is no leaf");
      has_gradient.push_back(node->gradient ? 1 : 0);
    }
    all_reduce(ranks, name, has_gradient, Combine::max);
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      if (has_gradient[i] == 0) continue;
      const Variable<Real, Device>& value = parameters[i].value;
      const auto own = value.gradient();
      const auto share = own ? scale(exec, *own, 1.0 / ranks.size())
                             : zero_tensor<Real>(exec, name, value.coords(), value.channels());
      leaves.push_back(TapeAccess::node(value));
      shares.emplace_back(Variable<Real, Device>(exec, share));
    }
    sum_in_buckets<Device>(exec, ranks, name, shares);
  });
  for (std::size_t i = 0; i < leaves.size(); ++i) leaves[i]->gradient = shares[i];
}

#define INSTANTIATE(Real, Device)               \
  LACUNA_COMPILE(broadcast_state<Real, Device>) \
  LACUNA_COMPILE(average_gradients<Real, Device>)
LACUNA_EACH_REAL_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna::nn

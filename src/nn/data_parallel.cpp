#include <lacuna/nn/data_parallel.hpp>
#include <lacuna/ops/elementwise.hpp>

#include "autodiff/bucket_sums.hpp"
#include "autodiff/node.hpp"
#include "core/instantiate.hpp"
#include "distributed/collectives.hpp"
#include "nn/equal_ranks.hpp"
#include "ops/support.hpp"

namespace lacuna::nn {

template <class Real, class Device>
void broadcast_state(const Exec<Device>& exec, const Communicator& ranks,
                     ModuleTree<Real, Device>& module) {
  if (!ranks.is_distributed()) return;
  ranks.together([&] {
    State state = module.state(exec);
    State form;
    for (const auto& [name, array] : state)
      form[name] = Array(array.shape(), {static_cast<std::int64_t>(array.shape().size())});
    lacuna::detail::compare(ranks, "broadcast_state",
                            "the names or shapes in their states, or in which layers are pruned",
                            {static_cast<std::int64_t>(lacuna::detail::digest_of(form))});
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
  double loss_scale = 0;
  ranks.together([&] {
    check_equal_ranks<Real, Device>(exec, ranks, name, "", {}, parameters);
    std::vector<std::int64_t> has_gradient;
    for (const auto& parameter : parameters) {
      const auto& node = TapeAccess::node(parameter.value);
      if (!node || !node->is_leaf) fail(name, "'", parameter.name, "' is no leaf");
      if (parameter.value.coords().communicator().is_distributed()) {
        fail(name, "'", parameter.name, "' is distributed, expected one that every rank has whole");
      }
      has_gradient.push_back(node->gradient ? 1 : 0);
      if (node->gradient) loss_scale = std::max(loss_scale, node->gradient_scale);
    }
    all_reduce(ranks, name, has_gradient, Combine::max);
    all_reduce(ranks, name, &loss_scale, 1, Number::float64, Combine::max);
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      if (has_gradient[i] == 0) continue;
      const Variable<Real, Device>& value = parameters[i].value;
      const auto own = value.gradient();
      if (own && TapeAccess::node(value)->gradient_scale != loss_scale) {
        fail(name, "the gradients of '", parameters[i].name, "' and of another parameter or rank ",
             "have different loss scales, expected the same OptimizerConfig on all ranks");
      }
      const auto share = own ? scale(exec, *own, 1.0 / ranks.size())
                             : zero_tensor<Real>(exec, name, value.coords(), value.channels());
      leaves.push_back(TapeAccess::node(value));
      shares.emplace_back(Variable<Real, Device>(exec, share));
    }
    BucketSums<Device> sums(ranks, name);
    for (const auto& share : shares) sums.add(exec, share);
    sums.finish(exec);
  });
  for (std::size_t i = 0; i < leaves.size(); ++i) {
    leaves[i]->gradient = shares[i];
    leaves[i]->gradient_scale = loss_scale;
    leaves[i]->gradient_ranks = ranks;
  }
}

#define INSTANTIATE(Real, Device)               \
  LACUNA_COMPILE(broadcast_state<Real, Device>) \
  LACUNA_COMPILE(average_gradients<Real, Device>)
LACUNA_EACH_REAL_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna::nn

#include <lacuna/ops/refinement.hpp>

#include "coords/builders.hpp"
#include "graph/define.hpp"

namespace lacuna {
namespace detail {

struct ParentMapOp {
  static constexpr OpInfo info = {"ParentMap", "parent_map", OpInfo::waits};
  bool has_slopes = false;

  void fields(Fields& field) { field("has_slopes", has_slopes); }
  [[nodiscard]] static Form infer(const Forms& inputs) {
    return Form::map(inputs[0].set, inputs[1].set);
  }
  template <class Device>
  RowMap<Device> run(const Exec<Device>& exec, const CoordinateSet<Device>& coarse,
                     const CoordinateSet<Device>& fine) const {
    return link_parents(exec, coarse, fine, has_slopes);
  }
};

LACUNA_DEFINE_OP(ParentMapOp)

}  // namespace detail

template <class Device>
RowMap<Device> parent_map(const Exec<Device>& exec, const CoordinateSet<Device>& coarse,
                          const CoordinateSet<Device>& fine) {
  return detail::apply<void, Device>(exec, detail::ParentMapOp{false}, coarse, fine);
}

template <class Device>
RowMap<Device> prolongation_map(const Exec<Device>& exec, const CoordinateSet<Device>& coarse,
                                const CoordinateSet<Device>& fine) {
  const detail::CallName call("prolongation_map");
  return detail::apply<void, Device>(exec, detail::ParentMapOp{true}, coarse, fine);
}

template <class Device>
std::vector<Index3> check_hierarchy(const Exec<Device>& exec,
                                    const std::vector<CoordinateSet<Device>>& levels) {
  const detail::CallName call("check_hierarchy");
  std::vector<Index3> ratios;
  for (std::size_t fine = 1; fine < levels.size(); ++fine) {
    levels[fine].communicator().together([&] { parent_map(exec, levels[fine - 1], levels[fine]); });
    ratios.push_back(detail::refinement_ratio(levels[fine - 1], levels[fine]));
  }
  return ratios;
}

#define INSTANTIATE(Device)                \
  LACUNA_COMPILE(parent_map<Device>)       \
  LACUNA_COMPILE(prolongation_map<Device>) \
  LACUNA_COMPILE(check_hierarchy<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna

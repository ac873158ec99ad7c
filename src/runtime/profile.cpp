#include "runtime/profile.hpp"

#include "coords/neighbor_table.hpp"
#include "core/execution.hpp"
#include "ops/convolve_op.hpp"
#include "ops/fused_ops.hpp"

#include <array>

namespace lacuna::detail {
namespace {

std::string name_of(ScalarType type) {
  constexpr std::array<const char*, 5> names = {"f64", "f32", "f16", "bf16", "int8"};
  return names.at(static_cast<std::size_t>(type));
}

}  // namespace

std::vector<LayerReport> profile_frame(const Instance& exec, const Executor& executor,
                                       FrameValues inputs) {
  const auto milliseconds_of = [&](const auto& work) {
    wait_for(exec);
    const Kokkos::Timer timer;
    work();
    wait_for(exec);
    return 1e3 * timer.seconds();
  };
  const Plan& plan = executor.plan();
  FrameValues values = executor.start(std::move(inputs));
  std::vector<LayerReport> reports;
  double map_time = 0;
  executor.walk(values, [&](int index) {
    const Node& node = plan.graph.nodes[index];
    const auto* const convolve = node.op.as<ConvolveOp>();
    if (convolve != nullptr) {
      const CoordinateSet<> from = values[node.inputs.front()].set();
      const CoordinateSet<> onto = values[plan.storage[index].set].set();
      check_target(ConvolveOp::info.function, from, convolve->geometry, onto);
      map_time += milliseconds_of([&] { cached_table(exec, from, convolve->geometry, onto); });
    }
    KernelChoice choice;
    const double time = milliseconds_of([&] { choice = executor.run_node(exec, index, values); });
    if (!executor.computes(index)) {
      map_time += time;
      return;
    }
    const Storage& input = plan.storage[node.inputs.front()];
    const Storage& output = plan.storage[index];
    std::string kernel =
        node.op.as<ActivatedSumOp>() != nullptr ? "elementwise" : node.op.about().function;
    if (choice.kernel != Kernel::automatic) kernel = to_string(choice);
    reports.push_back({node.name + node.fused_names, values[node.inputs.front()].set().rows(exec),
                       values[index].set().rows(exec), input.channels, output.channels,
                       name_of(input.type) + " -> " + name_of(output.type), kernel,
                       std::exchange(map_time, 0), time});
  });
  return reports;
}

}  // namespace lacuna::detail

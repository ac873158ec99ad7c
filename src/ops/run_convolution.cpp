// While the ghosts travel, a rank convolves its rows as if it had no neighbours. That is right
// for all but the rim, which it then does from a small copy of the rows around it. So the
// kernels know nothing of ranks, and the features are never copied whole.

#include "ops/run_convolution.hpp"

#include "coords/neighbor_table.hpp"
#include "coords/set_access.hpp"
#include "coords/sharding/blocks.hpp"
#include "coords/sharding/halo.hpp"
#include "coords/sharding/rim_tables.hpp"
#include "core/copy_rows.hpp"
#include "core/instantiate.hpp"
#include "distributed/exact_sums.hpp"
#include "kernels/gradient_dispatch.hpp"

#include <utility>

namespace lacuna::detail {
namespace {

/// The kernels' own lookups know whole windows on three axes, so anything else needs a table.
template <class Device>
bool runs_on_the_fly(const ConvSets<Device>& sets) {
  return resolve(sets.algorithm) == Algorithm::on_the_fly && !steps_fourth_axis(sets.geometry) &&
         !sets.geometry.has_tap_set();
}

/// A `table` stands in for the sets' own, here and below.
template <class Device>
KernelChoice run_on_own_rows(const Exec<Device>& exec, const ConvSets<Device>& sets,
                             ConvProblem problem, const KernelPlan& plan,
                             SharedTable<Device> table = nullptr) {
  problem.input_rows = row_count(exec, sets.input);
  if (runs_on_the_fly(sets)) {
    problem.neighbors = hashed_neighbors(exec, sets.input, sets.geometry, sets.output);
  } else {
    if (!table) table = cached_table(exec, sets.input, sets.geometry, sets.output);
    problem.neighbors = table->neighbors(row_count(exec, sets.output), sets.geometry.taps());
    if (plan.reads_row_table)
      problem.row_table = table->row_table_if_repaid(exec, problem.neighbors);
  }
  return run_kernel<Device>(exec, problem, plan);
}

template <class Device>
KernelChoice run_on_own_rows(const Exec<Device>& exec, const ConvSets<Device>& sets,
                             GradientProblem problem, const KernelPlan& plan,
                             SharedTable<Device> table = nullptr) {
  // Weights cannot carry a deferred fault.
  problem.input_rows = {sets.input.rows(exec)};
  const RowCount rows{sets.output.rows(exec)};
  problem.capacity = sets.output.capacity();
  if (runs_on_the_fly(sets)) {
    problem.neighbors = hashed_neighbors(exec, sets.input, sets.geometry, sets.output);
  } else {
    if (!table) table = cached_table(exec, sets.input, sets.geometry, sets.output);
    problem.neighbors = table->neighbors(rows, sets.geometry.taps());
    if (plan.reads_row_table) problem.row_table = table->row_table(exec, problem.neighbors);
  }
  return run_gradient_kernel<Device>(exec, problem, plan,
                                     [&] { return table->pairs(exec, problem.neighbors); });
}

template <class Problem>
std::int64_t row_bytes(const Problem& problem, std::int32_t group_channels) {
  return std::int64_t{problem.groups} * group_channels * size_of(problem.scalar);
}

/// Runs `problem` on this rank's own rows while its input's ghosts arrive in `ghosts`.
template <class Device, class Problem>
KernelChoice run_during_exchange(const Exec<Device>& exec, const char* name,
                                 const ConvSets<Device>& sets, const Problem& problem,
                                 KernelPlan plan, const Route& route, void* ghosts,
                                 SharedTable<Device> table = nullptr) {
  auto exchange = Exchange<Device>::to_ghosts(exec, name, route, problem.input, ghosts,
                                              row_bytes(problem, problem.in_channels));
  plan.between_blocks = [&exchange] { exchange.poll(); };
  const KernelChoice choice = run_on_own_rows<Device>(exec, sets, problem, plan, std::move(table));
  exchange.finish(exec);
  return choice;
}

template <class Device>
std::int64_t count_weights(const ConvSets<Device>& sets, const GradientProblem& problem) {
  return std::int64_t{problem.groups} * problem.out_channels * sets.geometry.taps() *
         problem.in_channels;
}

/// A block's pairs must be added in the order that one rank would take, so here the kernel reads
/// the ghosts along with a copy of the own rows.
template <class Device>
KernelChoice run_on_blocks(const Exec<Device>& exec, const char* name, const ConvSets<Device>& sets,
                           GradientProblem problem, const KernelPlan& plan,
                           std::int32_t block_rows) {
  CoordinateSet<Device> input = sets.input;
  SharedTable<Device> table;
  Buffer<char> rows;
  if (needs_halo(sets.input, sets.geometry, sets.output)) {
    const auto halo = cached_halo(exec, name, sets.input, sets.geometry, sets.output);
    rows = with_ghosts<Device>(exec, name, *halo->route, problem.input,
                               row_bytes(problem, problem.in_channels));
    problem.input = rows.data;
    if (halo->ghosts) {
      input = extend(exec, sets.input, *halo);
      if (!runs_on_the_fly(sets))
        table = table_with_ghosts(exec, *halo, sets.input, sets.geometry, sets.output);
    }
  }
  problem.split_rows = block_rows;
  problem.splits = larger(ceil_divide(sets.output.capacity(), block_rows), 1);
  return with_scalar(problem.scalar, [&](auto scalar) {
    using Sum = Accumulator<decltype(scalar)>;
    const std::int64_t count = count_weights(sets, problem);
    const auto sums = allocate_buffer<Sum, Device>(exec, name, problem.splits * count);
    auto* const gradient = static_cast<Sum*>(std::exchange(problem.sums, sums.data));
    const KernelChoice choice = run_on_own_rows<Device>(
        exec, {input, sets.geometry, sets.output, sets.algorithm}, problem, plan, table);
    sum_exactly<Sum, Device>(exec, sets.output.communicator(), name, sums.data, problem.splits,
                             count, gradient);
    return choice;
  });
}

}  // namespace

template <class Device>
KernelChoice run_convolution(const Exec<Device>& exec, const ConvSets<Device>& sets,
                             const ConvProblem& problem, KernelPlan plan) {
  constexpr const char* name = "convolve";
  if (!needs_halo(sets.input, sets.geometry, sets.output))
    return run_on_own_rows(exec, sets, problem, plan);
  const auto halo = cached_halo(exec, name, sets.input, sets.geometry, sets.output);
  const Route& route = *halo->route;
  const auto* const rim = rim_of(exec, *halo, sets.input, sets.output);
  if (rim == nullptr) return run_during_exchange(exec, name, sets, problem, plan, route, nullptr);

  const std::int64_t in_bytes = row_bytes(problem, problem.in_channels);
  const std::int64_t out_channels = std::int64_t{problem.groups} * problem.out_channels;
  const std::int64_t out_bytes = out_channels * problem.output_value_bytes();
  const Buffer<std::int32_t>& own_inputs = rim->input_rows;
  const Buffer<std::int32_t>& outputs = rim->output_rows;
  const auto input = allocate_bytes<Device>(exec, name, rim->inputs.capacity() * in_bytes);
  const auto output = allocate_bytes<Device>(exec, name, outputs.size * out_bytes);
  ConvProblem on_rim = problem;
  on_rim.input = input.data;
  on_rim.output = output.data;
  Buffer<char> residual;
  if (problem.residual != nullptr) {  // now, since the output may overwrite it
    const std::int64_t bytes = out_channels * problem.residual_value_bytes();
    residual = allocate_bytes<Device>(exec, name, outputs.size * bytes);
    copy_rows<Device>(exec, {problem.residual, outputs.data}, {residual.data}, outputs.size, bytes);
    on_rim.residual = residual.data;
  }
  // A CPU's kernel pays for each pair, so beyond a small rim it repays a copy of the table to
  // leave those out. A GPU's pays for whole tiles.
  const bool skips_rim = runs_on_host<Exec<Device>> && !runs_on_the_fly(sets) &&
                         outputs.size > sets.output.capacity() / 128;
  const KernelChoice choice = run_during_exchange<Device>(
      exec, name, sets, problem, plan, route, input.data + own_inputs.size * in_bytes,
      skips_rim ? table_without_rim(exec, *halo, sets.input, sets.geometry, sets.output) : nullptr);
  copy_rows<Device>(exec, {problem.input, own_inputs.data}, {input.data}, own_inputs.size,
                    in_bytes);
  run_on_own_rows<Device>(exec, {rim->inputs, sets.geometry, rim->outputs, sets.algorithm}, on_rim,
                          plan);
  copy_rows<Device>(exec, {output.data}, {problem.output, outputs.data}, outputs.size, out_bytes);
  return choice;
}

// This is a sum over pairs, so the rim need only add those with a ghost in them.
template <class Device>
KernelChoice run_weight_gradient(const Exec<Device>& exec, const ConvSets<Device>& sets,
                                 const GradientProblem& problem, KernelPlan plan) {
  constexpr const char* name = "convolve_weight_gradient";
  if (const std::int32_t block_rows = blocks_of(sets.output).checked_rows(name); block_rows != 0)
    return run_on_blocks(exec, name, sets, problem, plan, block_rows);
  if (!needs_halo(sets.input, sets.geometry, sets.output))
    return run_on_own_rows(exec, sets, problem, plan);
  const auto halo = cached_halo(exec, name, sets.input, sets.geometry, sets.output);
  const Route& route = *halo->route;
  const auto* const rim = rim_of(exec, *halo, sets.input, sets.output);
  const auto ghosts = allocate_bytes<Device>(
      exec, name, route.ghost_rows * row_bytes(problem, problem.in_channels));
  const KernelChoice choice =
      run_during_exchange(exec, name, sets, problem, plan, route, ghosts.data);
  if (rim == nullptr) return choice;

  const std::int64_t out_bytes = row_bytes(problem, problem.out_channels);
  const Buffer<std::int32_t>& outputs = rim->output_rows;
  const auto upstream = allocate_bytes<Device>(exec, name, outputs.size * out_bytes);
  copy_rows<Device>(exec, {problem.upstream, outputs.data}, {upstream.data}, outputs.size,
                    out_bytes);
  with_scalar(problem.scalar, [&](auto scalar) {
    using Sum = Accumulator<decltype(scalar)>;
    const std::int64_t count = count_weights(sets, problem);
    const auto sums = allocate_buffer<Sum, Device>(exec, name, count);
    GradientProblem on_rim = problem;
    on_rim.input = ghosts.data;
    on_rim.upstream = upstream.data;
    on_rim.sums = sums.data;
    run_on_own_rows<Device>(exec, {*halo->ghosts, sets.geometry, rim->outputs, sets.algorithm},
                            on_rim, plan);
    add_rows<Sum, Device>(exec, sums.data, static_cast<Sum*>(problem.sums), nullptr, 1, count);
  });
  return choice;
}

#define INSTANTIATE(Device)               \
  LACUNA_COMPILE(run_convolution<Device>) \
  LACUNA_COMPILE(run_weight_gradient<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail

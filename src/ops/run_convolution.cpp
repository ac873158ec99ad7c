// While the ghosts travel, a rank convolves its rows as if it had no neighbours. That is right
// for all but the rim, which it then does from a small copy of the rows around it. So the
// kernels know nothing of ranks, and the features are never copied whole.

#include "ops/run_convolution.hpp"

#include "coords/neighbor_table.hpp"
#include "coords/row_order.hpp"
#include "coords/set_access.hpp"
#include "coords/sharding/blocks.hpp"
#include "coords/sharding/halo.hpp"
#include "coords/sharding/rim_tables.hpp"
#include "core/copy_rows.hpp"
#include "core/instantiate.hpp"
#include "core/side_stream.hpp"
#include "distributed/exact_sums.hpp"
#include "kernels/families.hpp"
#include "kernels/gradient_dispatch.hpp"
#include "kernels/simd/simd.hpp"
#include "kernels/tile_choice.hpp"

#include <array>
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
                             ConvProblem problem, KernelPlan plan,
                             SharedTable<Device> table = nullptr) {
  problem.input_rows = row_count(exec, sets.input);
  if (runs_on_the_fly(sets)) {
    problem.neighbors = hashed_neighbors(exec, sets.input, sets.geometry, sets.output);
  } else {
    if (!table) table = cached_table(exec, sets.input, sets.geometry, sets.output);
    problem.neighbors = table->neighbors(row_count(exec, sets.output), sets.geometry.taps());
    if (plan.reads_row_table)
      problem.row_table = table->row_table_if_repaid(exec, problem.neighbors);
    if constexpr (runs_on_host<Exec<Device>>)
      plan.offset_table = [&] { return table->offset_table_if_repaid(problem.neighbors); };
    // A long strided layer waits for memory, and so loses more by another order than it gains.
    if (has_uneven_tiles(problem) && (problem.neighbors.rows.bound <= 1 << sorted_run_shift ||
                                      is_own_mirror(sets.input, sets.geometry, sets.output)))
      plan.schedule = [&] { return table->schedule(exec, problem.neighbors); };
  }
  return run_kernel<Device>(exec, problem, plan);
}

/// A smaller layer takes the host longer to launch than the device to run.
template <class Device>
bool repays_side_stream(const GradientProblem& problem, const KernelPlan& plan) {
  constexpr double least_products = 1 << 24;  // for one tap
  return family_of<Device>(plan.kernel).is_tiled() &&
         1.0 * problem.capacity * problem.groups * problem.in_channels * problem.out_channels >=
             least_products;
}

template <class Device>
KernelChoice run_on_own_rows(const Exec<Device>& exec, const ConvSets<Device>& sets,
                             GradientProblem problem, const KernelPlan& plan,
                             SharedTable<Device> table = nullptr, const Owner& arrays = {}) {
  // Weights cannot carry a deferred fault.
  problem.input_rows = checked_rows(exec, sets.input);
  const RowCount rows = checked_rows(exec, sets.output);
  problem.capacity = sets.output.capacity();
  problem.has_full_centre = is_own_mirror(sets.input, sets.geometry, sets.output);
  if (runs_on_the_fly(sets)) {
    problem.neighbors = hashed_neighbors(exec, sets.input, sets.geometry, sets.output);
  } else {
    if (!table) table = cached_table(exec, sets.input, sets.geometry, sets.output);
    problem.neighbors = table->neighbors(rows, sets.geometry.taps());
    if (plan.reads_row_table) problem.row_table = table->row_table(exec, problem.neighbors);
  }
  if constexpr (!runs_on_host<Exec<Device>>) {
    if (arrays && table && repays_side_stream<Device>(problem, plan)) {
      // Whatever the map caches is made on `exec`, where its other readers are.
      const PairLists pairs = table->pairs(exec, problem.neighbors);
      KernelChoice choice;
      SideStream::run(
          exec, std::make_shared<std::array<Owner, 2>>(std::array<Owner, 2>{arrays, table}),
          [&](const Exec<Device>& side) {
            choice = run_gradient_kernel<Device>(side, problem, plan, [&] { return pairs; });
          });
      return choice;
    }
  }
  return run_gradient_kernel<Device>(exec, problem, plan,
                                     [&] { return table->pairs(exec, problem.neighbors); });
}

template <class Problem>
std::int64_t row_bytes(const Problem& problem, std::int32_t group_channels) {
  return std::int64_t{problem.groups} * group_channels * size_of(problem.scalar);
}

/// Runs `problem` on this rank's own rows while its input's ghosts arrive in `ghosts`.
template <class Device>
KernelChoice run_during_exchange(const Exec<Device>& exec, const char* name,
                                 const ConvSets<Device>& sets, const ConvProblem& problem,
                                 KernelPlan plan, const Route& route, void* ghosts,
                                 SharedTable<Device> table = nullptr) {
  auto exchange = Exchange<Device>::to_ghosts(exec, name, route, problem.input, ghosts,
                                              row_bytes(problem, problem.in_channels));
  plan.between_blocks = [&exchange] { exchange.poll(); };
  const KernelChoice choice = run_on_own_rows<Device>(exec, sets, problem, plan, std::move(table));
  exchange.finish(exec);
  return choice;
}

/// A weight gradient whose ghosts are on their way.
template <class Device>
class StartedGradient {
 public:
  /// `halo` may be null if there are `block_rows`.
  StartedGradient(const Exec<Device>& exec, const ConvSets<Device>& sets,
                  const GradientProblem& problem, KernelPlan plan,
                  std::shared_ptr<Halo<Device>> halo, std::int32_t block_rows)
      : exec_(exec),
        input_(sets.input),
        geometry_(sets.geometry),
        output_(sets.output),
        algorithm_(sets.algorithm),
        problem_(problem),
        plan_(std::move(plan)),
        halo_(std::move(halo)),
        block_rows_(block_rows) {
    if (!halo_) return;
    const Route& route = *halo_->route;
    if (block_rows != 0 && halo_->ghosts && !reads_ghosts_apart(problem_, plan_))
      copied_rows_ = route.own_rows;
    rows_ = allocate_bytes<Device>(exec, name, (copied_rows_ + route.ghost_rows) * in_bytes());
    arrival_.emplace(exec, route, problem.input, rows_.data + copied_rows_ * in_bytes(),
                     in_bytes());
  }

  PostponedWork::Ending run(KernelChoice* report) {
    return with_scalar(problem_.scalar, [&](auto scalar) {
      using Sum = Accumulator<decltype(scalar)>;
      KernelChoice choice;
      PostponedWork::Ending ending;
      if (block_rows_ != 0) {
        ending = this->template add_blocks<Sum>(choice);
      } else {
        this->template add_own_rows_and_rim<Sum>(choice);
      }
      if (report != nullptr) *report = choice;
      return ending;
    });
  }

  static constexpr const char* name = "convolve_weight_gradient";

 private:
  struct Arrival {
    Arrival(const Exec<Device>& exec, const Route& route, const void* rows, void* ghosts,
            std::int64_t bytes)
        : exchange(Exchange<Device>::to_ghosts(exec, name, route, rows, ghosts, bytes)) {}
    Exchange<Device> exchange;
  };

  [[nodiscard]] std::int64_t in_bytes() const { return row_bytes(problem_, problem_.in_channels); }
  [[nodiscard]] std::int64_t weights() const {
    return std::int64_t{problem_.groups} * problem_.out_channels * geometry_.taps() *
           problem_.in_channels;
  }

  /// Sums over the ranks move on meanwhile.
  [[nodiscard]] KernelChoice run_kernel_on(const CoordinateSet<Device>& input,
                                           const CoordinateSet<Device>& output,
                                           const GradientProblem& problem,
                                           SharedTable<Device> table = nullptr) {
    KernelPlan plan = plan_;
    if (arrival_) plan.between_blocks = [this] { arrival_->exchange.poll(); };
    return run_on_own_rows<Device>(exec_, {input, geometry_, output, algorithm_}, problem, plan,
                                   std::move(table));
  }

  /// This is a sum over pairs, so the rim need only add those with a ghost in them.
  template <class Sum>
  void add_own_rows_and_rim(KernelChoice& choice) {
    choice = run_kernel_on(input_, output_, problem_);
    finish_exchange();
    const auto* const rim = rim_of(exec_, *halo_, input_, output_);
    if (rim == nullptr) return;
    const std::int64_t out_bytes = row_bytes(problem_, problem_.out_channels);
    const Buffer<std::int32_t>& outputs = rim->output_rows;
    const auto upstream = allocate_bytes<Device>(exec_, name, outputs.size * out_bytes);
    copy_rows<Device>(exec_, {problem_.upstream, outputs.data}, {upstream.data}, outputs.size,
                      out_bytes);
    const auto sums = allocate_buffer<Sum, Device>(exec_, name, weights());
    GradientProblem on_rim = problem_;
    on_rim.input = rows_.data;
    on_rim.upstream = upstream.data;
    on_rim.sums = sums.data;
    run_on_own_rows<Device>(exec_, {*halo_->ghosts, geometry_, rim->outputs, algorithm_}, on_rim,
                            plan_);
    add_rows<Sum, Device>(exec_, sums.data, static_cast<Sum*>(problem_.sums), nullptr, 1,
                          sums.size);
  }

  /// A block's pairs must be added in the order that one rank would take, so here the kernel reads
  /// the ghosts along with the own rows. Most kernels need a copy of those for that.
  template <class Sum>
  PostponedWork::Ending add_blocks(KernelChoice& choice) {
    GradientProblem problem = problem_;
    CoordinateSet<Device> input = input_;
    SharedTable<Device> table;
    if (halo_ && halo_->ghosts) {
      if (copied_rows_ > 0) {
        copy_rows<Device>(exec_, {problem.input}, {rows_.data}, copied_rows_, in_bytes());
      }
      if (copied_rows_ == halo_->route->own_rows) {
        problem.input = rows_.data;
      } else {
        problem.ghosts = rows_.data;
        problem.first_ghost = halo_->route->own_rows;
      }
      input = extend(exec_, input_, *halo_);
      if (!runs_on_the_fly<Device>({input_, geometry_, output_, algorithm_}))
        table = table_with_ghosts(exec_, *halo_, input_, geometry_, output_);
    }
    finish_exchange();
    problem.split_rows = block_rows_;
    problem.splits = larger(ceil_divide(output_.capacity(), block_rows_), 1);
    const auto sums = allocate_buffer<Sum, Device>(exec_, name, problem.splits * weights());
    problem.sums = sums.data;
    choice = run_kernel_on(input, output_, problem, table);
    return start_exact_sum<Sum, Device>(exec_, output_.communicator(), name, sums.data,
                                        problem.splits, weights(),
                                        static_cast<Sum*>(problem_.sums));
  }

  void finish_exchange() {
    if (arrival_) arrival_->exchange.finish(exec_);
  }

  Exec<Device> exec_;
  CoordinateSet<Device> input_;
  Geometry geometry_;
  CoordinateSet<Device> output_;
  Algorithm algorithm_;
  GradientProblem problem_;
  KernelPlan plan_;
  std::shared_ptr<Halo<Device>> halo_;
  std::int32_t block_rows_;
  std::int64_t copied_rows_ = 0;
  Buffer<char> rows_;  ///< room for those, and then the ghosts
  std::optional<Arrival> arrival_;
};

}  // namespace

template <class Device>
KernelChoice run_convolution(const Exec<Device>& exec, const ConvSets<Device>& sets,
                             const ConvProblem& problem, KernelPlan plan) {
  constexpr const char* name = "convolve";
  if (!needs_halo(sets.input, sets.geometry, sets.output))
    return run_on_own_rows(exec, sets, problem, plan);
  const auto halo = cached_halo(exec, name, sets.input, sets.geometry, sets.output, [&] {
    if (!runs_on_the_fly(sets)) cached_table(exec, sets.input, sets.geometry, sets.output);
  });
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

template <class Device>
PostponedWork::Work run_weight_gradient(const Exec<Device>& exec, const ConvSets<Device>& sets,
                                        const GradientProblem& problem, KernelPlan plan,
                                        KernelChoice* report, const Owner& arrays) {
  constexpr const char* name = StartedGradient<Device>::name;
  const std::int32_t block_rows = blocks_of(sets.output).checked_rows(name);
  std::shared_ptr<Halo<Device>> halo;
  if (needs_halo(sets.input, sets.geometry, sets.output))
    halo = cached_halo(exec, name, sets.input, sets.geometry, sets.output);
  if (!halo && block_rows == 0) {
    const KernelChoice choice = run_on_own_rows<Device>(exec, sets, problem, plan, nullptr, arrays);
    if (report != nullptr) *report = choice;
    return nullptr;
  }
  const auto started = std::make_shared<StartedGradient<Device>>(
      exec, sets, problem, std::move(plan), std::move(halo), block_rows);
  return [started, report] { return started->run(report); };
}

#define INSTANTIATE(Device)               \
  LACUNA_COMPILE(run_convolution<Device>) \
  LACUNA_COMPILE(run_weight_gradient<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail

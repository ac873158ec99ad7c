// Whole time steps on a grid that moves by a cell in each.

#include "distributed/transport.hpp"
#include "support.hpp"

#include <chrono>
#include <cmath>
#include <cstdio>
#include <iterator>

namespace lacuna::perf {
namespace {

constexpr const char* phases[] = {"set", "carry-over", "forward", "backward", "optimiser"};

/// One rank's milliseconds, for each phase.
struct Times {
  double all[std::size(phases)] = {};
  double waiting[std::size(phases)] = {};  ///< for other ranks
};

class Simulation {
 public:
  Simulation(const Matrix<std::int32_t>& cells, const SetOptions& options, bool balances = false)
      : options_(options), balances_(balances), fields_(noise_on(set_of(cells))) {
    network_.reset_parameters(exec_, 1);
  }

  /// New cells, the fields carried over to them, and a step of training there.
  Times step(const Matrix<std::int32_t>& cells) {
    auto& waited = detail::Transport::of(options_.communicator).time_waited;
    Times times;
    Kokkos::Timer timer;
    waited = {};
    auto end_phase = [&, phase = 0]() mutable {
      exec_.fence();
      times.all[phase] = 1e3 * timer.seconds();
      times.waiting[phase++] = std::chrono::duration<double, std::milli>(waited).count();
      timer.reset();
      waited = {};
    };
    options_.communicator.together([&] {
      const CoordinateSet<> set = set_of(cells);
      end_phase();
      fields_ = reindex(exec_, fields_, set, 0.5);
      end_phase();
      const auto error = network_(exec_, fields_) - Variable<float>(exec_, fields_);
      const auto loss = dot(exec_, error, error, Total::mean);
      end_phase();
      optimizer_.backward(exec_, loss);
      end_phase();
      report_ = optimizer_.step(exec_);
      if (!(report_.gradient_norm > 0) || report_.was_skipped)
        throw Error("a step learned nothing");
    });
    end_phase();
    return times;
  }

  [[nodiscard]] double gradient_norm() const { return report_.gradient_norm; }

  /// Collective. How evenly the levels of the network are divided.
  void print_levels() const {
    const Communicator& ranks = options_.communicator;
    CoordinateSet<> set = fields_.coords();
    for (int level = 0; level < 3; ++level) {
      if (level > 0) set = output_coords(exec_, set, Geometry::strided(2, 2, 0, 1, Support::floor));
      const double mean = static_cast<double>(set.global_rows(exec_)) / ranks.size();
      const double rows = over_ranks(set.rows(exec_), MPI_MAX);
      const double rim =
          over_ranks(KernelMap<>(exec_, set, Geometry::submanifold(3)).halo().rim_rows, MPI_MAX);
      if (ranks.rank() == 0)
        std::printf("  level %d | rows on a rank: mean %.0f most %.0f rim %.0f\n", level, mean,
                    rows, rim);
    }
  }

  [[nodiscard]] long cells() const {
    return static_cast<long>(fields_.coords().global_rows(exec_));
  }

 private:
  [[nodiscard]] CoordinateSet<> set_of(const Matrix<std::int32_t>& cells) const {
    const CoordinateSet<> given(exec_, cells, options_);
    return balances_ ? balanced_coords(exec_, given) : given;
  }

  /// It follows from the cells, and so not from the ranks.
  [[nodiscard]] SparseTensor<float> noise_on(const CoordinateSet<>& set) const {
    const Matrix<float> ones("fields", set.capacity(), 4);
    Kokkos::deep_copy(ones, 1);
    return dropout(exec_, SparseTensor<float>(set, ones), 0.5, 1);
  }

  Instance exec_;
  SetOptions options_;
  bool balances_;
  nn::StepReport report_;
  SparseTensor<float> fields_;
  nn::UNet<float> network_{{4, 4, {16, 32, 64}, {32, 16}, 1}};
  nn::AdamW<float> optimizer_{network_.parameters()};
};

/// This rank's square of a wavy sheet, which is two cells thick.
Matrix<std::int32_t> tile_of_sheet(int tiles, int rank, int side, int height) {
  std::vector<std::int32_t> cells;
  for (int x = 0; x < side; ++x) {
    for (int y = 0; y < side; ++y) {
      const double wave = std::sin(2 * M_PI * x / side) + std::sin(2 * M_PI * y / side);
      const int z = height + static_cast<int>(std::floor(4 * wave));
      for (const int layer : {0, 1})
        cells.insert(cells.end(), {0, rank / tiles * side + x, rank % tiles * side + y, z + layer});
    }
  }
  return upload_cells(std::move(cells));
}

}  // namespace

void measure_step(const Communicator& ranks, int radius, int steps, bool balances) {
  std::vector<Matrix<std::int32_t>> grids;
  grids.reserve(steps + 2);
  for (int step = 0; step < steps + 2; ++step) grids.push_back(slab_of_shell(ranks, radius, step));
  Simulation simulation(grids[0], shared_by(ranks), balances);
  simulation.step(grids[1]);
  int next = 2;
  std::vector<Times> all;
  const double time = milliseconds(steps, [&] { all.push_back(simulation.step(grids[next++])); });
  if (ranks.rank() == 0) {
    std::printf("ranks %d voxels %ld | ms: step %.1f | last gradient norm %a\n", ranks.size(),
                simulation.cells(), time, simulation.gradient_norm());
  }
  for (std::size_t phase = 0; phase < std::size(phases); ++phase) {
    double work = 0;
    double waiting = 0;
    for (const Times& times : all) {
      work += (times.all[phase] - times.waiting[phase]) / steps;
      waiting += times.waiting[phase] / steps;
    }
    const double figures[] = {over_ranks(work, MPI_SUM) / ranks.size(), over_ranks(work, MPI_MIN),
                              over_ranks(work, MPI_MAX),
                              over_ranks(waiting, MPI_SUM) / ranks.size()};
    if (ranks.rank() != 0) continue;
    std::printf(
        "  %-10s | ms of work on a rank: mean %.1f least %.1f most %.1f | waiting: mean %.1f\n",
        phases[phase], figures[0], figures[1], figures[2], figures[3]);
  }
  simulation.print_levels();
}

void measure_traffic(const Communicator& ranks, int side, int steps) {
  const auto tiles = static_cast<int>(std::lround(std::sqrt(ranks.size())));
  if (tiles * tiles != ranks.size()) throw Error("the number of ranks must be a square");
  const auto cells_at = [&](int step) { return tile_of_sheet(tiles, ranks.rank(), side, step); };
  const Axis across = Axis::periodic(tiles * side);
  const double memory_before = peak_mebibytes();
  Simulation simulation(cells_at(0), shared_by(ranks, {across, across, Axis::unbounded()}));
  const detail::Transport& transport = detail::Transport::of(ranks);
  const auto messages_before = static_cast<double>(transport.messages_sent);
  const auto bytes_before = static_cast<double>(transport.bytes_sent);
  for (int step = 1; step <= steps; ++step) simulation.step(cells_at(step));

  const MemoryUsage pool = memory_usage();
  const double most[] = {
      over_ranks((static_cast<double>(transport.messages_sent) - messages_before) / steps, MPI_MAX),
      over_ranks((static_cast<double>(transport.bytes_sent) - bytes_before) / steps, MPI_MAX),
      over_ranks(static_cast<double>(pool.live_bytes + pool.cached_bytes), MPI_MAX),
      over_ranks(peak_mebibytes() - memory_before, MPI_MAX)};
  if (ranks.rank() != 0) return;
  std::printf(
      "ranks %d voxels %ld | most on a rank: messages a step %.0f MiB a step %.2f pool MiB %.1f "
      "resident MiB %.1f\n",
      ranks.size(), simulation.cells(), most[0], most[1] / 0x1p20, most[2] / 0x1p20, most[3]);
}

}  // namespace lacuna::perf

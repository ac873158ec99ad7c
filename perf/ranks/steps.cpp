// Whole time steps on a grid that moves by a cell in each.

#include "distributed/transport.hpp"
#include "support.hpp"

#include <cmath>
#include <cstdio>

namespace lacuna::perf {
namespace {

class Simulation {
 public:
  Simulation(const Matrix<std::int32_t>& cells, const SetOptions& options)
      : options_(options),
        fields_(CoordinateSet<>(exec_, cells, options),
                Matrix<float>("fields", cells.extent(0), 4)) {
    fill_random(exec_, fields_.features(), options.communicator.rank());
    network_.reset_parameters(exec_, 1);
  }

  /// New cells, the fields carried over to them, and a step of training there.
  void step(const Matrix<std::int32_t>& cells) {
    options_.communicator.together([&] {
      fields_ = reindex(exec_, fields_, CoordinateSet<>(exec_, cells, options_), 0.5);
      const auto error = network_(exec_, fields_) - Variable<float>(exec_, fields_);
      const nn::StepReport report =
          optimizer_.minimize(exec_, dot(exec_, error, error, Total::mean));
      if (!(report.gradient_norm > 0) || report.was_skipped) throw Error("a step learned nothing");
    });
  }

  [[nodiscard]] long cells() const {
    return static_cast<long>(fields_.coords().global_rows(exec_));
  }

 private:
  Instance exec_;
  SetOptions options_;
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

void measure_step(const Communicator& ranks, int radius, int steps) {
  std::vector<Matrix<std::int32_t>> grids;
  grids.reserve(steps + 2);
  for (int step = 0; step < steps + 2; ++step) grids.push_back(slab_of_shell(ranks, radius, step));
  Simulation simulation(grids[0], shared_by(ranks));
  simulation.step(grids[1]);
  int next = 2;
  const double time = milliseconds(steps, [&] { simulation.step(grids[next++]); });
  if (ranks.rank() == 0) {
    std::printf("ranks %d voxels %ld | ms: step %.1f\n", ranks.size(), simulation.cells(), time);
  }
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

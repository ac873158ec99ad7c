// A 3x3x3x3 submanifold layer with its map cached, checked against float64 sums on sample rows.

#include "workloads.hpp"

#include <cmath>
#include <map>

namespace lacuna::perf {
namespace {

using Cell4D = std::array<std::int32_t, 5>;
constexpr int taps = 81;

/// The shell of a sphere whose radius grows by half a cell in each of 8 steps.
std::vector<Cell4D> growing_shell() {
  std::vector<Cell4D> cells;
  for (int step = 0; step < 8; ++step) {
    for (int i = 0; i < 96 * 96 * 96; ++i) {
      const Cell4D cell = {0, i / (96 * 96) - 48, i / 96 % 96 - 48, i % 96 - 48, step};
      if (std::abs(std::hypot(cell[1], cell[2], cell[3]) - 40 - 0.5 * step) < 1)
        cells.push_back(cell);
    }
  }
  return cells;
}

template <class View>
auto on_host(const View& view) {
  return Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), view);
}

void check_rows(const std::vector<Cell4D>& cells, const SparseTensor<Usual>& x,
                const Weights4D<Usual>& weights, const SparseTensor<Usual>& y) {
  std::map<Cell4D, std::size_t> rows;
  for (std::size_t row = 0; row < cells.size(); ++row) rows[cells[row]] = row;
  const auto input = on_host(x.features());
  const auto filters = on_host(weights);
  const auto output = on_host(y.features());
  const double rounding = sizeof(Usual) == 2 ? 0x1p-11 : 0;
  for (std::size_t row = 0; row < cells.size(); row += cells.size() / 12) {
    for (int o = 0; o < y.channels(); ++o) {
      double sum = 0;
      double size = 0;
      for (int tap = 0; tap < taps; ++tap) {
        Cell4D cell = cells[row];
        for (int axis = 4, rest = tap; axis > 0; --axis, rest /= 3) cell[axis] += rest % 3 - 1;
        const auto source = rows.find(cell);
        for (int c = 0; c < x.channels() && source != rows.end(); ++c) {
          const double term =
              static_cast<double>(input(source->second, c)) *
              static_cast<double>(filters.data()[(o * taps + tap) * x.channels() + c]);
          sum += term;
          size += std::abs(term);
        }
      }
      require(std::abs(static_cast<double>(output(row, o)) - sum) <=
                  rounding * std::abs(sum) + 0x1p-17 * size,
              "row " + std::to_string(row) + " is right");
    }
  }
}

void run_layer(benchmark::State& state, int channels) {
  const Instance exec;
  const std::vector<Cell4D> cells = growing_shell();
  const Matrix<std::int32_t> coordinates("coordinates", cells.size(), 5);
  Kokkos::deep_copy(coordinates,
                    Matrix<const std::int32_t, HostDevice>(cells.front().data(), cells.size(), 5));
  const CoordinateSet<> set(exec, coordinates, {Domain::unbounded_4d()});
  const SparseTensor<Usual> x(set, Matrix<Usual>("x", cells.size(), channels));
  const SparseTensor<Usual> y(set, Matrix<Usual>("y", cells.size(), channels));
  const Weights4D<Usual> weights("weights", channels, 3, 3, 3, 3, channels);
  fill_random(exec, x.features(), 1);
  fill_random(exec, weights, 2);

  const Geometry geometry = Geometry::submanifold_4d(3);
  KernelChoice choice;
  ConvOptions<Usual> options;
  options.kernel = flags().kernel;
  options.report = &choice;
  measure(state, [&] { convolve_into(exec, x, weights, geometry, y, options); });
  check_rows(cells, x, weights, y);
  state.SetLabel(to_string(choice));
  const auto pairs = static_cast<double>(KernelMap<>(exec, set, geometry).pairs(exec));
  const double values = channels * (2.0 * set.capacity() + taps * channels);
  state.counters["FLOP"] =
      benchmark::Counter(2 * pairs * channels * channels, benchmark::Counter::kIsRate);
  state.counters["bytes"] = benchmark::Counter(values * sizeof(Usual), benchmark::Counter::kIsRate);
}

}  // namespace

void add_space_time_benchmarks() {
  add_benchmark(std::string("layer_4d/shell/64/") + scalar_name<Usual>(false),
                [](benchmark::State& state) { run_layer(state, 64); });
}

}  // namespace lacuna::perf

// What walls, backgrounds and tap sets cost on cached cells, against a plain layer. The variants of
// a line take turns, so that a busy machine slows them alike, and each reports its fastest run.

#include <lacuna/lacuna.hpp>

#include <cmath>
#include <cstdio>
#include <ctime>
#include <functional>
#include <vector>

namespace {

using namespace lacuna;
using Instance = Exec<DefaultDevice>;
constexpr bool on_cpu = std::is_same_v<DefaultDevice, HostDevice>;
constexpr int side = 96;

/// The cells of a cube whose centres are at most `thickness` from a sphere that meets its walls.
CoordinateSet<> cells_near_sphere(double thickness) {
  std::vector<std::int32_t> rows;
  for (int i = 0; i < side * side * side; ++i) {
    const Index3 at(i / (side * side), i / side % side, i % side);
    const auto off = [&](int axis) { return at[axis] - side / 2.0; };
    if (std::abs(std::hypot(off(0), off(1), off(2)) - 0.55 * side) <= thickness)
      rows.insert(rows.end(), {0, at[0], at[1], at[2]});
  }
  const Matrix<std::int32_t> cells("cells", rows.size() / 4, 4);
  Kokkos::deep_copy(cells, Matrix<const std::int32_t, HostDevice>(rows.data(), rows.size() / 4, 4));
  return {Instance(), cells, {Domain::bounded(side)}};
}

/// On a CPU it is the processor time of all threads, which other programs disturb less.
double seconds_now() {
  static const Kokkos::Timer timer;
  Kokkos::fence();
  return on_cpu ? static_cast<double>(std::clock()) / CLOCKS_PER_SEC : timer.seconds();
}

std::vector<double> milliseconds_of(const std::vector<std::function<void()>>& variants) {
  constexpr int calls = on_cpu ? 1 : 20;
  std::vector<double> fastest(variants.size(), HUGE_VAL);
  const double begin = seconds_now();
  for (int round = 0; round < 6 || seconds_now() < begin + 1; ++round) {
    for (std::size_t i = 0; i < variants.size(); ++i) {
      const double start = seconds_now();
      for (int call = 0; call < calls; ++call) variants[i]();
      fastest[i] = std::min(fastest[i], 1e3 * (seconds_now() - start) / calls);
    }
  }
  return fastest;
}

template <class T>
void report(const char* name, const CoordinateSet<>& set, const Geometry& geometry, int channels) {
  const Instance exec;
  const SparseTensor<T> x(set, Matrix<T>("x", set.capacity(), channels));
  const Index3 k = geometry.filter_shape();
  const Weights<T> weights("weights", channels, k[0], k[1], k[2], channels);
  fill_random(exec, x.features(), 1);
  fill_random(exec, weights, 2);
  const auto layer = [&](const Walls& walls, const Background& background) {
    ConvOptions<T> options;
    options.walls = walls;
    options.background = background;
    return [&, options] { convolve(exec, x, weights, geometry, options); };
  };
  std::vector<std::function<void()>> variants = {layer({}, {}), layer(Wall::odd(1), {}),
                                                 layer(Wall::even(), Background::with_sign({3}))};
  if (channels == 1) {
    const SparseTensor<T> own(set, Matrix<T>("own", set.capacity(), geometry.taps()));
    fill_random(exec, own.features(), 3);
    variants.emplace_back([&, own] { convolve_per_cell(exec, x, own, geometry); });
  }
  const std::vector<double> times = milliseconds_of(variants);
  std::printf("%-5s %7d %4d %8d %8.3f %6.2f %7.2f", name, set.capacity(), geometry.taps(), channels,
              times[0], times[1] / times[0], times[2] / times[0]);
  if (channels == 1) std::printf(" %9.2f", times[3] / times[0]);
  std::printf("\n");
}

}  // namespace

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  try {
    std::printf("cells    rows taps channels plain/ms  walls  signed  per-cell\n");
    for (const bool is_full : {true, false}) {
      const CoordinateSet<> set = cells_near_sphere(is_full ? side : 3);
      const char* const name = is_full ? "box" : "band";
      for (const Geometry& geometry : {Geometry::cross(), Geometry::submanifold(3)}) {
        for (const int channels : {1, 8}) report<float>(name, set, geometry, channels);
        report<std::conditional_t<on_cpu, float, lacuna::half>>(name, set, geometry, 32);
      }
    }
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}

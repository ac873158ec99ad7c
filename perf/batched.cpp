// 100,000 matrices of 32x32 at 10% fill, beside KokkosKernels on their block-diagonal matrix. Each
// result is written over NaN, and held to plain loops on the host.

#include <lacuna/matrix/batch_algebra.hpp>
#include <lacuna/matrix/batch_build.hpp>

#include "block_diagonal.hpp"
#include "workloads.hpp"

#include <cmath>
#include <limits>
#include <random>

namespace lacuna::perf {
namespace {

using batched::Matrices;
using batched::Shape;
using Teams = Kokkos::TeamPolicy<Instance>;

constexpr int matrices = 100'000;
constexpr int order = 32;
constexpr int rows = matrices * order;

template <class View>
auto on_host(const View& view) {
  using Stored = typename View::non_const_value_type;
  std::vector<Stored> copy(view.size());
  Kokkos::deep_copy(Kokkos::View<Stored*, Kokkos::HostSpace>(copy.data(), copy.size()),
                    Kokkos::View<const Stored*, DefaultDevice>(view.data(), view.size()));
  return copy;
}

template <class T>
Vector<T> on_device(const std::vector<T>& values) {
  Vector<T> view("operand", values.size());
  Kokkos::deep_copy(view, Kokkos::View<const T*, Kokkos::HostSpace>(values.data(), values.size()));
  return view;
}

template <class View>
void poison(const View& view) {
  Kokkos::deep_copy(view, std::numeric_limits<typename View::value_type>::quiet_NaN());
}

/// From 0.5 to 1.5, so that no sum cancels and each term shows.
template <class T>
std::vector<T> random_values(std::uint32_t seed, std::size_t count) {
  std::mt19937 random(seed);
  std::vector<T> values(count);
  for (T& value : values) value = static_cast<T>(0.5 + static_cast<double>(random()) * 0x1p-32);
  return values;
}

/// Each block is stored with a chance of 10%.
template <class T>
Matrices<T> random_batch(std::uint32_t seed, const Shape& shape) {
  std::mt19937 random(seed);
  const int patterns = shape.patterns == batched::Patterns::shared ? 1 : matrices;
  std::vector<int> offsets = {0};
  std::vector<int> columns;
  for (int row = 0; row < patterns * order / shape.block.rows; ++row) {
    for (int column = 0; column < order / shape.block.columns; ++column) {
      if (random() % 10 == 0) columns.push_back(column);
    }
    offsets.push_back(static_cast<int>(columns.size()));
  }
  Matrices<T> a(Instance(), {Instance(), shape, on_device(offsets), on_device(columns)});
  Kokkos::deep_copy(Vector<T>(a.values().data(), a.values().size()),
                    on_device(random_values<T>(seed + 100, a.values().size())));
  return a;
}

/// `x` is row-major, with `width` columns.
template <class T, class Input>
std::vector<double> host_product(const batched::CrsMatrix<T>& a, const std::vector<Input>& x,
                                 int width = 1) {
  const auto offsets = on_host(a.graph.row_map);
  const auto columns = on_host(a.graph.entries);
  const auto values = on_host(a.values);
  std::vector<double> y(x.size());
  for (int row = 0; row < rows; ++row) {
    for (int entry = offsets[row]; entry < offsets[row + 1]; ++entry) {
      for (int j = 0; j < width; ++j) {
        y[row * width + j] += double{values[entry]} * x[columns[entry] * width + j];
      }
    }
  }
  return y;
}

template <class T>
void require_close(const std::vector<T>& got, const std::vector<double>& expected) {
  const double bound = 2 * order * std::numeric_limits<T>::epsilon();
  require(std::equal(got.begin(), got.end(), expected.begin(), expected.end(),
                     [&](double a, double b) { return std::abs(a - b) <= bound * b; }),
          "the result matches the host's");
}

template <class T>
void multiply_by_threads(const Matrices<T>& a, const T* x, T* y) {
  Kokkos::parallel_for(
      "threads", matrices, KOKKOS_LAMBDA(int i) { a(i).multiply(x + i * order, y + i * order); });
}

template <class T>
void multiply_by_teams(const Matrices<T>& a, const T* x, T* y) {
  Kokkos::parallel_for(
      "teams", Teams(matrices, on_cpu ? 1 : order), KOKKOS_LAMBDA(const Teams::member_type& team) {
        const int i = team.league_rank();
        a(i).team_multiply(team, x + i * order, y + i * order);
      });
}

template <class T>
void run_dense(benchmark::State& state, const Shape& shape, const std::string& method, int width) {
  const Instance exec;
  const Matrices<T> a = random_batch<T>(1, shape);
  const auto crs = batched::to_crs(exec, a);
  const std::vector<T> input = random_values<T>(2, std::size_t{rows} * width);
  const Vector<T> x = on_device(input);
  const Vector<T> y("y", x.size());
  poison(y);
  if (method == "lacuna") {
    const Matrix<T> in(x.data(), rows, width);
    const Matrix<T> out(y.data(), rows, width);
    measure(state, [&] { batched::multiply_into(exec, a, in, out); });
  } else if (method == "handle_per_thread") {
    measure(state, [&] { multiply_by_threads(a, x.data(), y.data()); });
  } else if (method == "handle_per_team") {
    measure(state, [&] { multiply_by_teams(a, x.data(), y.data()); });
  } else {
    measure(state, [&] { kokkos_kernels_spmv(crs, x, y); });
  }
  require_close(on_host(y), host_product(crs, input, width));
}

/// `method` is "lacuna", or an algorithm of KokkosKernels.
void run_sparse(benchmark::State& state, const Shape& shape, const std::string& method,
                bool with_symbolic) {
  const Instance exec;
  const auto a = random_batch<double>(1, shape);
  const auto b = random_batch<double>(2, shape);
  const Crs left = batched::to_crs(exec, a);
  const Crs right = batched::to_crs(exec, b);
  Crs result;
  if (method == "lacuna" && with_symbolic) {
    std::optional<Matrices<double>> c;
    measure(state, [&] { c.emplace(batched::multiply(exec, a, b)); });
    if (c) result = batched::to_crs(exec, *c);
  } else if (method == "lacuna") {
    const batched::ProductPlan<> plan(exec, a.pattern(), b.pattern());
    const Matrices<double> c(exec, plan.pattern());
    poison(c.values());
    measure(state, [&] { batched::multiply_into(exec, plan, a, b, c); });
    result = batched::to_crs(exec, c);
  } else {
    PlannedProduct product = kokkos_kernels_spgemm(left, right, method);
    poison(product.c.values);
    measure(state, [&] {
      // It keeps its result's arrays, as our pool does.
      if (with_symbolic) product = kokkos_kernels_spgemm(left, right, method, product.c);
      product.numeric();
    });
    result = product.c;
  }
  const std::vector<double> x = random_values<double>(3, rows);
  require_close(host_product(result, x), host_product(left, host_product(right, x)));
  state.counters["stored"] = result.nnz();
}

}  // namespace

void add_batched_benchmarks() {
  const std::pair<std::string, Shape> kinds[] = {
      {"separate", {matrices, order, order}},
      {"shared", {matrices, order, order, {}, batched::Patterns::shared}},
      {"blocks", {matrices, order, order, {4, 4}}}};
  std::vector<std::string> products = spgemm_algorithms();
  products.insert(products.begin(), "lacuna");
  for (const auto& kind : kinds) {
    const auto add = [&](const std::string& name, auto run, auto... arguments) {
      add_benchmark(
          "batched/" + kind.first + "/" + name,
          [=, shape = kind.second](benchmark::State& state) { run(state, shape, arguments...); });
    };
    for (const std::string method : {"lacuna", "KokkosKernels"}) {
      add("vector/f64/" + method, run_dense<double>, method, 1);
      add("vector/f32/" + method, run_dense<float>, method, 1);
    }
    for (const std::string method : {"handle_per_thread", "handle_per_team"}) {
      add("vector/f64/" + method, run_dense<double>, method, 1);
    }
    add("8_columns/f64/lacuna", run_dense<double>, std::string("lacuna"), 8);
    for (const std::string& method : products) {
      add("numeric/f64/" + method, run_sparse, method, false);
      add("both_phases/f64/" + method, run_sparse, method, true);
    }
  }
}

}  // namespace lacuna::perf

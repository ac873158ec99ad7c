// Solves Poisson's equation, -laplace(u) = f, on a cross of seven unit cubes with u = 0 on its
// surface. Conjugate gradients get the 7-point stencil in two ways: assembled as a CrsMatrix for
// KokkosKernels, and matrix-free as a convolution.
#include <lacuna/lacuna.hpp>
#include <lacuna/matrix/crs_matrix.hpp>
#include <lacuna/ops/assemble.hpp>

#include <KokkosSparse_spmv.hpp>

#include <array>
#include <cmath>
#include <cstdio>
#include <exception>
#include <functional>
#include <vector>

namespace {

using Field = lacuna::Vector<double>;
using Operator = std::function<void(const Field& x, const Field& y)>;
using Node = std::array<int, 3>;

/// The nodes strictly inside the cross, with `n` steps along the edge of a cube.
std::vector<Node> inner_nodes(int n) {
  const auto is_in_middle = [n](int i) { return i > n && i < 2 * n ? 1 : 0; };
  std::vector<Node> nodes;
  for (int i = 1; i < 3 * n; ++i) {
    for (int j = 1; j < 3 * n; ++j) {
      for (int k = 1; k < 3 * n; ++k) {
        if (is_in_middle(i) + is_in_middle(j) + is_in_middle(k) >= 2) nodes.push_back({i, j, k});
      }
    }
  }
  return nodes;
}

struct Problem {
  lacuna::Matrix<int> cells;
  Field source;
  Field exact;
};

/// For u = exp(x) sin(pi x) sin(pi y) sin(pi z), which is zero on every face of every cube.
Problem make_problem(int n) {
  const std::vector<Node> nodes = inner_nodes(n);
  Problem problem{lacuna::Matrix<int>("cells", nodes.size(), 4), Field("source", nodes.size()),
                  Field("exact", nodes.size())};
  const auto cells = Kokkos::create_mirror_view(problem.cells);
  const auto source = Kokkos::create_mirror_view(problem.source);
  const auto exact = Kokkos::create_mirror_view(problem.exact);
  const double pi = std::acos(-1.0);
  for (std::size_t row = 0; row < nodes.size(); ++row) {
    const auto [i, j, k] = nodes[row];
    for (int axis = 0; axis < 3; ++axis) cells(row, axis + 1) = nodes[row][axis];
    const double rest = std::exp(1.0 * i / n) * std::sin(pi * j / n) * std::sin(pi * k / n);
    exact(row) = rest * std::sin(pi * i / n);
    source(row) = (3 * pi * pi - 1) * exact(row) - 2 * pi * rest * std::cos(pi * i / n);
  }
  Kokkos::deep_copy(problem.cells, cells);
  Kokkos::deep_copy(problem.source, source);
  Kokkos::deep_copy(problem.exact, exact);
  return problem;
}

/// Absent cells count as zeros, which is the boundary condition.
lacuna::Weights<double> negative_laplacian(int n) {
  lacuna::Weights<double> weights("stencil", 1, 3, 3, 3, 1);
  const auto taps = Kokkos::create_mirror_view(weights);
  taps(0, 1, 1, 1, 0) = 6.0 * n * n;
  for (const int side : {0, 2}) {
    taps(0, side, 1, 1, 0) = taps(0, 1, side, 1, 0) = taps(0, 1, 1, side, 0) = -1.0 * n * n;
  }
  Kokkos::deep_copy(weights, taps);
  return weights;
}

double dot(const Field& a, const Field& b) {
  double total = 0;
  Kokkos::parallel_reduce(
      "dot", a.size(), KOKKOS_LAMBDA(int i, double& sum) { sum += a(i) * b(i); }, total);
  return total;
}

/// y = a x + b y
void update(double a, const Field& x, double b, const Field& y) {
  Kokkos::parallel_for(
      "update", x.size(), KOKKOS_LAMBDA(int i) { y(i) = a * x(i) + b * y(i); });
}

Field copy_of(const Field& x) {
  Field copy("copy", x.size());
  Kokkos::deep_copy(copy, x);
  return copy;
}

Field conjugate_gradients(const Operator& apply, const Field& source) {
  Field u("u", source.size());
  const Field residual = copy_of(source);
  const Field direction = copy_of(source);
  const Field image("image", source.size());
  double square = dot(residual, residual);
  const double goal = 1e-22 * square;
  for (int step = 0; step < 1000 && square > goal; ++step) {
    apply(direction, image);
    const double length = square / dot(direction, image);
    update(length, direction, 1, u);
    update(-length, image, 1, residual);
    const double next = dot(residual, residual);
    update(1, residual, next / square, direction);
    square = next;
  }
  return u;
}

double relative_distance(const Field& a, const Field& b) {
  const Field difference = copy_of(a);
  update(-1, b, 1, difference);
  return std::sqrt(dot(difference, difference) / dot(b, b));
}

struct Outcome {
  double error;         ///< of the assembled solution, against the exact one
  double disagreement;  ///< of the two solutions
};

Outcome solve(int n) {
  const Kokkos::DefaultExecutionSpace exec;
  const Problem problem = make_problem(n);
  const lacuna::CoordinateSet<> grid(exec, problem.cells);
  const auto geometry = lacuna::Geometry::submanifold(3);
  const auto stencil = negative_laplacian(n);

  const lacuna::KernelMap<> map(exec, grid, geometry);
  const auto matrix =
      lacuna::batched::to_crs(exec, lacuna::assemble_convolution(exec, map, stencil));
  const Field assembled = conjugate_gradients(
      [&](const Field& x, const Field& y) { KokkosSparse::spmv("N", 1.0, matrix, x, 0.0, y); },
      problem.source);

  const auto on_grid = [&](const Field& x) {
    return lacuna::SparseTensor<double>(grid, lacuna::Matrix<double>(x.data(), x.size(), 1));
  };
  const Field matrix_free = conjugate_gradients(
      [&](const Field& x, const Field& y) {
        lacuna::convolve_into(exec, on_grid(x), stencil, geometry, on_grid(y));
      },
      problem.source);

  const Outcome outcome{relative_distance(assembled, problem.exact),
                        relative_distance(matrix_free, assembled)};
  std::printf("h = 1/%d: %d unknowns, %d entries, error %.2e; matrix-free differs by %.0e\n", n,
              matrix.numRows(), matrix.nnz(), outcome.error, outcome.disagreement);
  return outcome;
}

}  // namespace

int main(int argc, char** argv) try {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  const Outcome coarse = solve(8);
  const Outcome fine = solve(16);
  const double order = std::log2(coarse.error / fine.error);
  std::printf("order of convergence: %.2f\n", order);
  const bool agree = coarse.disagreement < 1e-9 && fine.disagreement < 1e-9;
  return agree && std::abs(order - 2) < 0.1 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

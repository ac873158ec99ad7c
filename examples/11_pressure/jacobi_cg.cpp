// The baseline: conjugate gradients with a diagonal preconditioner, on KokkosKernels. An iteration
// is one matrix product and three passes over vectors, and on one rank it never waits for the
// device.
#include "solvers.hpp"

#include <KokkosSparse_CrsMatrix.hpp>
#include <KokkosSparse_spmv.hpp>

namespace pressure {

using namespace lacuna;

namespace {

/// A quotient of two Numbers. GPU threads work it out themselves, so that the host does not wait.
struct Quotient {
  const double* numerator;
  const double* denominator;
  double on_cpu;

  Quotient(const Number& a, const Number& b)
      : numerator(a.data()), denominator(b.data()), on_cpu(is_cpu ? divide() : 0) {}

  /// A tiny system may be solved exactly between two checks, which leaves 0 / 0.
  [[nodiscard]] KOKKOS_INLINE_FUNCTION double divide() const {
    return *denominator > 0 ? *numerator / *denominator : 0;
  }
  [[nodiscard]] KOKKOS_INLINE_FUNCTION double get() const { return is_cpu ? on_cpu : divide(); }
};

}  // namespace

Solution solve_jacobi(const Instance& exec, const Problem& problem, double tolerance) {
  constexpr int iterations_per_check = 10;
  Monitor monitor(tolerance, 100000);
  const Field stencils = pressure_stencils(exec, describe_cells(exec, problem));
  const SparseRows rows = assemble(exec, stencils);
  const int count = stencils.rows(exec);
  const int columns = rows.ghosts ? rows.ghosts->output().rows(exec) : count;
  const KokkosSparse::CrsMatrix<double, int, DefaultDevice, void, int> matrix(
      "pressure", count, columns, rows.values.size(), rows.values, rows.offsets, rows.columns);

  const Field source = stencils.with_features(problem.source);
  const Field solution = scale(exec, source, 0);
  const Field residual = scale(exec, source, 1);
  const Field direction = scale(exec, source, 0);
  const Field image = scale(exec, source, 0);
  const Field inverse_diagonal = scale(exec, source, 0);
  double* const x = solution.features().data();
  double* const r = residual.features().data();
  double* const p = direction.features().data();
  double* const q = image.features().data();
  double* const inverse = inverse_diagonal.features().data();
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): the kernel captures it.
  const auto coefficients = stencils.features();

  Number rz("rz");
  Number next_rz("next rz");
  const Number pq("pq");
  const Number rr("rr");
  sum_over_cells(
      exec, problem, "first direction", rz, KOKKOS_LAMBDA(int row, double& sum) {
        const double diagonal = coefficients(row, centre);
        inverse[row] = diagonal > 0 ? 1 / diagonal : 0;
        p[row] = inverse[row] * r[row];
        sum += r[row] * p[row];
      });

  for (int iteration = 0;; ++iteration) {
    if (iteration % iterations_per_check == 0) {
      inner_product(exec, problem, rr, r, r);
      if (!monitor.report(iteration, read(rr))) break;
    }
    const Field read_cells = rows.ghosts ? remap(exec, direction, *rows.ghosts) : direction;
    KokkosSparse::spmv("N", 1.0, matrix,
                       Vector<const double>(read_cells.features().data(), columns), 0.0,
                       Vector<double>(q, count));
    inner_product(exec, problem, pq, p, q);
    const Quotient length(rz, pq);
    sum_over_cells(
        exec, problem, "residual", next_rz, KOKKOS_LAMBDA(int row, double& sum) {
          const double value = r[row] - length.get() * q[row];
          r[row] = value;
          sum += value * value * inverse[row];
        });
    const Quotient kept(next_rz, rz);
    for_each_cell(
        exec, problem, "solution and direction", KOKKOS_LAMBDA(int row) {
          const double step = length.get() * p[row];
          p[row] = inverse[row] * r[row] + kept.get() * p[row];
          x[row] += step;
        });
    std::swap(rz, next_rz);
  }
  return {solution, monitor.history()};
}

}  // namespace pressure

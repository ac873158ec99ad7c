// Flexible conjugate gradients in double, preconditioned by the network in float. Each direction is
// made conjugate to the one before explicitly, so the preconditioner need not be exactly linear or
// symmetric.
#include "network.hpp"
#include "solvers.hpp"

namespace pressure {

using namespace lacuna;

Solution solve_learned(const Instance& exec, const Problem& problem, double tolerance,
                       Network& network) {
  const NoGradient no_gradient;
  Monitor monitor(tolerance, 500);
  const Field description = describe_cells(exec, problem);
  const Field stencils = pressure_stencils(exec, description);
  const Levels levels = network.levels(exec, description);

  const Field source = stencils.with_features(problem.source);
  const Field solution = scale(exec, source, 0);
  const Field residual = scale(exec, source, 1);
  const Field direction = scale(exec, source, 0);
  Field image = direction;
  double* const x = solution.features().data();
  double* const r = residual.features().data();
  double* const p = direction.features().data();

  const Number sum("sum");
  inner_product(exec, problem, sum, r, r);
  double curvature = 1;
  for (int iteration = 0; monitor.report(iteration, read(sum)); ++iteration) {
    const Signal guess = network.cycle(exec, levels, {exec, convert<float>(exec, residual)});
    const float* const z = guess.features().data();
    inner_product(exec, problem, sum, z, image.features().data());
    const double kept = -read(sum) / curvature;
    sum_over_cells(
        exec, problem, "direction", sum, KOKKOS_LAMBDA(int row, double& slope) {
          const double value = z[row] + kept * p[row];
          p[row] = value;
          slope += value * r[row];
        });
    const double slope = read(sum);

    image = convolve_per_cell(exec, direction, stencils, Geometry::cross());
    const double* const q = image.features().data();
    inner_product(exec, problem, sum, p, q);
    curvature = read(sum);
    const double length = slope / curvature;
    sum_over_cells(
        exec, problem, "solution and residual", sum, KOKKOS_LAMBDA(int row, double& square) {
          const double value = r[row] - length * q[row];
          x[row] += length * p[row];
          r[row] = value;
          square += value * value;
        });
  }
  return {solution, monitor.history()};
}

}  // namespace pressure

// A second baseline: hypre's conjugate gradients with one V-cycle of BoomerAMG, on the host.
#include "solvers.hpp"

#include <HYPRE.h>
#include <HYPRE_parcsr_ls.h>

#include <numeric>

namespace pressure {

using namespace lacuna;

namespace {

/// hypre passes each residual to the preconditioner, which is the place to watch it.
struct WatchedCycle {
  HYPRE_Solver amg;
  Monitor* monitor;
  int iteration = 0;

  static WatchedCycle& of(HYPRE_Solver self) { return *reinterpret_cast<WatchedCycle*>(self); }

  static HYPRE_Int set_up(HYPRE_Solver self, HYPRE_ParCSRMatrix matrix, HYPRE_ParVector r,
                          HYPRE_ParVector z) {
    return HYPRE_BoomerAMGSetup(of(self).amg, matrix, r, z);
  }
  static HYPRE_Int run(HYPRE_Solver self, HYPRE_ParCSRMatrix matrix, HYPRE_ParVector r,
                       HYPRE_ParVector z) {
    double square = 0;
    HYPRE_ParVectorInnerProd(r, r, &square);
    const bool goes_on = of(self).monitor->report(of(self).iteration++, square);
    // hypre asks for one more cycle after its last iteration, and then does not use it.
    return goes_on ? HYPRE_BoomerAMGSolve(of(self).amg, matrix, r, z) : HYPRE_ParVectorCopy(r, z);
  }
};

template <class View>
auto on_host(const View& view) {
  return Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), view);
}

HYPRE_IJMatrix make_matrix(const Instance& exec, const Problem& problem, const Field& stencils,
                           const std::vector<HYPRE_BigInt>& own) {
  const SparseRows rows = assemble(exec, stencils);
  const auto count = static_cast<int>(own.size());
  Field numbers = stencils.with_features(
      tabulate<double>(count, 1, [&](int row, int /*column*/) { return own[row]; }));
  if (rows.ghosts) numbers = remap(exec, numbers, *rows.ghosts);
  const auto number_of = on_host(numbers.features());
  const auto offsets = on_host(rows.offsets);
  const auto local_columns = on_host(rows.columns);

  std::vector<HYPRE_BigInt> columns(local_columns.size());
  std::vector<HYPRE_Int> lengths(count);
  std::vector<HYPRE_Int> own_entries(count);
  std::vector<HYPRE_Int> ghost_entries(count);
  for (int row = 0; row < count; ++row) {
    lengths[row] = offsets(row + 1) - offsets(row);
    for (int entry = offsets(row); entry < offsets(row + 1); ++entry) {
      columns[entry] = static_cast<HYPRE_BigInt>(number_of(local_columns(entry), 0));
      ++(local_columns(entry) < count ? own_entries : ghost_entries)[row];
    }
  }
  const auto first = static_cast<HYPRE_BigInt>(stencils.coords().first_row());
  HYPRE_IJMatrix matrix = nullptr;
  HYPRE_IJMatrixCreate(problem.mpi_ranks, first, first + count - 1, first, first + count - 1,
                       &matrix);
  HYPRE_IJMatrixSetObjectType(matrix, HYPRE_PARCSR);
  HYPRE_IJMatrixSetDiagOffdSizes(matrix, own_entries.data(), ghost_entries.data());
  HYPRE_IJMatrixInitialize(matrix);
  HYPRE_IJMatrixSetValues(matrix, count, lengths.data(), own.data(), columns.data(),
                          on_host(rows.values).data());
  HYPRE_IJMatrixAssemble(matrix);
  return matrix;
}

HYPRE_IJVector make_vector(const Problem& problem, const Field& values,
                           const std::vector<HYPRE_BigInt>& own) {
  const auto first = static_cast<HYPRE_BigInt>(values.coords().first_row());
  const auto count = static_cast<int>(own.size());
  HYPRE_IJVector vector = nullptr;
  HYPRE_IJVectorCreate(problem.mpi_ranks, first, first + count - 1, &vector);
  HYPRE_IJVectorSetObjectType(vector, HYPRE_PARCSR);
  HYPRE_IJVectorInitialize(vector);
  HYPRE_IJVectorSetValues(vector, count, own.data(), on_host(values.features()).data());
  HYPRE_IJVectorAssemble(vector);
  return vector;
}

template <class Object, class Handle>
Object object_of(HYPRE_Int (*get)(Handle, void**), Handle handle) {
  void* object = nullptr;
  get(handle, &object);
  return static_cast<Object>(object);
}

}  // namespace

Solution solve_boomeramg(const Instance& exec, const Problem& problem, double tolerance) {
  constexpr int most_iterations = 500;
  HYPRE_Init();
  Monitor monitor(tolerance, most_iterations);
  const Field stencils = pressure_stencils(exec, describe_cells(exec, problem));
  const Field source = stencils.with_features(problem.source);
  const Field solution = scale(exec, source, 0);
  std::vector<HYPRE_BigInt> own(stencils.rows(exec));
  std::iota(own.begin(), own.end(), static_cast<HYPRE_BigInt>(stencils.coords().first_row()));
  HYPRE_IJMatrix matrix = make_matrix(exec, problem, stencils, own);
  HYPRE_IJVector b = make_vector(problem, source, own);
  HYPRE_IJVector x = make_vector(problem, solution, own);

  // With the default smoothers and interpolation, one level of aggressive coarsening is faster on
  // this problem than none or two.
  WatchedCycle cycle{nullptr, &monitor};
  HYPRE_BoomerAMGCreate(&cycle.amg);
  HYPRE_BoomerAMGSetMaxIter(cycle.amg, 1);
  HYPRE_BoomerAMGSetTol(cycle.amg, 0);
  HYPRE_BoomerAMGSetAggNumLevels(cycle.amg, 1);
  HYPRE_BoomerAMGSetStrongThreshold(cycle.amg, 0.5);
  HYPRE_Solver cg = nullptr;
  HYPRE_ParCSRPCGCreate(problem.mpi_ranks, &cg);
  HYPRE_ParCSRPCGSetTol(cg, tolerance);
  HYPRE_ParCSRPCGSetTwoNorm(cg, 1);
  HYPRE_ParCSRPCGSetMaxIter(cg, most_iterations);
  HYPRE_ParCSRPCGSetPrecond(cg, WatchedCycle::run, WatchedCycle::set_up,
                            reinterpret_cast<HYPRE_Solver>(&cycle));
  for (const auto stage : {HYPRE_ParCSRPCGSetup, HYPRE_ParCSRPCGSolve}) {
    stage(cg, object_of<HYPRE_ParCSRMatrix>(HYPRE_IJMatrixGetObject, matrix),
          object_of<HYPRE_ParVector>(HYPRE_IJVectorGetObject, b),
          object_of<HYPRE_ParVector>(HYPRE_IJVectorGetObject, x));
  }
  if (monitor.history().empty()) monitor.report(0, 0);  // a source of zero

  const auto values = Kokkos::create_mirror_view(solution.features());
  HYPRE_IJVectorGetValues(x, static_cast<int>(own.size()), own.data(), values.data());
  Kokkos::deep_copy(solution.features(), values);
  HYPRE_ParCSRPCGDestroy(cg);
  HYPRE_BoomerAMGDestroy(cycle.amg);
  HYPRE_IJVectorDestroy(x);
  HYPRE_IJVectorDestroy(b);
  HYPRE_IJMatrixDestroy(matrix);
  HYPRE_Finalize();
  return {solution, monitor.history()};
}

}  // namespace pressure

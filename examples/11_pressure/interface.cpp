// The calls that the Fortran driver makes, as declared in interface.f90. All are collective. An
// error is printed, and ends the job.
#include "network.hpp"
#include "solvers.hpp"

#include <cstdio>
#include <memory>
#include <stdexcept>

namespace pressure {
namespace {

using namespace lacuna;

struct Session {
  Instance exec;
  Problem problem;
  Network network{exec};
  Network untrained{exec};
  std::optional<nn::AdamW<float>> optimizer;
  std::optional<Field> pressure;
  std::map<std::string, History> histories;

  [[nodiscard]] const Communicator& ranks() const { return problem.options.communicator; }

  Solution solve(const std::string& method, double tolerance) {
    if (method == "learned") return solve_learned(exec, problem, tolerance, network);
    if (method == "untrained") return solve_learned(exec, problem, tolerance, untrained);
    if (method == "jacobi") return solve_jacobi(exec, problem, tolerance);
#if defined(PRESSURE_HAS_HYPRE)
    if (method == "boomeramg") return solve_boomeramg(exec, problem, tolerance);
#endif
    throw std::invalid_argument("got the method '" + method +
                                "', expected learned, untrained, jacobi or, in a build with "
                                "hypre, boomeramg");
  }
};

std::unique_ptr<Session> session;

template <class Body>
void or_abort(const Body& body) {
  try {
    body();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "11_pressure: %s\n", error.what());
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
}

template <class T>
using HostArray = Kokkos::View<T**, Kokkos::LayoutRight, Kokkos::HostSpace>;

template <class T>
Matrix<T> upload(const T* values, int rows, int columns) {
  const Matrix<T> matrix("from Fortran", rows, columns);
  Kokkos::deep_copy(matrix, HostArray<const T>(values, rows, columns));
  return matrix;
}

}  // namespace

extern "C" {

void pressure_start(MPI_Fint fortran_ranks) {
  or_abort([&] {
    Problem problem{MPI_Comm_f2c(fortran_ranks), {}, {}, {}, {}};
    problem.options.communicator = make_communicator(problem.mpi_ranks);
    std::string program = "11_pressure";
    std::string device =
        "--kokkos-device-id=" + std::to_string(choose_device(problem.options.communicator));
    char* settings[] = {program.data(), device.data(), nullptr};
    int count = 2;
    Kokkos::initialize(count, +settings);
    session = std::make_unique<Session>();
    session->problem = problem;
  });
}

void pressure_stop() {
  session.reset();
  Kokkos::finalize();
}

void pressure_set_problem(const int* extents, int rows, const int* cells, const double* air,
                          const double* source) {
  or_abort([&] {
    Problem& problem = session->problem;
    problem.options.domain = Domain::bounded({extents[0], extents[1], extents[2]});
    problem.cells = upload(cells, rows, 4);
    problem.air = upload(air, rows, 1);
    problem.source = upload(source, rows, 1);
  });
}

void pressure_start_training(int steps) {
  or_abort([&] {
    nn::OptimizerConfig config;
    config.learning_rate = 0.015;
    config.schedule = nn::cosine_schedule(steps, steps / 10);
    config.max_gradient_norm = 1;
    session->optimizer.emplace(session->network.parameters(), config, 0.9, 0.99);
  });
}

void pressure_train(double* factor) {
  or_abort([&] {
    const Instance& exec = session->exec;
    *factor = session->ranks().together([&] {
      const Field description = describe_cells(exec, session->problem);
      const Signal loss = session->network.loss(exec, description,
                                                description.with_features(session->problem.source));
      session->optimizer.value().minimize(exec, loss);
      return std::exp(item(exec, loss.tensor()));
    });
  });
}

void pressure_save_network(const char* path) {
  or_abort([&] {
    write_checkpoint(path, make_checkpoint(session->exec, session->network, SaveGraph::no),
                     session->ranks());
  });
}

void pressure_load_network(const char* path) {
  or_abort(
      [&] { restore(session->exec, read_checkpoint(path, session->ranks()), session->network); });
}

void pressure_solve(const char* method, double tolerance, double* pressure, int* iterations,
                    double* set_up_seconds, double* seconds) {
  or_abort([&] {
    session->pressure.reset();  // so that its maps go back to the pool
    Kokkos::fence();
    MPI_Barrier(session->problem.mpi_ranks);
    const Solution solution = session->solve(method, tolerance);
    *iterations = solution.history.back().iteration;
    *set_up_seconds = solution.history.front().seconds;
    *seconds = solution.history.back().seconds;
    const Column& values = solution.pressure.features();
    Kokkos::deep_copy(HostArray<double>(pressure, values.extent(0), 1), values);
    session->pressure = solution.pressure;
    session->histories[method] = solution.history;
  });
}

void pressure_write_fields(const char* path) {
  or_abort([&] {
    const Field& pressure = session->pressure.value();
    write_vtk<double>(session->exec, path,
                      {{"pressure", pressure},
                       {"source", pressure.with_features(session->problem.source)},
                       {"faces_to_air", pressure.with_features(session->problem.air)}});
  });
}

void pressure_write_plot(const char* path) {
  or_abort([&] {
    if (session->ranks().rank() == 0) write_plot(path, session->histories);
  });
}

}  // extern "C"

}  // namespace pressure

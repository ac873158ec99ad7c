// Three ways to solve the pressure equation. Each starts from a pressure of zero, and stops once
// the residual, relative to the source, is within the tolerance.
#pragma once

#include "history.hpp"
#include "problem.hpp"

#include <cmath>

namespace pressure {

class Network;

struct Solution {
  Field pressure;
  History history;
};

Solution solve_learned(const Instance& exec, const Problem& problem, double tolerance,
                       Network& network);
Solution solve_jacobi(const Instance& exec, const Problem& problem, double tolerance);
/// Only in a build with hypre.
Solution solve_boomeramg(const Instance& exec, const Problem& problem, double tolerance);

/// Keeps a solve's clock and its history.
class Monitor {
 public:
  Monitor(double tolerance, int most_iterations)
      : tolerance_(tolerance), most_iterations_(most_iterations) {}

  /// Takes the square of the residual's norm, first that of the source. Returns whether to go on.
  bool report(int iteration, double square) {
    if (history_.empty()) source_square_ = square;
    const double residual = square == 0 ? 0 : std::sqrt(square / source_square_);
    history_.push_back({iteration, timer_.seconds(), residual});
    return residual > tolerance_ && iteration < most_iterations_;
  }
  [[nodiscard]] const History& history() const { return history_; }

 private:
  double tolerance_;
  int most_iterations_;
  double source_square_ = 0;
  Kokkos::Timer timer_;
  History history_;
};

/// A number that stays on the device, so that the host need not wait for it.
using Number = Kokkos::View<double, Kokkos::LayoutRight, lacuna::DefaultDevice>;

inline double read(const Number& number) {
  double value = 0;
  Kokkos::deep_copy(value, number);
  return value;
}

constexpr bool is_cpu = Kokkos::SpaceAccessibility<Instance, Kokkos::HostSpace>::accessible;

template <class Body>
void for_each_cell(const Instance& exec, const Problem& problem, const char* label,
                   const Body& body) {
  Kokkos::parallel_for(label, Kokkos::RangePolicy<Instance>(exec, 0, problem.cells.extent(0)),
                       body);
}

/// A CPU thread takes many rows at once, so that their sum stays in a register.
template <class Body>
struct SumOfBlock {
  static constexpr int size = is_cpu ? 256 : 1;
  int rows;
  Body body;

  KOKKOS_INLINE_FUNCTION void operator()(int block, double& total) const {
    const Body own = body;  // a copy, which the body's stores cannot alias
    const int end = rows < (block + 1) * size ? rows : (block + 1) * size;
    double sum = 0;
    for (int row = block * size; row < end; ++row) own(row, sum);
    total += sum;
  }
};

/// Adds up `body(row, sum)` over the cells of all ranks. On one rank, this does not wait.
template <class Body>
void sum_over_cells(const Instance& exec, const Problem& problem, const char* label,
                    const Number& sum, const Body& body) {
  const SumOfBlock<Body> blocks{problem.cells.extent_int(0), body};
  const int count = (blocks.rows + blocks.size - 1) / blocks.size;
  Kokkos::parallel_reduce(label, Kokkos::RangePolicy<Instance>(exec, 0, count), blocks, sum);
  if (!problem.options.communicator.is_distributed()) return;
  double value = read(sum);
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_SUM, problem.mpi_ranks);
  Kokkos::deep_copy(sum, value);
}

/// Not a lambda, because nvcc miscompiles one in a template that several files instantiate.
template <class A, class B>
struct Product {
  const A* a;
  const B* b;

  KOKKOS_INLINE_FUNCTION void operator()(int row, double& sum) const { sum += a[row] * b[row]; }
};

template <class A, class B>
void inner_product(const Instance& exec, const Problem& problem, const Number& result, const A* a,
                   const B* b) {
  sum_over_cells(exec, problem, "inner product", result, Product<A, B>{a, b});
}

}  // namespace pressure

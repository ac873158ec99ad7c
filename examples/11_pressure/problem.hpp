// The pressure equation on the water cells of one time step. For each cell,
//
//     (faces to water + faces to air) p - (sum of p over the water neighbours) = source,
//
// so the pressure is zero in the air, and nothing flows through a solid face.
#pragma once

#include <lacuna/lacuna.hpp>

#include <optional>
#include <vector>

namespace pressure {

using Instance = Kokkos::DefaultExecutionSpace;
using Field = lacuna::SparseTensor<double>;
using Column = lacuna::Matrix<double>;

/// The taps of Geometry::cross().
constexpr int taps = 7;
constexpr int centre = 3;

/// This rank's water cells, on the device. Each solver starts from these arrays alone, so that its
/// time includes all of its set-up.
struct Problem {
  MPI_Comm mpi_ranks;
  lacuna::SetOptions options;
  lacuna::Matrix<int> cells;
  Column air;  ///< how many of a cell's faces touch air
  Column source;
};

/// A new set, and on it the two channels 1 and `air`.
Field describe_cells(const Instance& exec, const Problem& problem);

/// The coefficients of the equation, one for each tap.
Field pressure_stencils(const Instance& exec, const Field& description);

/// This rank's rows of the matrix, in compressed form. The columns count its own cells, and then
/// its ghosts.
struct SparseRows {
  lacuna::Vector<int> offsets;
  lacuna::Vector<int> columns;
  lacuna::Vector<double> values;
  std::optional<lacuna::RowMap<>> ghosts;  ///< on several ranks
};

SparseRows assemble(const Instance& exec, const Field& stencils);

/// A matrix on the device, whose values are `value(row, column)`.
template <class T, class Function>
lacuna::Matrix<T> tabulate(int rows, int columns, const Function& value) {
  const lacuna::Matrix<T> matrix("table", rows, columns);
  const auto on_host = Kokkos::create_mirror_view(matrix);
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < columns; ++column)
      on_host(row, column) = static_cast<T>(value(row, column));
  }
  Kokkos::deep_copy(matrix, on_host);
  return matrix;
}

}  // namespace pressure

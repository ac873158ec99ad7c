#pragma once

#include <lacuna/matrix/batch.hpp>
#include <lacuna/matrix/detail/block_diagonal.hpp>

#include <KokkosSparse_CrsMatrix.hpp>

#include <cstdint>
#include <limits>
#include <string>
#include <type_traits>

/// To and from KokkosKernels. Its headers are slow to compile, so lacuna.hpp leaves this one out.
namespace lacuna::batched {

template <class T, class Device = DefaultDevice>
using CrsMatrix = KokkosSparse::CrsMatrix<T, int, Device, void, int>;

/// A copy of the batch as one block-diagonal matrix of scalars, with ascending columns in each row.
/// `Crs` is any KokkosSparse::CrsMatrix of `T` in the device's memory, with indices of 32 or 64
/// bits. The result is ready in order on `exec`.
template <class Crs, class T, class Device>
Crs to_crs_as(const Exec<Device>& exec, const Matrices<T, Device>& a) {
  static_assert(std::is_same_v<typename Crs::value_type, T>, "lacuna: expected a CrsMatrix of T");
  const std::int64_t rows = a.size() * a.shape().rows;
  const std::int64_t stored =
      detail::block_diagonal_size(a.shape(), a.pattern().stored_blocks(),
                                  std::numeric_limits<typename Crs::non_const_size_type>::max());
  const auto unset =
      Kokkos::view_alloc(exec, Kokkos::WithoutInitializing, std::string("lacuna::to_crs"));
  const typename Crs::row_map_type::non_const_type offsets(unset, rows + 1);
  const typename Crs::index_type::non_const_type columns(unset, stored);
  const typename Crs::values_type values(unset, stored);
  detail::write_block_diagonal<T, Device>(exec, a, detail::index_array<void, Device>(offsets),
                                          detail::index_array<void, Device>(columns),
                                          values.data());
  return Crs("lacuna::to_crs", rows, a.size() * a.shape().columns, stored, values, offsets,
             columns);
}

template <class T, class Device>
CrsMatrix<T, Device> to_crs(const Exec<Device>& exec, const Matrices<T, Device>& a) {
  return batched::to_crs_as<CrsMatrix<T, Device>>(exec, a);
}

/// Cuts a block-diagonal KokkosSparse::CrsMatrix into the matrices of `shape`, which must have
/// separate patterns. Columns may come in any order, and repeats are summed. Waits for `exec`, and
/// throws InvalidArgument, naming the matrix, for malformed offsets or an entry outside its matrix.
template <class Space, class Crs>
Matrices<typename Crs::non_const_value_type, detail::DeviceOf<Space>> from_crs(const Space& exec,
                                                                               const Shape& shape,
                                                                               const Crs& crs) {
  using T = typename Crs::non_const_value_type;
  using Device = detail::DeviceOf<Space>;
  return detail::read_block_diagonal<T, Device>(
      exec, shape, crs.numRows(), crs.numCols(),
      detail::index_array<const void, Device>(crs.graph.row_map),
      detail::index_array<const void, Device>(crs.graph.entries),
      detail::strided<const T, Device, 1, 1>(crs.values));
}

}  // namespace lacuna::batched

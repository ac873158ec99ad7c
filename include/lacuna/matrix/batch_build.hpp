#pragma once

#include <lacuna/matrix/batch.hpp>

#include <cstdint>

namespace lacuna::detail {

/// What the indices of triplets count.
enum class TripletUnit { scalar, block };

template <class T, class Device>
batched::Matrices<T, Device> sum_triplets(const Exec<Device>& exec, const char* operation,
                                          const batched::Shape& shape,
                                          const Strided<const std::int32_t>& indices,
                                          const Strided<const T>& values, TripletUnit unit);

template <class T, class Device>
batched::Matrices<T, Device> compress_dense(const Exec<Device>& exec, const batched::Shape& shape,
                                            const Strided<const T>& dense);

template <class Space, class Values>
using MatricesOf = batched::Matrices<typename Values::non_const_value_type, DeviceOf<Space>>;

}  // namespace lacuna::detail

/// Making a batch on the device, from Views of any layout. The `from_` functions wait for `exec`,
/// and throw InvalidArgument for an index out of range, naming its matrix.
namespace lacuna::batched {

/// `indices` is int32 [N, 3]: matrix, row and column, in any order. `values` is [N]. Repeats are
/// summed in the order given, and a block is stored if any triplet lies in it, even a zero.
///
/// For a shared pattern `indices` is [N, 2], without the matrix, and `values` is [matrices * N],
/// one matrix after another.
template <class Space, class Indices, class Values>
detail::MatricesOf<Space, Values> from_triplets(const Space& exec, const Shape& shape,
                                                const Indices& indices, const Values& values) {
  using T = typename Values::non_const_value_type;
  using Device = detail::DeviceOf<Space>;
  return detail::sum_triplets<T, Device>(exec, "batched::from_triplets", shape,
                                         detail::strided<const std::int32_t, Device, 2, 2>(indices),
                                         detail::strided<const T, Device, 1, 1>(values),
                                         detail::TripletUnit::scalar);
}

/// The same with a dense block in place of each value: `blocks` is [N, block rows, block columns],
/// and the rows and columns in `indices` count blocks.
template <class Space, class Indices, class Blocks>
detail::MatricesOf<Space, Blocks> from_blocks(const Space& exec, const Shape& shape,
                                              const Indices& indices, const Blocks& blocks) {
  using T = typename Blocks::non_const_value_type;
  using Device = detail::DeviceOf<Space>;
  return detail::sum_triplets<T, Device>(exec, "batched::from_blocks", shape,
                                         detail::strided<const std::int32_t, Device, 2, 2>(indices),
                                         detail::strided<const T, Device, 3, 3>(blocks),
                                         detail::TripletUnit::block);
}

/// Stores the blocks of `dense`, [matrices, rows, columns], that are not all zero. A shared pattern
/// has those that are not all zero in some matrix.
template <class Space, class Dense>
detail::MatricesOf<Space, Dense> from_dense(const Space& exec, const Shape& shape,
                                            const Dense& dense) {
  using T = typename Dense::non_const_value_type;
  using Device = detail::DeviceOf<Space>;
  return detail::compress_dense<T, Device>(exec, shape,
                                           detail::strided<const T, Device, 3, 3>(dense));
}

/// A new [matrices, rows, columns] View.
template <class T, class Device>
Kokkos::View<T***, Kokkos::LayoutRight, Device> to_dense(const Exec<Device>& exec,
                                                         const Matrices<T, Device>& a);

}  // namespace lacuna::batched

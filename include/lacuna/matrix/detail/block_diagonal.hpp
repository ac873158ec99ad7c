#pragma once

#include <lacuna/matrix/batch.hpp>

#include <cstdint>

/// A batch as one CSR matrix of scalars, without the types of KokkosKernels.
namespace lacuna::detail {

/// The stored scalars of a batch. Throws InvalidArgument if there are more than `most`.
std::int64_t block_diagonal_size(const batched::Shape& shape, std::int64_t stored_blocks,
                                 std::uint64_t most);

template <class T, class Device>
void write_block_diagonal(const Exec<Device>& exec, const batched::Matrices<T, Device>& a,
                          const IndexArray<void>& offsets, const IndexArray<void>& columns,
                          T* values);

template <class T, class Device>
batched::Matrices<T, Device> read_block_diagonal(const Exec<Device>& exec,
                                                 const batched::Shape& shape, std::int64_t rows,
                                                 std::int64_t column_count,
                                                 const IndexArray<const void>& offsets,
                                                 const IndexArray<const void>& columns,
                                                 const Strided<const T>& values);

}  // namespace lacuna::detail

// The container, and its dense form.

#include <lacuna/matrix/batch_build.hpp>

#include "core/allocate.hpp"
#include "core/fail.hpp"
#include "core/fill.hpp"
#include "core/instantiate.hpp"
#include "matrix/build_pattern.hpp"

namespace lacuna {
namespace detail {
namespace {

/// Sets the flag of each block, [patterns, rows, columns], that holds anything but zeros.
template <class T, class Space>
void flag_blocks(const Space& exec, const BatchLayout& layout, const Strided<const T>& dense,
                 std::int32_t* flags) {
  const std::int64_t blocks = std::int64_t{layout.rows} * layout.columns;
  for_each_index(
      exec, "lacuna::batched::from_dense::flag", layout.matrices * blocks,
      KOKKOS_LAMBDA(std::int64_t index) {
        const std::int64_t matrix = index / blocks;
        const std::int64_t block = index - matrix * blocks;
        const std::int64_t top = block / layout.columns * layout.block_height;
        const std::int64_t left = block % layout.columns * layout.block_width;
        bool is_zero = true;
        for (std::int32_t i = 0; i < layout.block_height; ++i) {
          for (std::int32_t j = 0; j < layout.block_width; ++j) {
            is_zero = is_zero && dense(matrix, top + i, left + j) == T(0);
          }
        }
        if (is_zero) return;
        if (layout.is_shared) {
          Kokkos::atomic_fetch_or(flags + block, 1);
        } else {
          flags[index] = 1;
        }
      });
}

template <class Device>
Pattern<Device> flagged_pattern(const Exec<Device>& exec, const char* operation,
                                const batched::Shape& shape, const std::int32_t* flags) {
  const BatchLayout layout = empty_layout(operation, shape);
  return build_pattern<Device>(
      exec, operation, shape,
      KOKKOS_LAMBDA(std::int32_t matrix, std::int32_t row, RowWriter & writer) {
        const std::int32_t* const own =
            flags + std::int64_t{matrix * layout.rows + row} * layout.columns;
        for (std::int32_t column = 0; column < layout.columns; ++column) {
          if (own[column] != 0) writer.add(column);
        }
      });
}

template <class T>
LACUNA_INLINE T& dense_at(const Strided<T>& dense, const BatchLayout& layout,
                          const StoredScalar& at) {
  return dense(at.matrix, at.row * layout.block_height + at.i,
               at.column * layout.block_width + at.j);
}

}  // namespace

template <class T, class Device>
Vector<T, Device> new_batch_vector(const Exec<Device>& exec, std::int64_t rows) {
  return allocate_vector<T, Device>(exec, "batched", rows);
}

template <class T, class Device>
Matrix<T, Device> new_batch_matrix(const Exec<Device>& exec, std::int64_t rows,
                                   std::int64_t columns) {
  return allocate_matrix<T, Device>(exec, "batched", rows, columns);
}

template <class T, class Device>
Matrices<T, Device> compress_dense(const Exec<Device>& exec, const batched::Shape& shape,
                                   const Strided<const T>& dense) {
  constexpr const char* name = "batched::from_dense";
  const BatchLayout layout = empty_layout(name, shape);
  if (dense.extents[0] != shape.matrices || dense.extents[1] != shape.rows ||
      dense.extents[2] != shape.columns) {
    fail(name, "got a View of [", dense.extents[0], ", ", dense.extents[1], ", ", dense.extents[2],
         "], expected ", describe(shape));
  }
  const auto flags = allocate_buffer<std::int32_t, Device>(
      exec, name, std::int64_t{layout.patterns()} * layout.rows * layout.columns);
  fill<Device>(exec, {{flags.data, flags.size * 4}});
  flag_blocks(exec, layout, dense, flags.data);

  auto a = new_matrices<T>(exec, flagged_pattern<Device>(exec, name, shape, flags.data));
  const BatchData<T> data = data_of(a);
  for_each_scalar(
      exec, "lacuna::batched::from_dense", data,
      KOKKOS_LAMBDA(const StoredScalar& at) { data.values[at.index] = dense_at(dense, data, at); });
  wait_for(exec);
  return a;
}

}  // namespace detail

namespace batched {

template <class T, class Device>
Matrices<T, Device>::Matrices(const Pattern<Device>& pattern,
                              const detail::RowMajor<Matrix<T, Device>>& values)
    : pattern_(pattern), values_(values) {
  const std::int64_t blocks = pattern.stored_blocks();
  const std::int32_t size = pattern.layout_.block_size();
  if (static_cast<std::int64_t>(values.extent(0)) != blocks ||
      static_cast<std::int64_t>(values.extent(1)) != size) {
    detail::fail("batched::Matrices", "got values of [", values.extent(0), ", ", values.extent(1),
                 "], expected [", blocks, ", ", size, "] for ", detail::describe(shape()));
  }
  if (values.span() != values.size() && blocks > 1) {
    detail::fail("batched::Matrices", "got values with gaps between rows, expected none");
  }
}

template <class T, class Device>
Matrices<T, Device>::Matrices(const Exec<Device>& exec, const Pattern<Device>& pattern)
    : Matrices(detail::new_matrices<T>(exec, pattern)) {
  detail::fill<Device>(exec, {detail::with_zeros(values_)});
}

template <class T, class Device>
Kokkos::View<T***, Kokkos::LayoutRight, Device> to_dense(const Exec<Device>& exec,
                                                         const Matrices<T, Device>& a) {
  using namespace detail;
  const auto view = allocate<Kokkos::View<T***, Kokkos::LayoutRight, Device>>(
      exec, "batched::to_dense", a.size(), a.shape().rows, a.shape().columns);
  fill<Device>(exec, {with_zeros(view)});
  const Strided<T> dense = strided<T, Device, 3, 3>(view);
  const BatchData<T> data = data_of(a);
  for_each_scalar(
      exec, "lacuna::batched::to_dense", data,
      KOKKOS_LAMBDA(const StoredScalar& at) { dense_at(dense, data, at) = data.values[at.index]; });
  return view;
}

}  // namespace batched

#define INSTANTIATE(T, Device)                        \
  template class batched::Matrices<T, Device>;        \
  LACUNA_COMPILE(detail::new_batch_vector<T, Device>) \
  LACUNA_COMPILE(detail::new_batch_matrix<T, Device>) \
  LACUNA_COMPILE(detail::compress_dense<T, Device>)   \
  LACUNA_COMPILE(batched::to_dense<T, Device>)
LACUNA_EACH_REAL_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna

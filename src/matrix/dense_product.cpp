// A batch times vectors or dense matrices, and the gradient of its values. These kernels and those
// of small_dense_product.cpp give the same sums in the same order.
//
// - Plain vectors. A thread owns a row; on a GPU it has several entries in flight.
// - Any block, width and layout. A thread owns a run of one row of the result.

#include "matrix/dense_product.hpp"

#include "core/fail.hpp"
#include "core/instantiate.hpp"
#include "core/write_watch.hpp"
#include "matrix/shapes.hpp"
#include "matrix/traversal.hpp"

namespace lacuna::detail {
namespace {

template <int in_flight, class T, class Space, class Column>
void multiply_rows(const Space& exec, const DenseProduct<T>& product, const Column* columns) {
  for_each_row(
      exec, "lacuna::batched::multiply::rows", product.a.matrices, product.a.rows,
      KOKKOS_LAMBDA(std::int32_t matrix, std::int32_t row) {
        const BatchData<T>& a = product.a;
        const std::int32_t* const offsets = a.offsets_of(matrix) + row;
        const T* const x = product.x.data + matrix * a.columns;
        const T* values = a.block(matrix, offsets[0]);
        const Column* own = columns + offsets[0];
        T sum = 0;
        for (std::int32_t left = offsets[1] - offsets[0]; left > 0; left -= in_flight) {
          std::int32_t at[in_flight];
          T weights[in_flight];
          T inputs[in_flight];
          LACUNA_UNROLL
          for (int i = 0; i < in_flight; ++i) {
            at[i] = i < left ? own[i] : 0;
            weights[i] = i < left ? values[i] : T(0);
          }
          LACUNA_UNROLL
          for (int i = 0; i < in_flight; ++i) inputs[i] = i < left ? x[at[i]] : T(0);
          LACUNA_UNROLL
          for (int i = 0; i < in_flight; ++i) sum += weights[i] * inputs[i];
          own += in_flight;
          values += in_flight;
        }
        store_scaled(product.y.data[matrix * a.rows + row], sum, product.alpha, product.beta);
      });
}

template <class T, class Space>
void multiply_vectors(const Space& exec, const DenseProduct<T>& product) {
  const BatchData<T>& a = product.a;
  if constexpr (runs_on_host<Space>) {
    multiply_rows<1>(exec, product, a.entry_columns);
  } else {
    constexpr int in_flight = 8;
    if (a.is_small()) {
      multiply_rows<in_flight>(exec, product, a.small_columns);
    } else {
      multiply_rows<in_flight>(exec, product, a.entry_columns);
    }
  }
}

/// `run` columns of one row of the result, from `first` on and `gap` apart.
template <int run, class T>
LACUNA_INLINE void multiply_run(const DenseProduct<T>& product, std::int32_t stacked_row,
                                std::int64_t first, std::int64_t gap) {
  const BatchData<T>& a = product.a;
  const std::int32_t block_row = stacked_row / a.block_height;
  const std::int32_t line = (stacked_row - block_row * a.block_height) * a.block_width;
  const std::int32_t matrix = block_row / a.rows;
  const std::int32_t* const offsets = a.offsets_of(matrix) + (block_row - matrix * a.rows);
  const std::int64_t step = gap * product.x.strides[1];
  T sums[run] = {};
  for (std::int32_t entry = offsets[0], end = offsets[1]; entry < end; ++entry) {
    const T* const weights = a.block(matrix, entry) + line;
    const std::int32_t top = (matrix * a.columns + a.entry_columns[entry]) * a.block_width;
    for (std::int32_t j = 0; j < a.block_width; ++j) {
      const T* const x = &product.x(top + j, first);
      LACUNA_UNROLL
      for (int i = 0; i < run; ++i) sums[i] += weights[j] * x[i * step];
    }
  }
  LACUNA_UNROLL
  for (int i = 0; i < run; ++i) {
    store_scaled(product.y(stacked_row, first + i * gap), sums[i], product.alpha, product.beta);
  }
}

/// Columns `first` to `first + runs * run - 1`. On a GPU the runs of a row interleave.
template <int run, class T, class Space>
void multiply_runs(const Space& exec, const DenseProduct<T>& product, std::int64_t first,
                   std::int64_t runs) {
  constexpr bool on_host = runs_on_host<Space>;
  for_each_index(
      exec, "lacuna::batched::multiply::runs", product.y.extents[0] * runs,
      KOKKOS_LAMBDA(std::int64_t index) {
        const std::int64_t row = runs == 1 ? index : index / runs;
        const std::int64_t part = index - row * runs;
        multiply_run<run>(product, static_cast<std::int32_t>(row),
                          first + (on_host ? part * run : part), on_host ? 1 : runs);
      });
}

/// Views with gaps may interleave, as two columns of one matrix do. Those clash only if they start
/// together.
template <class T>
bool clash(const Strided<const T>& x, const Strided<T>& y) {
  const auto size = [](const auto& v) { return v.extents[0] * v.extents[1]; };
  const auto has_gaps = [&](const auto& v) {
    return (v.extents[0] - 1) * v.strides[0] + (v.extents[1] - 1) * v.strides[1] >= size(v);
  };
  if (size(x) == 0 || size(y) == 0) return false;
  if (has_gaps(x) || has_gaps(y)) return x.data == y.data;
  return overlap<T>(x.data, size(x), y.data, size(y));
}

}  // namespace

template <class T, class Device>
void multiply_dense(const Exec<Device>& exec, const Matrices<T, Device>& a,
                    const Strided<const T>& x, const Strided<T>& y, T alpha, T beta) {
  constexpr const char* name = "batched::multiply";
  check_stacked(name, "x", x.extents[0], a.shape(), a.shape().columns);
  check_stacked(name, "y", y.extents[0], a.shape(), a.shape().rows);
  const std::int64_t width = x.extents[1];
  if (y.extents[1] != width) fail(name, "y has ", y.extents[1], " columns, expected x's ", width);
  if (clash(x, y)) fail(name, "y overlaps x, expected separate memory");
  if (y.extents[0] > 0 && width > 0)
    note_write(y.data,
               ((y.extents[0] - 1) * y.strides[0] + (width - 1) * y.strides[1] + 1) * sizeof(T));

  const DenseProduct<T> product{data_of(a), x, y, alpha, beta};
  if constexpr (runs_on_host<Exec<Device>>) {
    if (multiply_by_matrices(exec, product)) return;
  }
  if (product.has_plain_vectors()) {
    multiply_vectors(exec, product);
    return;
  }
  constexpr int run = runs_on_host<Exec<Device>> ? 8 : 4;
  multiply_runs<run>(exec, product, 0, width / run);
  multiply_runs<1>(exec, product, width - width % run, width % run);
}

template <class T, class Device>
Matrices<T, Device> sample_outer(const Exec<Device>& exec, const Strided<const T>& left,
                                 const Strided<const T>& right, const Pattern<Device>& pattern) {
  constexpr const char* name = "batched::outer_product";
  const batched::Shape& shape = pattern.shape();
  check_stacked(name, "left", left.extents[0], shape, shape.rows);
  check_stacked(name, "right", right.extents[0], shape, shape.columns);
  const std::int64_t width = left.extents[1];
  if (right.extents[1] != width) {
    fail(name, "right has ", right.extents[1], " columns, expected left's ", width);
  }
  auto result = new_matrices<T>(exec, pattern);
  const BatchData<T> c = data_of(result);
  for_each_scalar(
      exec, "lacuna::batched::outer_product", c, KOKKOS_LAMBDA(const StoredScalar& at) {
        const std::int32_t row = (at.matrix * c.rows + at.row) * c.block_height + at.i;
        const std::int32_t column = (at.matrix * c.columns + at.column) * c.block_width + at.j;
        T sum = 0;
        for (std::int64_t k = 0; k < width; ++k) sum += left(row, k) * right(column, k);
        c.values[at.index] = sum;
      });
  return result;
}

#define INSTANTIATE(T, Device)              \
  LACUNA_COMPILE(multiply_dense<T, Device>) \
  LACUNA_COMPILE(sample_outer<T, Device>)
LACUNA_EACH_REAL_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail

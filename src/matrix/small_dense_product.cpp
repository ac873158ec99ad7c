// Small matrices times dense operands on a CPU, where a thread takes whole matrices.
//
// - With a shared pattern and vectors, several matrices go along each row together.
// - Otherwise one loop runs over all entries of a matrix, and adds each to the sums of its row.

#include "core/execution.hpp"
#include "core/instantiate.hpp"
#include "matrix/dense_product.hpp"
#include "matrix/small_pattern.hpp"

#include <algorithm>

namespace lacuna::detail {
namespace {

constexpr const char* label = "lacuna::batched::multiply::matrices";

/// `count` matrices from `first` on, `gap` apart.
template <int count, class T>
void multiply_together(const DenseProduct<T>& product, std::int64_t first, std::int64_t gap) {
  const BatchData<T> a = product.a;
  const T* values[count];
  const T* x[count];
  for (int i = 0; i < count; ++i) {
    values[i] = a.values + (first + i * gap) * a.entries;
    x[i] = product.x.data + (first + i * gap) * a.columns;
  }
  const T alpha = product.alpha;
  const T beta = product.beta;
  for (std::int64_t row = 0; row < a.rows; ++row) {
    T sums[count] = {};
    for (std::int64_t entry = a.offsets[row]; entry < a.offsets[row + 1]; ++entry) {
      for (int i = 0; i < count; ++i) sums[i] += values[i][entry] * x[i][a.small_columns[entry]];
    }
    for (int i = 0; i < count; ++i) {
      store_scaled(product.y.data[(first + i * gap) * a.rows + row], sums[i], alpha, beta);
    }
  }
}

/// The matrices of a group lie far apart, so that the prefetcher sees a few plain streams.
template <class T>
void multiply_shared(const Exec<HostDevice>& exec, const DenseProduct<T>& product) {
  constexpr int count = 4;
  const std::int64_t groups = product.a.matrices / count;
  for_each_index(exec, label, groups,
                 [=](std::int64_t group) { multiply_together<count>(product, group, groups); });
  for_each_index(exec, label, product.a.matrices % count, [=](std::int64_t rest) {
    multiply_together<1>(product, groups * count + rest, 0);
  });
}

/// `run` adjacent columns of one matrix's result. Blocks are `side` square, or if that is 0 of any
/// size.
template <int side, int run, class T>
void multiply_entries(const DenseProduct<T>& product, std::int64_t matrix, std::int64_t column) {
  const BatchData<T>& a = product.a;
  const std::int64_t height = side > 0 ? side : a.block_height;
  const std::int64_t width = side > 0 ? side : a.block_width;
  const std::int64_t rows = a.rows * height;
  const SmallPattern pattern(a, matrix);
  const T* weight = a.block(static_cast<std::int32_t>(matrix), pattern.first);
  const std::int64_t x_step = product.x.strides[0];
  const T* const x =
      product.x.data + matrix * a.columns * width * x_step + column * product.x.strides[1];

  T sums[BatchLayout::small * run];
  std::fill_n(sums, rows * run, T(0));
  for (std::int32_t entry = 0; entry < pattern.size; ++entry) {
    T* const own = sums + pattern.rows[entry] * height * run;
    const T* const inputs = x + pattern.columns[entry] * width * x_step;
    for (std::int64_t i = 0; i < height; ++i) {
      T line[run];
      for (int k = 0; k < run; ++k) line[k] = own[i * run + k];
      for (std::int64_t j = 0; j < width; ++j, ++weight) {
        for (int k = 0; k < run; ++k) line[k] += *weight * inputs[j * x_step + k];
      }
      for (int k = 0; k < run; ++k) own[i * run + k] = line[k];
    }
  }

  const std::int64_t y_step = product.y.strides[0];
  T* const y = product.y.data + matrix * rows * y_step + column * product.y.strides[1];
  const T alpha = product.alpha;
  const T beta = product.beta;
  for (std::int64_t row = 0; row < rows; ++row) {
    for (int k = 0; k < run; ++k)
      store_scaled(y[row * y_step + k], sums[row * run + k], alpha, beta);
  }
}

template <int side, class T>
void multiply_separately(const Exec<HostDevice>& exec, const DenseProduct<T>& product) {
  constexpr int run = 4;
  const std::int64_t width = product.x.extents[1];
  const bool has_runs = product.x.strides[1] == 1 && product.y.strides[1] == 1;
  for_each_index(exec, label, product.a.matrices, [=](std::int64_t matrix) {
    std::int64_t column = 0;
    for (; has_runs && column + run <= width; column += run) {
      multiply_entries<side, run>(product, matrix, column);
    }
    for (; column < width; ++column) multiply_entries<side, 1>(product, matrix, column);
  });
}

}  // namespace

template <class T>
bool multiply_by_matrices(const Exec<HostDevice>& exec, const DenseProduct<T>& product) {
  const BatchData<T>& a = product.a;
  if (!a.is_small() || a.rows * a.block_height > BatchLayout::small) return false;
  if (product.has_plain_vectors()) {
    if (a.is_shared) {
      multiply_shared(exec, product);
      return true;
    }
    // In a long row each addition would wait for the last one's store.
    constexpr std::int64_t longest_mean_row = 8;
    if (a.entries > longest_mean_row * a.matrices * a.rows) return false;
  }
  constexpr decltype(&multiply_separately<0, T>) kernels[] = {
      multiply_separately<0, T>, multiply_separately<1, T>, multiply_separately<2, T>,
      multiply_separately<3, T>, multiply_separately<4, T>};
  kernels[a.block_height == a.block_width && a.block_width <= 4 ? a.block_width : 0](exec, product);
  return true;
}

LACUNA_COMPILE(multiply_by_matrices<double>)
LACUNA_COMPILE(multiply_by_matrices<float>)

}  // namespace lacuna::detail

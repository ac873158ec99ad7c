#pragma once

#include <lacuna/matrix/batch_algebra.hpp>
#include <lacuna/matrix/batch_build.hpp>

#include "support/guarded.hpp"

#include <cstdint>
#include <string>
#include <vector>

/// Batches as dense arrays of float64, with algebra written from the definitions.
namespace lacuna::test {

using batched::Matrices;
using batched::Patterns;
using batched::Shape;
using Indices = std::vector<std::int32_t>;

#define FOR_EACH_REAL(name) TEMPLATE_TEST_CASE(name, "", double, float)

struct DenseBatch {
  struct Scalar {
    double value = 0;
    bool is_stored = false;
    double magnitude = 0;  ///< the sum of the absolute values of its terms
    int terms = 0;
  };

  explicit DenseBatch(const Shape& size)
      : shape(size), scalars(size.matrices * size.rows * size.columns) {}

  Scalar& operator()(std::int64_t matrix, int row, int column) {
    return scalars.at((matrix * shape.rows + row) * shape.columns + column);
  }
  const Scalar& operator()(std::int64_t matrix, int row, int column) const {
    return scalars.at((matrix * shape.rows + row) * shape.columns + column);
  }

  /// Calls `body(matrix, row, column)` for each scalar, in order.
  template <class Body>
  void for_each(const Body& body) const {
    for (int matrix = 0; matrix < shape.matrices; ++matrix) {
      for (int row = 0; row < shape.rows; ++row) {
        for (int column = 0; column < shape.columns; ++column) body(matrix, row, column);
      }
    }
  }

  [[nodiscard]] Values values() const;

  Shape shape;
  std::vector<Scalar> scalars;
};

/// A shape, and the share of its blocks that are stored.
struct BatchCase {
  Shape shape;
  double fill;
};
std::string to_string(const BatchCase& test);

/// Sizes of zero, odd sizes, blocks, and both sides of each size at which the kernels change; all
/// with separate patterns and with a shared one.
std::vector<BatchCase> batch_cases();

/// Block row 1 is empty, and with separate patterns so is matrix 1. A float holds every value.
DenseBatch random_batch(std::uint32_t seed, const BatchCase& test);
/// A dense operand: every scalar is stored.
DenseBatch random_dense(std::uint32_t seed, std::int64_t matrices, int rows, int columns);

DenseBatch dense_product(const DenseBatch& a, const DenseBatch& b);
DenseBatch dense_sum(const DenseBatch& a, const DenseBatch& b, double alpha, double beta);
DenseBatch dense_transpose(const DenseBatch& a);
/// `a` at the scalars that `pattern` stores.
DenseBatch dense_restriction(const DenseBatch& a, const DenseBatch& pattern);

struct BlockCsr {
  Indices offsets;
  Indices columns;
  std::vector<DenseBatch::Scalar> scalars;  ///< in the order of Matrices::values()
};
BlockCsr block_csr(const DenseBatch& a);

template <class T>
Matrices<T> upload_batch(const DenseBatch& a);

/// With values of NaN, which show if one is read or left unwritten.
template <class T>
Matrices<T> poisoned(const batched::Pattern<>& pattern);

/// Allows each term of a sum one rounding to `T`, and one more.
template <class T>
void check_scalars(const Values& got, const std::vector<DenseBatch::Scalar>& expected, int width);

/// Checks the shape, the pattern and the values.
template <class T>
void check_batch(const Matrices<T>& got, const DenseBatch& expected);

template <class T>
Matrix<T> upload_stacked(const DenseBatch& x) {
  return upload<Matrix<T>>(x.values(), x.shape.matrices * x.shape.rows, x.shape.columns);
}

}  // namespace lacuna::test

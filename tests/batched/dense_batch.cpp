#include "batched/dense_batch.hpp"

#include <sstream>

namespace lacuna::test {
namespace {

using Scalar = DenseBatch::Scalar;

void add_term(Scalar& sum, double term) {
  sum = {sum.value + term, true, sum.magnitude + std::abs(term), sum.terms + 1};
}

Patterns patterns_of(const DenseBatch& a, const DenseBatch& b) {
  return a.shape.patterns == Patterns::shared ? b.shape.patterns : Patterns::separate;
}

Shape with_patterns(Shape shape, Patterns patterns) {
  shape.patterns = patterns;
  return shape;
}

}  // namespace

Values DenseBatch::values() const {
  Values all;
  for (const Scalar& scalar : scalars) all.push_back(scalar.value);
  return all;
}

std::string to_string(const BatchCase& test) {
  const Shape& shape = test.shape;
  std::ostringstream text;
  text << shape.matrices << " of " << shape.rows << "x" << shape.columns << " in blocks of "
       << shape.block.rows << "x" << shape.block.columns << ", fill " << test.fill
       << (shape.patterns == Patterns::shared ? ", shared" : ", separate");
  return text.str();
}

std::vector<BatchCase> batch_cases() {
  const BatchCase separate[] = {{{0, 4, 5}, 0.5},
                                {{3, 0, 5}, 0.5},
                                {{3, 4, 0}, 0.5},
                                {{4, 6, 5}, 0},
                                {{5, 1, 1}, 1},
                                {{67, 7, 13}, 0.3},
                                {{41, 32, 32}, 0.1},
                                {{3, 43, 41}, 1},
                                {{3, 33, 64}, 0.2},
                                {{3, 9, 65}, 0.4},
                                {{3, 256, 256}, 0.02},
                                {{3, 257, 30}, 0.1},
                                {{1, 90, 300}, 0.3},
                                {{9, 15, 14, {3, 2}}, 0.4},
                                {{3, 10, 6, {2, 2}}, 0.5},
                                {{3, 9, 15, {3, 3}}, 0.5},
                                {{6, 12, 16, {4, 4}}, 0.5},
                                {{3, 15, 10, {5, 5}}, 0.5},
                                {{5, 7, 20, {1, 4}}, 0.4},
                                {{3, 520, 9, {2, 3}}, 0.3}};
  std::vector<BatchCase> cases;
  for (const BatchCase& test : separate) {
    cases.push_back(test);
    cases.push_back({with_patterns(test.shape, Patterns::shared), test.fill});
  }
  return cases;
}

DenseBatch random_batch(std::uint32_t seed, const BatchCase& test) {
  std::mt19937 random(seed);
  DenseBatch a(test.shape);
  const batched::Block block = test.shape.block;
  const bool is_shared = test.shape.patterns == Patterns::shared;
  const Values values = draw<float>(random, a.scalars.size());
  auto value = values.begin();
  a.for_each([&](int matrix, int row, int column) {
    // The corner of the block decides, and in a shared pattern that of matrix 0.
    const Scalar& corner =
        a(is_shared ? 0 : matrix, row - row % block.rows, column - column % block.columns);
    Scalar& own = a(matrix, row, column);
    const bool is_stored =
        &own != &corner ? corner.is_stored
                        : random() * 0x1p-32 < test.fill && row / block.rows != 1 && matrix != 1;
    if (is_stored) own = {*value++, true};
  });
  return a;
}

DenseBatch random_dense(std::uint32_t seed, std::int64_t matrices, int rows, int columns) {
  std::mt19937 random(seed);
  DenseBatch a({matrices, rows, columns});
  for (Scalar& scalar : a.scalars) scalar = {draw<float>(random, 1)[0], true};
  return a;
}

DenseBatch dense_product(const DenseBatch& a, const DenseBatch& b) {
  DenseBatch c({a.shape.matrices,
                a.shape.rows,
                b.shape.columns,
                {a.shape.block.rows, b.shape.block.columns},
                patterns_of(a, b)});
  a.for_each([&](int matrix, int row, int inner) {
    const Scalar& left = a(matrix, row, inner);
    for (int column = 0; column < b.shape.columns && left.is_stored; ++column) {
      const Scalar& right = b(matrix, inner, column);
      if (right.is_stored) add_term(c(matrix, row, column), left.value * right.value);
    }
  });
  return c;
}

DenseBatch dense_sum(const DenseBatch& a, const DenseBatch& b, double alpha, double beta) {
  DenseBatch c(with_patterns(a.shape, patterns_of(a, b)));
  for (std::size_t i = 0; i < c.scalars.size(); ++i) {
    const Scalar& x = a.scalars[i];
    const Scalar& y = b.scalars.at(i);
    c.scalars[i] = {alpha * x.value + beta * y.value, x.is_stored || y.is_stored,
                    std::abs(alpha) * std::max(x.magnitude, std::abs(x.value)) +
                        std::abs(beta) * std::max(y.magnitude, std::abs(y.value)),
                    x.terms + y.terms + 2};
  }
  return c;
}

DenseBatch dense_transpose(const DenseBatch& a) {
  Shape shape = a.shape;
  std::swap(shape.rows, shape.columns);
  std::swap(shape.block.rows, shape.block.columns);
  DenseBatch c(shape);
  a.for_each([&](int matrix, int i, int j) { c(matrix, j, i) = a(matrix, i, j); });
  return c;
}

DenseBatch dense_restriction(const DenseBatch& a, const DenseBatch& pattern) {
  DenseBatch c(pattern.shape);
  for (std::size_t i = 0; i < c.scalars.size(); ++i) {
    if (!pattern.scalars[i].is_stored) continue;
    c.scalars[i] = a.scalars.at(i);
    c.scalars[i].is_stored = true;
  }
  return c;
}

BlockCsr block_csr(const DenseBatch& a) {
  const Shape& shape = a.shape;
  const bool is_shared = shape.patterns == Patterns::shared;
  BlockCsr csr{{0}, {}, {}};
  for (int matrix = 0; matrix < shape.matrices; ++matrix) {
    const bool has_own_pattern = matrix == 0 || !is_shared;
    for (int top = 0; top < shape.rows; top += shape.block.rows) {
      for (int left = 0; left < shape.columns; left += shape.block.columns) {
        if (!a(matrix, top, left).is_stored) continue;
        if (has_own_pattern) csr.columns.push_back(left / shape.block.columns);
        for (int k = 0; k < shape.block.rows * shape.block.columns; ++k) {
          csr.scalars.push_back(
              a(matrix, top + k / shape.block.columns, left + k % shape.block.columns));
        }
      }
      if (has_own_pattern) csr.offsets.push_back(static_cast<std::int32_t>(csr.columns.size()));
    }
  }
  if (is_shared) csr.offsets.resize(shape.rows / shape.block.rows + 1);
  return csr;
}

template <class T>
Matrices<T> upload_batch(const DenseBatch& a) {
  const BlockCsr csr = block_csr(a);
  Values values;
  for (const Scalar& scalar : csr.scalars) values.push_back(scalar.value);
  const int block_size = a.shape.block.rows * a.shape.block.columns;
  return {batched::Pattern<>(Instance(), a.shape,
                             upload<Vector<std::int32_t>>(csr.offsets, csr.offsets.size()),
                             upload<Vector<std::int32_t>>(csr.columns, csr.columns.size())),
          upload<Matrix<T>>(values, values.size() / block_size, block_size)};
}

template <class T>
Matrices<T> poisoned(const batched::Pattern<>& pattern) {
  Matrices<T> c(Instance(), pattern);
  Kokkos::deep_copy(c.values(), std::numeric_limits<T>::quiet_NaN());
  return c;
}

template <class T>
void check_scalars(const Values& got, const std::vector<Scalar>& expected, int width) {
  Expected bounds;
  for (const Scalar& scalar : expected) {
    bounds.values.push_back(scalar.value);
    bounds.tolerances.push_back((scalar.terms + 1) * scalar.magnitude *
                                std::numeric_limits<T>::epsilon());
  }
  compare(got, bounds, width);
}

template <class T>
void check_batch(const Matrices<T>& got, const DenseBatch& expected) {
  REQUIRE(to_string({got.shape(), 0}) == to_string({expected.shape, 0}));
  check_scalars<T>(download(got.values()), block_csr(expected).scalars, got.values().extent_int(1));
  const Values marks = download(batched::to_dense(Instance(), poisoned<T>(got.pattern())));
  REQUIRE(marks.size() == expected.scalars.size());
  for (std::size_t i = 0; i < marks.size(); ++i) {
    if (expected.scalars[i].is_stored ? std::isnan(marks[i]) : marks[i] == 0) continue;
    FAIL("the pattern is wrong at scalar " << i);
  }
}

#define INSTANTIATE(T)                                                            \
  template Matrices<T> upload_batch<T>(const DenseBatch&);                        \
  template Matrices<T> poisoned<T>(const batched::Pattern<>&);                    \
  template void check_scalars<T>(const Values&, const std::vector<Scalar>&, int); \
  template void check_batch<T>(const Matrices<T>&, const DenseBatch&);
INSTANTIATE(double)
INSTANTIATE(float)

}  // namespace lacuna::test

// Operations on a whole batch, against dense float64.

#include "batched/dense_batch.hpp"

namespace lacuna::test {
namespace {

using Plan = batched::ProductPlan<>;
constexpr Patterns both_kinds[] = {Patterns::separate, Patterns::shared};

BatchCase like(Shape shape, Patterns patterns, double fill) {
  shape.patterns = patterns;
  return {shape, fill};
}

/// Right-hand factors for `test`, whose rows fit in one mask of 64 columns and do not.
std::vector<BatchCase> factors_for(const BatchCase& test) {
  const Shape& a = test.shape;
  const int width = a.block.rows;
  const auto factor = [&](int columns, Patterns patterns, double fill) {
    return BatchCase{{a.matrices, a.columns, columns * width, {a.block.columns, width}, patterns},
                     fill};
  };
  return {factor(0, a.patterns, 1), factor(5, Patterns::separate, 0.4),
          factor(64, a.patterns, test.fill), factor(65, Patterns::shared, 0.3),
          factor(a.rows == 256 ? 256 : 259, a.patterns, 0.03)};
}

/// y = alpha A x + beta y, between guards, and over NaN if beta is zero.
template <class T>
void check_dense_product(const DenseBatch& a, int width, double alpha, double beta) {
  CAPTURE(width, alpha, beta);
  const Shape& shape = a.shape;
  const DenseBatch x = random_dense(2, shape.matrices, shape.columns, width);
  const DenseBatch y = random_dense(3, shape.matrices, shape.rows, width);
  const Guarded<T> input(x.values(), true);
  const Guarded<T> output(beta == 0 ? Values(y.scalars.size(), NAN) : y.values(), true);
  batched::multiply_into(Instance(), upload_batch<T>(a),
                         Matrix<const T>(input.data(), shape.matrices * shape.columns, width),
                         Matrix<T>(output.data(), shape.matrices * shape.rows, width), alpha, beta);
  check_scalars<T>(output.read(), dense_sum(dense_product(a, x), y, alpha, beta).scalars, width);
}

/// Products with these are exact, so that only the order of a sum decides its bits.
DenseBatch powers_of_two(DenseBatch a) {
  for (auto& scalar : a.scalars) {
    if (scalar.is_stored) scalar.value = std::ldexp(1, static_cast<int>(scalar.value * 8));
  }
  return a;
}

std::vector<float> product_in_order(const DenseBatch& a, const DenseBatch& b) {
  std::vector<float> sums(a.shape.matrices * a.shape.rows * b.shape.columns);
  a.for_each([&](int matrix, int row, int inner) {
    for (int column = 0; column < b.shape.columns; ++column) {
      sums[(matrix * a.shape.rows + row) * b.shape.columns + column] +=
          static_cast<float>(a(matrix, row, inner).value * b(matrix, inner, column).value);
    }
  });
  return sums;
}

Matrices<double> any_batch(const Shape& shape) {
  return upload_batch<double>(random_batch(1, {shape, 0.8}));
}

}  // namespace

FOR_EACH_REAL("a batch times vectors matches the dense product") {
  for (const BatchCase& test : batch_cases()) {
    INFO(to_string(test));
    const DenseBatch a = random_batch(1, test);
    check_dense_product<TestType>(a, 1, 1, 0);
    check_dense_product<TestType>(a, 1, -0.75, 1.5);
    const DenseBatch x = random_dense(2, a.shape.matrices, a.shape.columns, 1);
    const Vector<TestType> y =
        batched::multiply(Instance(), upload_batch<TestType>(a),
                          upload<Vector<TestType>>(x.values(), x.scalars.size()));
    check_scalars<TestType>(download(y), dense_product(a, x).scalars, 1);
  }
}

FOR_EACH_REAL("a batch times dense matrices matches the dense product") {
  for (const BatchCase& test : batch_cases()) {
    INFO(to_string(test));
    const DenseBatch a = random_batch(1, test);
    for (const int width : {0, 3, 8, 19}) check_dense_product<TestType>(a, width, 1, 0);
    check_dense_product<TestType>(a, 11, 0.5, -2);
  }
}

TEST_CASE("dense operands may have any layout") {
  const Instance exec;
  const DenseBatch a = random_batch(1, {{1, 9, 9}, 0.5});
  const auto batch = upload_batch<double>(a);
  const DenseBatch x = random_dense(2, 1, 9, 10);
  const auto by_columns = upload<Kokkos::View<double**, Kokkos::LayoutLeft, DefaultDevice>>(
      dense_transpose(x).values(), 9, 10);
  check_scalars<double>(download(batched::multiply(exec, batch, by_columns)),
                        dense_product(a, x).scalars, 10);

  // From one column of a matrix to another.
  DenseBatch pair = random_dense(3, 1, 9, 2);
  const Matrix<double> stored = upload_stacked<double>(pair);
  batched::multiply_into(exec, batch, Kokkos::subview(stored, Kokkos::ALL, 0),
                         Kokkos::subview(stored, Kokkos::ALL, 1));
  const DenseBatch product = dense_product(a, pair);
  for (int row = 0; row < 9; ++row) pair(0, row, 1) = product(0, row, 0);
  check_scalars<double>(download(stored), pair.scalars, 2);
}

FOR_EACH_REAL("a sparse product has the pattern and the values of the dense one") {
  for (const BatchCase& left : batch_cases()) {
    const DenseBatch a = random_batch(1, left);
    const auto batch = upload_batch<TestType>(a);
    for (const BatchCase& right : factors_for(left)) {
      INFO(to_string(left) << " times " << to_string(right));
      const DenseBatch b = random_batch(2, right);
      check_batch(batched::multiply(Instance(), batch, upload_batch<TestType>(b)),
                  dense_product(a, b));
    }
  }
}

TEST_CASE("a product may use all 65,536 entries of a small pattern") {
  DenseBatch diagonal({2, 256, 256});
  for (int i = 0; i < 256; ++i) diagonal(0, i, i) = diagonal(1, i, 255 - i) = {i + 1.0, true};
  const auto check = [](const DenseBatch& a, const DenseBatch& b) {
    check_batch(batched::multiply(Instance(), upload_batch<double>(a), upload_batch<double>(b)),
                dense_product(a, b));
  };
  check(diagonal, random_dense(1, 2, 256, 256));
  check(random_dense(2, 2, 256, 256), diagonal);
  check(diagonal, random_dense(3, 2, 256, 64));
}

TEST_CASE("a plan serves new values and both scalar types") {
  const Instance exec;
  DenseBatch a = random_batch(1, {{50, 32, 32}, 0.1});
  const DenseBatch b = random_batch(2, {{50, 32, 32}, 0.1});
  const auto left = upload_batch<double>(a);
  const auto right = upload_batch<double>(b);
  const Plan plan(exec, left.pattern(), right.pattern());
  const auto c = poisoned<double>(plan.pattern());
  for (std::uint32_t seed = 3; seed < 6; ++seed) {
    a = dense_restriction(random_dense(seed, 50, 32, 32), a);
    Kokkos::deep_copy(left.values(), upload_batch<double>(a).values());
    batched::multiply_into(exec, plan, left, right, c);
    check_batch(c, dense_product(a, b));
  }
  check_batch(batched::multiply(exec, plan,
                                Matrices<float>(left.pattern(), upload_batch<float>(a).values()),
                                Matrices<float>(right.pattern(), upload_batch<float>(b).values())),
              dense_product(a, b));
}

TEST_CASE("a plan with a target computes just the scalars that it stores") {
  const Instance exec;
  std::uint32_t seed = 0;
  for (const BatchCase& left : batch_cases()) {
    const DenseBatch a = random_batch(1, left);
    const auto batch = upload_batch<double>(a);
    for (const BatchCase& right : factors_for(left)) {
      INFO(to_string(left) << " times " << to_string(right));
      const DenseBatch b = random_batch(2, right);
      const DenseBatch whole = dense_product(a, b);
      ++seed;
      const DenseBatch target =
          random_batch(seed, like(whole.shape, both_kinds[seed / 3 % 2], 0.3));
      const auto factor = upload_batch<double>(b);
      const auto c = poisoned<double>(upload_batch<double>(target).pattern());
      batched::multiply_into(exec, Plan(exec, batch.pattern(), factor.pattern(), c.pattern()),
                             batch, factor, c);
      check_batch(c, dense_restriction(whole, target));
    }
  }
}

TEST_CASE("every product sums by ascending column, bit for bit") {
  const Instance exec;
  for (const BatchCase& test : batch_cases()) {
    INFO(to_string(test));
    const DenseBatch a = random_batch(1, test);
    const auto batch = upload_batch<float>(a);
    for (const int width : {1, 9}) {
      const DenseBatch x = powers_of_two(random_dense(2, a.shape.matrices, a.shape.columns, width));
      REQUIRE(download<float>(batched::multiply(exec, batch, upload_stacked<float>(x))) ==
              product_in_order(a, x));
    }
    const DenseBatch b = powers_of_two(random_batch(3, factors_for(test)[2]));
    const auto c = batched::multiply(exec, batch, upload_batch<float>(b));
    REQUIRE(download<float>(batched::to_dense(exec, c)) == product_in_order(a, b));
  }
}

FOR_EACH_REAL("transposes are exact, and keep their pattern") {
  const Instance exec;
  for (const BatchCase& test : batch_cases()) {
    INFO(to_string(test));
    const DenseBatch a = random_batch(1, test);
    const auto batch = upload_batch<TestType>(a);
    const auto turned = batched::transpose(exec, batch);
    check_batch(turned, dense_transpose(a));
    REQUIRE(same_pattern(turned.pattern(), batch.pattern().transposed(exec)));
    check_batch(batched::transpose(exec, turned), a);
  }
}

FOR_EACH_REAL("a scaled sum lies on the union of the patterns") {
  const Instance exec;
  for (const BatchCase& test : batch_cases()) {
    for (const Patterns patterns : both_kinds) {
      INFO(to_string(test));
      const DenseBatch a = random_batch(1, test);
      const DenseBatch b = random_batch(2, like(test.shape, patterns, 0.3));
      const auto left = upload_batch<TestType>(a);
      const auto right = upload_batch<TestType>(b);
      const auto sum = batched::add(exec, left, right, 0.75, -3);
      check_batch(sum, dense_sum(a, b, 0.75, -3));
      const auto again = poisoned<TestType>(sum.pattern());
      batched::add_into(exec, left, right, again);
      check_batch(again, dense_sum(a, b, 1, 1));

      check_batch(batched::with_pattern(exec, left, right.pattern(), -2),
                  dense_restriction(dense_sum(a, b, -2, 0), b));
      const auto doubled = batched::add(exec, left, left);
      REQUIRE(same_pattern(doubled.pattern(), left.pattern()));
      check_batch(doubled, dense_sum(a, a, 1, 1));
      batched::add_into(exec, left, right, left, 2, 5);
      check_batch(left, dense_restriction(dense_sum(a, b, 2, 5), a));
    }
  }
}

FOR_EACH_REAL("an outer product is taken at the stored scalars") {
  for (const BatchCase& test : batch_cases()) {
    for (const int width : {1, 5}) {
      INFO(to_string(test) << ", width " << width);
      const DenseBatch a = random_batch(1, test);
      const DenseBatch left = random_dense(2, a.shape.matrices, a.shape.rows, width);
      const DenseBatch right = random_dense(3, a.shape.matrices, a.shape.columns, width);
      check_batch(batched::outer_product(Instance(), upload_stacked<TestType>(left),
                                         upload_stacked<TestType>(right),
                                         upload_batch<TestType>(a).pattern()),
                  dense_restriction(dense_product(left, dense_transpose(right)), a));
    }
  }
}

TEST_CASE("an infinity spoils only the rows that read it") {
  DenseBatch a({1, 2, 3});
  a(0, 0, 0) = a(0, 1, 2) = {2, true};
  const auto x = upload<Vector<double>>(Values{INFINITY, NAN, 4}, 3);
  CHECK(download(batched::multiply(Instance(), upload_batch<double>(a), x)) == Values{INFINITY, 8});
}

TEST_CASE("dense operands of the wrong size name the matrix at fault") {
  const Instance exec;
  const auto a = any_batch({3, 2, 4});
  const auto dense = [](int rows, int columns = 1) { return Matrix<double>("", rows, columns); };
  CHECK_FAILS(InvalidArgument,
              "x has 9 rows, too few for matrix 2; expected 12 for 3 matrices of 2x4",
              batched::multiply(exec, a, dense(9)));
  CHECK_FAILS(InvalidArgument, "x has 13 rows; expected 12", batched::multiply(exec, a, dense(13)));
  CHECK_FAILS(InvalidArgument, "y has 3 rows, too few for matrix 1",
              batched::multiply_into(exec, a, dense(12), dense(3)));
  CHECK_FAILS(InvalidArgument, "y has 2 columns, expected x's 1",
              batched::multiply_into(exec, a, dense(12), dense(6, 2)));
  CHECK_FAILS(InvalidArgument, "right has 6 rows, too few for matrix 1",
              batched::outer_product(exec, dense(6), dense(6), a.pattern()));
  CHECK_FAILS(InvalidArgument, "right has 2 columns, expected left's 1",
              batched::outer_product(exec, dense(6), dense(12, 2), a.pattern()));
  const Matrix<double> x = dense(12);
  CHECK_FAILS(InvalidArgument, "y overlaps x",
              batched::multiply_into(exec, a, x, Matrix<double>(x.data() + 6, 6, 1)));
}

TEST_CASE("batches that do not fit each other or their plan are refused") {
  const Instance exec;
  const auto a = any_batch({3, 4, 4});
  CHECK_FAILS(InvalidArgument, "matrix 2 has no partner: B has 2 matrices, expected 3",
              batched::multiply(exec, a, any_batch({2, 4, 4})));
  CHECK_FAILS(InvalidArgument, "matrix 3 has no partner",
              batched::add(exec, a, any_batch({5, 4, 4})));
  CHECK_FAILS(InvalidArgument, "B has 3 matrices of 5x4, expected 4 rows",
              batched::multiply(exec, a, any_batch({3, 5, 4})));
  CHECK_FAILS(InvalidArgument, "expected 4 rows in blocks of 1",
              batched::multiply(exec, a, any_batch({3, 4, 4, {2, 2}})));
  const auto wide = any_batch({3, 4, 5});
  CHECK_FAILS(InvalidArgument, "B has 3 matrices of 4x5, expected 3 matrices of 4x4",
              batched::add(exec, a, wide));
  CHECK_FAILS(InvalidArgument, "C has 3 matrices of 4x5", batched::add_into(exec, a, a, wide));
  CHECK_FAILS(InvalidArgument, "the pattern has", batched::with_pattern(exec, a, wide.pattern()));
  CHECK_FAILS(InvalidArgument, "the target has",
              Plan(exec, a.pattern(), a.pattern(), wide.pattern()));

  const Plan plan(exec, a.pattern(), a.pattern(), a.pattern());
  const auto twin = any_batch({3, 4, 4});
  CHECK_FAILS(InvalidArgument, "B lies on another pattern", batched::multiply(exec, plan, a, twin));
  CHECK_FAILS(InvalidArgument, "C overlaps A or B", batched::multiply_into(exec, plan, a, a, a));
  CHECK_FAILS(InvalidArgument, "C overlaps A",
              batched::add_into(exec, a, twin, Matrices<double>(twin.pattern(), a.values())));
}

}  // namespace lacuna::test

// The rules of batched matrices against central differences in float64.

#include <lacuna/autodiff/batched.hpp>

#include "batched/dense_batch.hpp"
#include "support/differences.hpp"

namespace lacuna::test {
namespace {

using Batch = batched::VariableMatrices<double>;

/// Small, with empty rows and matrices, in blocks or not, and of both kinds of pattern.
const BatchCase cases[] = {{{3, 5, 7}, 0.5},
                           {{3, 5, 7, {}, Patterns::shared}, 0.5},
                           {{3, 6, 9, {2, 3}}, 0.6},
                           {{2, 3, 70}, 0.1}};

Matrices<double> random_matrices(std::uint32_t seed, const BatchCase& test) {
  return upload_batch<double>(random_batch(seed, test));
}

template <class T>
SparseTensor<T> listed(const Matrix<T>& values) {
  return {row_list(Instance(), values.extent_int(0)), values};
}

Tensor stacked(std::uint32_t seed, std::int64_t matrices, int rows, int width) {
  return listed(upload_stacked<double>(random_dense(seed, matrices, rows, width)));
}

}  // namespace

TEST_CASE("the product with a dense operand has right first and second derivatives") {
  for (const BatchCase& test : cases) {
    for (const int width : {1, 3}) {
      CAPTURE(to_string(test), width);
      const auto a = random_matrices(1, test);
      check_twice({listed(a.values()), stacked(2, a.size(), a.shape().columns, width)},
                  OF_INPUTS(batched::multiply(Instance(), Batch(a.pattern(), x[0]), x[1])));
    }
  }
}

TEST_CASE("the outer product has right first and second derivatives") {
  for (const BatchCase& test : cases) {
    INFO(to_string(test));
    const auto a = random_matrices(1, test);
    check_twice(
        {stacked(2, a.size(), a.shape().rows, 2), stacked(3, a.size(), a.shape().columns, 2)},
        OF_INPUTS(batched::outer_product(Instance(), x[0], x[1], a.pattern()).values()));
  }
}

TEST_CASE("the sparse product has right first and second derivatives") {
  const Instance exec;
  for (const BatchCase& test : cases) {
    INFO(to_string(test));
    const auto a = random_matrices(1, test);
    const Shape& shape = test.shape;
    const auto b =
        random_matrices(2, {{a.size(), shape.columns, 4, {shape.block.columns, 1}}, 0.6});
    const std::vector<Tensor> values = {listed(a.values()), listed(b.values())};
    check_twice(
        values,
        OF_INPUTS(
            batched::multiply(exec, Batch(a.pattern(), x[0]), Batch(b.pattern(), x[1])).values()));

    const auto target = random_matrices(3, {{a.size(), shape.rows, 4, {shape.block.rows, 1}}, 0.7});
    const batched::ProductPlan<> plan(exec, a.pattern(), b.pattern(), target.pattern());
    check_twice(values, OF_INPUTS(batched::multiply(exec, plan, Batch(a.pattern(), x[0]),
                                                    Batch(b.pattern(), x[1]))
                                      .values()));
  }
}

TEST_CASE("transposes, sums and new patterns have right first and second derivatives") {
  const Instance exec;
  for (const BatchCase& test : cases) {
    INFO(to_string(test));
    const auto a = random_matrices(1, test);
    const auto b =
        random_matrices(2, {{a.size(), a.shape().rows, a.shape().columns, a.shape().block}, 0.7});
    const Tensor values = listed(a.values());
    check_twice({values}, OF_INPUTS(batched::transpose(exec, Batch(a.pattern(), x[0])).values()));
    check_twice(
        {values},
        OF_INPUTS(
            batched::with_pattern(exec, Batch(a.pattern(), x[0]), b.pattern(), -1.5).values()));
    check_twice(
        {values, listed(b.values())},
        OF_INPUTS(batched::add(exec, Batch(a.pattern(), x[0]), Batch(b.pattern(), x[1]), 0.5, -2)
                      .values()));
  }
}

FOR_EACH_REAL("backward gives a leaf and a grid the dense gradients") {
  using T = TestType;
  const Instance exec;
  const DenseBatch a = random_batch(1, {{3, 4, 4}, 0.6});
  const DenseBatch x = random_dense(2, 3, 4, 2);
  const DenseBatch upstream = random_dense(3, 3, 4, 2);
  const auto grid = make_set(on_x({5, 3, 8, 1, 0, 2, 9, 7, 11, 4, 6, 10}));
  const auto batch = batched::VariableMatrices<T>::leaf(exec, upload_batch<T>(a));
  const auto input = Variable<T>::leaf(exec, {grid, upload_stacked<T>(x)});
  const Variable<T> y = batched::multiply(exec, batch, input, grid);
  REQUIRE(same_coords(y.coords(), grid));
  backward(exec, y, Tape::release, Variable<T>(exec, {grid, upload_stacked<T>(upstream)}));

  const auto of_values = batch.values().gradient();
  const auto of_input = input.gradient();
  if (!of_values || !of_input) throw std::logic_error("a leaf has no gradient");
  check_batch(Matrices<T>(batch.pattern(), of_values->features()),
              dense_restriction(dense_product(upstream, dense_transpose(x)), a));
  check_scalars<T>(values_of(*of_input), dense_product(dense_transpose(a), upstream).scalars, 2);
}

TEST_CASE("a batch that stores nothing gives zero gradients") {
  const Instance exec;
  const Batch a = Batch::leaf(exec, random_matrices(1, {{2, 3, 3}, 0}));
  const Value x = Value::leaf(exec, stacked(2, 2, 3, 1));
  const Value y = batched::multiply(exec, batched::multiply(exec, a, a), x);
  const Inputs found = gradients(exec, total(exec, y), Inputs{a.values(), x});
  CHECK(found[0].features().extent(0) == 0);
  CHECK(download(found[1].features()) == Values(6, 0));
}

TEST_CASE("Variables on unsuitable sets are refused") {
  const Instance exec;
  const auto a = random_matrices(1, {{1, 1, 2}, 1});
  const Batch batch(exec, a);
  const Value x(exec, stacked(2, 1, 2, 1));
  CHECK_FAILS(InvalidArgument, "x is distributed or has inactive rows",
              batched::multiply(exec, batch, Value(exec, padded_tensor<double>(1, 2, 1))));
  CHECK_FAILS(InvalidArgument, "the target has 2 rows; expected 1",
              batched::multiply(exec, batch, x, x.coords()));
  const Value on_grid(exec, {make_set(on_x({4, 2})), a.values()});
  CHECK_FAILS(InvalidArgument, "expected them on row_list()",
              batched::multiply(exec, Batch(a.pattern(), on_grid), x));
}

}  // namespace lacuna::test

#include "support/fields.hpp"

namespace lacuna::test {
namespace {

/// Along the first axis, with weights 1, 10 and 100. Under stride 2 and padding 1, a coarse cell c
/// gives those multiples of its value to the cells 2c - 1, 2c and 2c + 1.
nn::SparseInverseConv3D<float> new_inverse() {
  nn::SparseInverseConv3D<float> layer(1, 1, {3, 1, 1}, nn::no_bias);
  layer.load_state(Instance(), {{"weight", {Values{1, 10, 100}, {1, 3, 1, 1, 1}}}});
  return layer;
}

Variable<float> coarse(const SparseTensor<float>& x, int padding = 1) {
  const Geometry down = Geometry::strided({3, 1, 1}, {2, 1, 1}, {padding, 0, 0});
  return {Instance(), sum_pool(Instance(), x, down)};
}

}  // namespace

TEST_CASE("an inverse layer takes a sum of two tensors onto a given set") {
  const Instance exec;
  auto up = new_inverse();
  const auto a = make_tensor(on_x({0, 3}), {1, 2});
  const auto b = make_tensor(on_x({4, 8}), {3, 4});
  const auto sum = add(exec, coarse(a), coarse(b));  // 1, 2, 5 and 4 at the cells 0, 1, 2 and 4
  CHECK(values_of(up.onto(exec, sum, a.coords()).tensor()) == Values{10, 205});
  CHECK(values_of(up.onto(exec, sum, add(exec, a, b).coords()).tensor()) ==
        Values{10, 205, 50, 40});
  CHECK_FAILS(InvalidArgument, "call onto()", up(exec, sum));
  CHECK_FAILS(InvalidArgument, "differ in stride, padding",
              up.onto(exec, add(exec, coarse(a), coarse(b, 0)), make_set(on_x({0}))));

  // Cells from elsewhere go back as the target's own went down.
  const Variable<float> other(exec, make_tensor(on_x({2}), {7}, {{}, 1, {2, 1, 1}}));
  CHECK(values_of(up.onto(exec, other, a.coords()).tensor()) == Values{0, 7});
  CHECK_FAILS(InvalidArgument, "use a Convolution", up.onto(exec, other, make_set(on_x({0}))));
}

TEST_CASE("an inverse layer returns from branches and parts of one set") {
  const Instance exec;
  auto up = new_inverse();
  const auto x = make_tensor(on_x({0, 3}), {1, 2});
  const auto y = coarse(x);  // 1, 2 and 2 at the cells 0, 1 and 2
  const auto first = crop(exec, y, {0, 0, 0}, {1, 1, 1});
  const auto last = crop(exec, y, {2, 0, 0}, {3, 1, 1});
  const auto back = up(exec, add(exec, first, last));
  CHECK(same_coords(back.coords(), x.coords()));
  CHECK(values_of(back.tensor()) == Values{10, 2});

  const auto orphan = coarse(make_tensor(on_x({2}), {5}));
  CHECK_FAILS(InvalidArgument, "is gone", up(exec, orphan));
  CHECK(values_of(up.onto(exec, orphan, x.coords()).tensor()) == Values{0, 500});
}

}  // namespace lacuna::test

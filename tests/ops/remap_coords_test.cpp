// The grids of moved cells. Their values are checked in tests/operations.

#include "support/fields.hpp"

namespace lacuna::test {

TEST_CASE("moved cells get the domain and the stride tag of their new grid") {
  const Instance exec;
  const Domain domain(Axis::periodic(6), Axis::bounded(7), Axis::unbounded());
  const auto x = make_tensor({{0, 5, 6, -3}, {0, 4, 0, -3}}, {1, 2}, {domain, 1, 2});
  const auto fine = scale_coords(exec, x, {2, 4, 1});
  CHECK(cells_of(fine.coords()) == Cells{{0, 10, 24, -3}, {0, 8, 0, -3}});
  CHECK(fine.coords().domain() == Domain(Axis::periodic(12), Axis::bounded(28), Axis::unbounded()));
  CHECK(fine.coords().stride() == Index3(1, 1, 2));
  CHECK(fine.coords().refinement() == Index3(1, 2, 1));

  const auto flat = remap_coords(exec, x, {1, 2, 0, 1});
  CHECK(field_of(flat) == Field{{{0, 2, 0, -2}, {3}}});
  CHECK(flat.coords().domain() == Domain(Axis::periodic(3), Axis::bounded(1), Axis::unbounded()));
  CHECK(flat.coords().stride() == Index3(4, 1, 4));

  const auto padded = remap_coords(exec, x, {1, 1, 4, {}, Domain::bounded(11)});
  CHECK(cells_of(padded.coords()) == Cells{{0, 9, 10, 1}, {0, 8, 4, 1}});
}

TEST_CASE("the cells of a 4D set move on all axes and drop to 3D") {
  const Instance exec;
  SetOptions options{Domain::bounded_4d({4, 5, 6, 7}), 2};
  options.fourth_stride = 2;
  const auto cells =
      upload<Matrix<std::int32_t>>(Values{1, 1, 2, 3, 4, 1, 1, 2, 3, 6, 0, 1, 2, 3, 0}, 3, 5);
  const SparseTensor<float> x({exec, cells, options}, upload<Matrix<float>>(Values{1, 2, 4}, 3, 1));
  CHECK(field_of(drop_axis(exec, x, 3)) == Field{{{1, 1, 2, 3}, {3}}, {{0, 1, 2, 3}, {4}}});

  const auto rest = drop_axis(exec, x, 0).coords();
  CHECK(cells_of(rest) == Cells{{1, 2, 3, 4}, {1, 2, 3, 6}, {0, 2, 3, 0}});
  CHECK(rest.domain() == Domain::bounded({5, 6, 7}));
  CHECK(rest.stride() == Index3(1, 1, 2));

  const auto later = remap_coords(exec, x, {{1, 1, 1, 2}, 1, {0, 0, 0, 3}}).coords();
  CHECK(download(later.coordinates(exec)) == Values{1, 1, 2, 3, 11, 0, 1, 2, 3, 3});
  CHECK(later.stride_4d() == Index4(1));
}

TEST_CASE("moves that make no sense are refused") {
  const Instance exec;
  const auto x = make_tensor(on_x({1, 1 << 30}), {1, 2});
  CHECK_FAILS(InvalidArgument, "scale_coords: row 1 moves beyond", scale_coords(exec, x, 2));
  CHECK_FAILS(InvalidArgument, "expected at least 1", scale_coords(exec, x, 0));
  CHECK_FAILS(InvalidArgument, "got axis 3 to drop", drop_axis(exec, x, 3));
  CHECK_FAILS(InvalidArgument, "several cells move to row 0",
              drop_axis(exec, x, 0, Repeats::error));
  CHECK_FAILS(InvalidArgument, "a domain with 4 axes",
              remap_coords(exec, x, {1, 1, 0, {}, Domain::unbounded_4d()}));
  CHECK_FAILS(InvalidArgument, "no place on a grid", shift_coords(exec, total(exec, x), 1));
  CHECK_FAILS(InvalidArgument, "period of 5",
              remap_coords(exec, make_tensor(on_x({1}), {1}, {Domain::periodic(5)}), {1, 2}));
}

}  // namespace lacuna::test

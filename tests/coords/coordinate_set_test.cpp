#include "support/catch.hpp"
#include "support/tensors.hpp"

namespace lacuna::test {
namespace {

DeviceCount<> count_of(std::int32_t rows) {
  const Kokkos::View<std::int32_t> count("count");
  Kokkos::deep_copy(count, rows);
  return count;
}

template <class View>
View with_cells(const Cells& cells) {
  View view("cells", cells.size());
  const auto host = Kokkos::create_mirror_view(view);
  for (std::size_t i = 0; i < 4 * cells.size(); ++i) host(i / 4, i % 4) = cells[i / 4][i % 4];
  Kokkos::deep_copy(view, host);
  return view;
}

const Cells some_cells = {{1, -4, 2, 9}, {0, 7, 7, -1}, {1, 0, 0, 0}};
const SetOptions two_samples{{}, 2};

}  // namespace

TEST_CASE("a set copies the caller's View and keeps its options") {
  const auto view = upload_cells(some_cells);
  const Domain domain(Axis::unbounded(), Axis::periodic(8), Axis::unbounded());
  const CoordinateSet<> set(Instance(), view, {domain, 4, {1, 2, 4}});
  CHECK(set.coordinates().data() != view.data());
  CHECK(set.capacity() == 3);
  CHECK(download(set.active_rows()) == Values{3});
  CHECK(set.domain() == domain);
  CHECK(set.stride() == Index3(1, 2, 4));
  CHECK(set.batch_counts(Instance()) == std::vector<std::int64_t>{1, 2, 0, 0});
}

TEST_CASE("identity belongs to the set and not to its rows") {
  const auto set = make_set(on_x({1, 2}));
  const std::vector<CoordinateSet<>> copies(1, set);
  CHECK(same_coords(set, copies[0]));
  CHECK_FALSE(same_coords(set, make_set(on_x({1, 2}))));
}

TEST_CASE("other layouts and int64 and odd addresses are copied") {
  const auto cells_from = [](const auto& view) {
    return cells_of({Instance(), view, two_samples});
  };
  CHECK(cells_from(with_cells<Kokkos::View<std::int32_t* [4], Kokkos::LayoutLeft>>(some_cells)) ==
        some_cells);
  CHECK(cells_from(with_cells<Kokkos::View<std::int64_t* [4], Kokkos::LayoutLeft>>(some_cells)) ==
        some_cells);
  CHECK(cells_from(with_cells<Kokkos::View<std::int64_t* [4], Kokkos::LayoutRight>>(some_cells)) ==
        some_cells);

  const auto wide = upload<Matrix<std::int32_t>>(Values{9, 0, 1, 2, 3, 9, 1, 4, 5, 6}, 2, 5);
  CHECK(cells_from(Kokkos::subview(wide, Kokkos::ALL, std::make_pair(1, 5))) ==
        Cells{{0, 1, 2, 3}, {1, 4, 5, 6}});
  CHECK(cells_from(Matrix<std::int32_t>(wide.data() + 1, 1, 4)) == Cells{{0, 1, 2, 3}});
}

TEST_CASE("int64 coordinates are range checked among the active rows") {
  const auto view =
      upload<Matrix<std::int64_t>>(Values{0, -0x1p31, 0x1p31 - 1, 0, 0, 0, 0x1p31, 0}, 2, 4);
  CHECK_FAILS(InvalidArgument, "row 1 has 2147483648 in column 2",
              CoordinateSet<>(Instance(), view));
  CHECK(cells_of({Instance(), view, count_of(1)}) == Cells{{0, INT32_MIN, INT32_MAX, 0}});
}

TEST_CASE("bad coordinates are named by their first row") {
  CHECK_FAILS(InvalidArgument, "row 1, (-1, 0, 0, 0), has a negative batch",
              make_set({{0, 0, 0, 0}, {-1, 0, 0, 0}}));
  CHECK_FAILS(InvalidArgument, "row 0, (1, -4, 2, 9), has too large a batch", make_set(some_cells));
  CHECK_FAILS(InvalidArgument, "row 1, (0, 4, 0, 0), is outside the domain [0, 4) x",
              make_set(on_x({3, 4, -1}), {Domain::bounded(4)}));
  CHECK_FAILS(InvalidArgument, "outside the domain periodic [0, 4)",
              make_set(on_x({-1}), {Domain::periodic(4)}));
  CHECK_FAILS(InvalidArgument, "row 3, (0, 5, 0, 0), is a repeated",
              make_set(on_x({1, 5, 2, 5, 1, 5})));
  CHECK_FAILS(InvalidArgument, "got 3 columns",
              CoordinateSet<>(Instance(), Matrix<std::int32_t>("c", 2, 3)));
  CHECK(make_set(on_x({1})).rows(Instance()) == 1);
}

TEST_CASE("bad options are refused") {
  CHECK_FAILS(InvalidArgument, "extent 0 on axis 1", make_set({}, {Domain::bounded({1, 0, 1})}));
  CHECK_FAILS(InvalidArgument, "batch size 0", make_set({}, {{}, 0}));
  CHECK_FAILS(InvalidArgument, "stride 0 on axis 0", make_set({}, {{}, 1, 0}));
}

TEST_CASE("rows past the active count are ignored") {
  const auto view = upload_cells({{0, 1, 0, 0}, {0, 2, 0, 0}, {0, 1, 0, 0}, {-7, 0, 0, 0}});
  const CoordinateSet<> set(Instance(), view, count_of(2));
  CHECK(set.capacity() == 4);
  CHECK(cells_of(set) == on_x({1, 2}));
  CHECK(set.batch_counts(Instance()) == std::vector<std::int64_t>{2});
  CHECK_FAILS(InvalidArgument, "got -1 active rows",
              CoordinateSet<>(Instance(), view, count_of(-1)));
  CHECK_FAILS(CapacityExceeded, "3 rows are needed, but the capacity is 1",
              CoordinateSet<>(Instance(), upload_cells(on_x({1})), count_of(3)));
}

TEST_CASE("a deferred fault surfaces in every set derived from it") {
  const auto set = make_set(on_x({1, 1}), {{}, 1, 1, true});
  const Geometry down = Geometry::strided(2, 2);
  const auto grandchild =
      output_coords(Instance(), output_coords(Instance(), set, down, 8), down, 8);
  CHECK_FAILS(InvalidArgument, "is a repeated", grandchild.rows(Instance()));
  CHECK_FAILS(InvalidArgument, "is a repeated", output_coords(Instance(), set, down));
  CHECK_FAILS(InvalidArgument, "is a repeated", to_host(Instance(), set));
}

TEST_CASE("batch counts are right for long and interleaved runs") {
  Cells cells;
  std::vector<std::int64_t> expected(3);
  for (int row = 0; row < 1000; ++row) {
    cells.push_back({row < 700 ? row / 300 : row % 3, row, 0, 0});
    ++expected[cells.back()[0]];
  }
  CHECK(make_set(cells, {{}, 3}).batch_counts(Instance()) == expected);
}

}  // namespace lacuna::test

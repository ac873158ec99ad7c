#include "space_time/dense_4d.hpp"
#include "support/files.hpp"

#include <cmath>

namespace lacuna::test {
namespace {

const SetOptions three_samples{Domain::unbounded_4d(), 3};
/// Samples 0 and 2, mixed. Some cells differ only on the fourth axis.
const Cells4D cells = {
    {2, 1, 2, 3, -4}, {0, 1, 2, 3, -4}, {0, 1, 2, 3, 5}, {2, 1, 2, 3, 0}, {2, -7, 0, 0, 900}};
const Values values = {1, 10, 30, 2, 6};

TEST_CASE("a 4D set gives its five columns back") {
  const Instance exec;
  const CoordinateSet<> set(exec, upload_4d(cells), three_samples);
  CHECK(set.axes() == 4);
  CHECK(cells_4d(set) == cells);
  CHECK(set.batch_counts(exec) == std::vector<std::int64_t>{2, 0, 3});
  CHECK(cells_4d({exec, upload_4d<std::int64_t>(cells), three_samples}) == cells);
  CHECK(cells_4d(to_device(exec, to_host(exec, set))) == cells);

  const auto rows = upload_4d(cells);
  const auto features = upload<Matrix<double>>(values, 5, 1);
  const auto x = make_sparse_tensor(exec, rows.data(), features.data(), 5, 1, three_samples);
  CHECK(cells_4d(x.coords()) == cells);

  Cells4D padded = cells;
  padded.push_back({-9, 0, 0, 0, 1 << 30});
  const auto active = upload<Kokkos::View<std::int32_t, Kokkos::LayoutRight>>(std::vector{5});
  CHECK(cells_4d({exec, upload_4d(padded), active, three_samples}) == cells);
  CHECK(cells_4d({exec, upload_4d({}), three_samples}).empty());
  CHECK(download(make_set(on_x({4})).coordinates(exec)) == Values{0, 4, 0, 0});
}

TEST_CASE("a bad row of a 4D set is named as it was given") {
  const Instance exec;
  const auto make = [&](const Cell4D& cell, const SetOptions& options) {
    return CoordinateSet<>(exec, upload_4d({{0, 1, 1, 1, 1}, cell}), options);
  };
  SetOptions bounded{Domain::bounded_4d(4), 2};
  CHECK_FAILS(InvalidArgument, "row 1, in sample 2, has too large", make({2, 0, 0, 0, 0}, bounded));
  CHECK_FAILS(InvalidArgument, "in sample -2, has a negative", make({-2, 0, 0, 0, 0}, bounded));
  CHECK_FAILS(InvalidArgument, "at 4 on axis 3, is outside the domain",
              make({0, 0, 0, 0, 4}, bounded));
  CHECK_FAILS(InvalidArgument, "(1, 4, 0, 0, 3), is outside", make({1, 4, 0, 0, 3}, bounded));
  CHECK_FAILS(InvalidArgument, "(0, 1, 1, 1, 1), is a repeated", make({0, 1, 1, 1, 1}, bounded));
  CHECK_FAILS(InvalidArgument, "needs a domain with four axes", make({}, {}));
  CHECK_FAILS(InvalidArgument, "got 4 columns, expected 5", make_set(on_x({0}), bounded));
  CHECK_FAILS(InvalidArgument, "extent 0 on axis 3", make({}, {Domain::bounded_4d({2, 2, 2, 0})}));

  bounded.defer_checks = true;
  const auto unchecked = make({0, 0, 0, 0, -1}, bounded);
  const auto derived = output_coords(exec, unchecked, Geometry::strided_4d(2, 2), 8);
  CHECK_FAILS(InvalidArgument, "at -1 on axis 3", derived.rows(exec));
}

TEST_CASE("the ends of the fourth axis neither wrap nor reach the next sample") {
  const Instance exec;
  constexpr std::int32_t limit = 1 << 28;  // at batch size 3 or 4
  const Cells4D ends = {{0, 0, 0, 0, limit - 1}, {1, 0, 0, 0, -limit}, {0, 0, 0, 0, -limit}};
  const auto x = tensor_4d(ends, {1, 2, 4}, three_samples);
  CHECK(cells_4d(x.coords()) == ends);
  CHECK(values_of(sum_pool(exec, x, Geometry::submanifold_4d(3))) == Values{1, 2, 4});
  const std::string range = "[-268435456, 268435456), the range of the fourth axis at batch size 3";
  CHECK_FAILS(InvalidArgument, range, sum_pool(exec, x, Geometry::strided_4d({1, 1, 1, 3}, 1, 1)));
  CHECK_FAILS(InvalidArgument, range, tensor_4d({{0, 0, 0, 0, limit}}, {1}, three_samples));
  CHECK_FAILS(InvalidArgument, range, tensor_4d({}, {}, {Domain::bounded_4d(limit + 1), 3}));
  CHECK_FAILS(InvalidArgument, "(0, 0, 0, 0, 268435455) is outside",
              collate(exec, std::vector{x, x}));
  const auto wide = tensor_4d({}, {}, {Domain::bounded_4d(limit), 3});
  CHECK_FAILS(InvalidArgument, range, sum_pool(exec, wide, Geometry::transposed_4d(2, 2)));
}

TEST_CASE("work by sample spans the fourth axis") {
  const Instance exec;
  const auto x = tensor_4d(cells, values, three_samples);
  CHECK(values_of(global_sum_pool(exec, x)) == Values{40, 0, 9});
  CHECK(values_of(global_max_pool(exec, x)) == Values{30, 0, 6});
  CHECK(values_of(broadcast(exec, global_average_pool(exec, x), x.coords())) ==
        Values{3, 20, 20, 3, 3});
  CHECK(cells_4d(top_k(exec, x, x, 1).coords()) == Cells4D{cells[2], cells[4]});

  const Norm norm = Norm::instance(0);
  const double spread = std::sqrt(14.0 / 3);
  check_close(values_of(normalize(exec, x, norm, norm_statistics(exec, x, norm))),
              {-2 / spread, -1, 1, -1 / spread, 3 / spread}, 1e-14);
}

TEST_CASE("4D samples are collated and taken apart") {
  const Instance exec;
  const auto x = tensor_4d(cells, values, three_samples);
  const auto last = sample(exec, x, 2);
  CHECK(field_4d(last) ==
        Field4D{{{0, 1, 2, 3, -4}, {1}}, {{0, 1, 2, 3, 0}, {2}}, {{0, -7, 0, 0, 900}, {6}}});
  CHECK(field_4d(collate(exec, std::vector{sample(exec, x, 0), sample(exec, x, 1), last})) ==
        field_4d(x));
  CHECK_FAILS(InvalidArgument, "sample 1 has",
              collate(exec, std::vector{x, make_tensor<double>(on_x({0}), {1})}));
}

TEST_CASE("4D sets are merged, joined, pruned and balanced by all five columns") {
  const Instance exec;
  const auto x = tensor_4d(cells, values, three_samples);
  const Cell4D other = {0, 1, 2, 3, 6};
  const auto y = tensor_4d({cells[2], other, cells[2]}, {1, 2, 4}, three_samples, 1, Repeats::sum);
  CHECK(field_4d(y) == Field4D{{cells[2], {5}}, {other, {2}}});
  CHECK(values_of(add(exec, x, y)) == Values{1, 10, 35, 2, 6, 2});
  CHECK(field_4d(multiply(exec, x, y)) == Field4D{{cells[2], {150}}});
  CHECK(field_4d(prune(exec, x, upload<Vector<std::uint8_t>>(Values{0, 0, 0, 1, 0}, 5))) ==
        Field4D{{cells[3], {2}}});
  CHECK(field_4d(reindex(exec, x, balanced_coords(exec, x.coords()))) == field_4d(x));

  const auto longer = tensor_4d({}, {}, {Domain::bounded_4d({2, 2, 2, 9})});
  CHECK(add(exec, tensor_4d({}, {}, {Domain::bounded_4d(2)}), longer).coords().domain() ==
        longer.coords().domain());
  CHECK_FAILS(InvalidArgument, "strides (1, 1, 1, 1) and (1, 1, 1, 2)",
              add(exec, x, sum_pool(exec, x, Geometry::strided_4d(1, {1, 1, 1, 2}))));
  CHECK_FAILS(InvalidArgument, "4 and 3 axes",
              add(exec, x, make_tensor<double>(on_x({0}), {1}, {{}, 3})));
}

TEST_CASE("a random 4D tensor can fill its whole domain") {
  const auto x = random_tensor<double>(Instance(), 24, 1, {Domain::bounded_4d({1, 2, 3, 4}), 2}, 1);
  const Field4D field = field_4d(x);
  CHECK(field.size() == 48);
  CHECK(field.begin()->first == Cell4D{});
  CHECK(field.rbegin()->first == Cell4D{1, 0, 1, 2, 3});
}

TEST_CASE("what knows only three axes refuses a 4D set") {
  const Instance exec;
  const auto x = tensor_4d({{0, 1, 1, 1, 1}}, {1}, {Domain::bounded_4d(2)});
  const std::string refusal = "got a grid with 4 axes, expected 3";
  const Matrix<double> points("points", 1, 3);
  CHECK_FAILS(InvalidArgument, refusal, x.coords().coordinates());
  CHECK_FAILS(InvalidArgument, refusal, x.coords().lookup(exec));
  CHECK_FAILS(InvalidArgument, refusal, to_dense(exec, x));
  CHECK_FAILS(InvalidArgument, refusal,
              read_dense<double>(exec, Dense<double>("dense", 1, 1, 2, 2, 2), x.coords()));
  CHECK_FAILS(InvalidArgument, refusal, crop(exec, x, 0, 1));
  CHECK_FAILS(InvalidArgument, refusal, upsample(exec, x, 2, x.coords()));
  CHECK_FAILS(InvalidArgument, refusal,
              PointCloud<>(exec, points, {{1, 1, 1}, {0, 0, 0}, x.coords().domain()}));
  CHECK_FAILS(InvalidArgument, refusal,
              PointCloud<>(exec, points, {}).to_points(exec, x.coords(), Interpolation::nearest));
#if defined(LACUNA_ENABLE_HDF5)
  const Scratch scratch;
  CHECK_FAILS(InvalidArgument, refusal,
              write_vtk<double>(exec, scratch.path("x.vtkhdf"), {{"x", x}}));
#endif
}

#if defined(LACUNA_ENABLE_HDF5)
TEST_CASE("a checkpoint keeps a 4D tensor with its domain and stride tag") {
  const Instance exec;
  SetOptions options{{Axis::unbounded(), Axis::bounded(3), Axis::periodic(4), Axis::unbounded()},
                     3};
  options.stride = {1, 2, 3};
  options.fourth_stride = 5;
  options.fourth_refinement = 2;
  Checkpoint saved;
  saved.tensors["x"] = tensor_state(exec, tensor_4d(cells, values, options));
  const Scratch scratch;
  write_checkpoint(scratch.path("x.h5"), saved);

  const auto x = restore_tensor<double>(exec, read_checkpoint(scratch.path("x.h5")), "x");
  CHECK(cells_4d(x.coords()) == cells);
  CHECK(values_of(x) == values);
  CHECK(x.coords().domain() == options.domain);
  CHECK(x.coords().stride_4d() == Index4(1, 2, 3, 5));
  CHECK(x.coords().refinement_4d() == Index4(1, 1, 1, 2));
}
#endif

}  // namespace
}  // namespace lacuna::test

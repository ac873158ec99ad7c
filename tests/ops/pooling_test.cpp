#include "support/conv_case.hpp"
#include "support/fields.hpp"

#include <cmath>

namespace lacuna::test {
namespace {

/// The rows that an output cell reads, straight from the definition.
std::vector<Values> window_of(const Field& x, const Cell& output, const Geometry& geometry,
                              const Domain& domain) {
  const Index3 k = geometry.kernel();
  std::vector<Values> rows;
  for (int tap = 0; tap < geometry.taps(); ++tap) {
    const int steps[3] = {tap / (k[1] * k[2]), tap / k[2] % k[1], tap % k[2]};
    Cell cell = output;
    for (int a = 0; a < 3; ++a) {
      cell[a + 1] = output[a + 1] * geometry.stride()[a] - geometry.padding()[a] +
                    steps[a] * geometry.dilation()[a];
      const int period = domain[a].extent;
      if (domain[a].boundary == Boundary::periodic)
        cell[a + 1] = (cell[a + 1] % period + period) % period;
    }
    if (x.count(cell) != 0) rows.push_back(x.at(cell));
  }
  return rows;
}

struct Pooled {
  Field sum;
  Field mean;
  Field max;

  void add(const Cell& cell, const std::vector<Values>& rows, int channels) {
    sum[cell] = mean[cell] = Values(channels);
    max[cell] = rows.empty() ? Values(channels) : rows.front();
    for (const Values& row : rows) {
      for (int c = 0; c < channels; ++c) {
        sum[cell][c] += row[c];
        mean[cell][c] += row[c] / static_cast<double>(rows.size());
        max[cell][c] = std::max(max[cell][c], row[c]);
      }
    }
  }
};

Cell parent_of(Cell cell, int factor) {
  for (int a = 1; a < 4; ++a) cell[a] = static_cast<int>(std::floor(1.0 * cell[a] / factor));
  return cell;
}

}  // namespace

FOR_EACH_TYPE("pooling matches its definition on any window") {
  const Instance exec;
  const Domain mixed(Axis::periodic(2), Axis::bounded(7), Axis::unbounded());
  for (const Geometry& geometry :
       {Geometry::submanifold(3), Geometry::submanifold({2, 1, 4}, 2), Geometry::strided(2, 2),
        Geometry::strided({5, 3, 2}, {2, 1, 3}, 1),
        Geometry::strided(2, 2, 0, 1, Support::floor)}) {
    for (const auto& [domain, channels] : {std::pair{Domain(), 16}, {mixed, 11}}) {
      const auto x = padded_tensor<TestType>(geometry.taps(), 120, channels, {domain, 2});
      const Field input = field_of(x);
      const auto sums = sum_pool(exec, x, geometry);
      Pooled expected;
      for (const Cell& cell : cells_of(sums.coords())) {
        expected.add(cell, window_of(input, cell, geometry, domain), channels);
      }
      check_field(sums, expected.sum, geometry.taps());
      check_field(average_pool(exec, x, geometry), expected.mean);
      check_field(average_pool(exec, x, geometry, Divisor::window),
                  mapped(expected.sum, [&](double sum) { return sum / geometry.taps(); }));
      CHECK(field_of(max_pool(exec, x, geometry)) == expected.max);
      CHECK(field_of(max_pool(exec, x, geometry, 0.5)) ==
            mapped(expected.max, [](double top) { return std::max(top, 0.5); }));
    }
  }
}

TEST_CASE("pooling and its adjoint are right on a set large enough to be sorted") {
  const Instance exec;
  const auto x = padded_tensor<double>(1, 40'000, 2, {Domain::bounded(50)});
  const Geometry geometry = Geometry::submanifold(3);
  const Field input = field_of(x);
  Pooled expected;
  for (const auto& [cell, row] : input) expected.add(cell, window_of(input, cell, geometry, {}), 2);
  check_field(average_pool(exec, x, geometry), expected.mean);

  const auto upstream = padded_like<double>(2, x.coords(), 2);
  const auto map = window_map(exec, x.coords(), geometry, x.coords(), Divisor::active);
  CHECK(std::abs(item(exec, dot(exec, remap(exec, x, map), upstream)) -
                 item(exec, dot(exec, x, remap(exec, upstream, map.transposed())))) < 1e-10);
  Winners<> winners;
  const auto top = remap_max(exec, x, map, std::nullopt, &winners);
  CHECK(field_of(top) == expected.max);
  CHECK(std::abs(item(exec, dot(exec, top, upstream)) -
                 item(exec, dot(exec, x, remap_max_gradient(exec, upstream, map, winners)))) <
        1e-10);
}

FOR_EACH_TYPE("global pooling takes each sample's rows wherever they lie") {
  const Instance exec;
  for (const auto& [rows, batch_size] : {std::pair{5, 9}, {700, 1}, {9000, 3}, {900, 70}}) {
    const auto x = padded_tensor<TestType>(rows, rows, 10, {Domain::bounded(20), batch_size});
    std::vector<std::vector<Values>> samples(batch_size);
    for (const auto& [cell, row] : field_of(x)) samples[cell[0]].push_back(row);
    Pooled expected;
    for (int b = 0; b < batch_size; ++b) expected.add({b, 0, 0, 0}, samples[b], 10);
    check_field(global_sum_pool(exec, x), expected.sum, 16 * std::sqrt(rows));
    check_field(global_average_pool(exec, x), expected.mean);
    const auto top = global_max_pool(exec, x);
    CHECK(field_of(top) == expected.max);

    Field spread_out = field_of(x);
    for (auto& [cell, row] : spread_out) row = expected.max.at({cell[0], 0, 0, 0});
    check_field(broadcast(exec, top, x.coords()), spread_out, 0);
  }
}

FOR_EACH_TYPE("downsampling and nearest upsampling pair cells with their parents") {
  const Instance exec;
  const auto x = padded_tensor<TestType>(3, 150, 3);
  std::map<Cell, std::vector<Values>> children;
  for (const auto& [cell, row] : field_of(x)) children[parent_of(cell, 3)].push_back(row);
  Pooled expected;
  for (const auto& [cell, rows] : children) expected.add(cell, rows, 3);
  const auto coarse = downsample(exec, x, 3);
  check_field(coarse, expected.mean);

  const Field parents = field_of(coarse);
  const auto all = upsample(exec, coarse, 3);
  CHECK(all.rows(exec) == 27 * coarse.rows(exec));
  for (const auto& fine : {all, upsample(exec, coarse, 3, x.coords()),
                           unpool(exec, coarse, Geometry::strided(3, 3), x.coords())}) {
    Field copies = field_of(fine);
    for (auto& [cell, row] : copies) row = parents.at(parent_of(cell, 3));
    check_field(fine, copies, 0);
  }
}

FOR_EACH_TYPE("trilinear upsampling weighs the voxels around each centre") {
  const Instance exec;
  const Index3 factor(2, 3, 1);
  const auto x = padded_tensor<TestType>(
      4, 90, 3, {{Axis::periodic(3), Axis::unbounded(), Axis::bounded(4)}, 2});
  const Field coarse = field_of(x);
  for (const auto interpolation : {Interpolation::trilinear, Interpolation::trilinear_zeros}) {
    const auto y = upsample(exec, x, factor, interpolation);
    Field expected;
    for (const Cell& fine : cells_of(y.coords())) {
      Values sums(3);
      double total_weight = 0;
      for (const auto& [cell, row] : coarse) {
        double weight = cell[0] == fine[0] ? 1 : 0;
        for (int a = 0; a < 3; ++a) {
          const double distance = (fine[a + 1] + 0.5) / factor[a] - (cell[a + 1] + 0.5);
          weight *= std::max(0.0, 1 - std::abs(a == 0 ? std::remainder(distance, 3) : distance));
        }
        total_weight += weight;
        for (int c = 0; c < 3; ++c) sums[c] += weight * row[c];
      }
      for (double& sum : sums) sum /= interpolation == Interpolation::trilinear ? total_weight : 1;
      expected[fine] = sums;
    }
    check_field(y, expected, 8);
  }
}

TEST_CASE("max pooling can be negative and sends its gradient to the winner") {
  const Instance exec;
  const auto x = Variable<float>::leaf(exec, make_tensor(on_x({0, 1}), {-3, -1}));
  const auto y = max_pool(exec, x, Geometry::strided(2, 2));
  CHECK(item(exec, y) == -1);
  CHECK(values_of(gradient(exec, y, x).tensor()) == Values{0, 1});
  CHECK(values_of(gradient(exec, max_pool(exec, x, Geometry::strided(2, 2), 0.0), x).tensor()) ==
        Values{0, 0});
  CHECK(std::isnan(item(exec, global_max_pool(exec, make_tensor(on_x({0, 1, 2}), {1, NAN, 2})))));
}

TEST_CASE("average pooling shares its gradient out") {
  const Instance exec;
  const auto x = Variable<float>::leaf(exec, make_tensor(on_x({0, 1}), {3, 1}));
  CHECK(values_of(gradient(exec, average_pool(exec, x, Geometry::strided(2, 2)), x).tensor()) ==
        Values{0.5, 0.5});
}

TEST_CASE("a global average has every channel and every sample") {
  const Instance exec;
  CHECK(values_of(global_average_pool(exec, make_tensor(on_x({0, 1}), {1, 10, 3, 30}, {}, 2))) ==
        Values{2, 20});
  const auto x =
      make_tensor({{2, 0, 0, 0}, {0, 0, 0, 0}, {2, 1, 0, 0}}, {4, 1, 6}, {Domain::bounded(2), 4});
  CHECK(values_of(global_average_pool(exec, x)) == Values{1, 0, 5, 0});
  CHECK(to_dense(exec, x).extent(0) == 4);
}

TEST_CASE("a map takes only tensors on its input and only checked batch indices") {
  const Instance exec;
  const auto x = make_tensor(on_x({0, 1}), {3, 1});
  CHECK_FAILS(InvalidArgument, "another coordinate set",
              remap(exec, x, sample_map(exec, make_set(on_x({0, 1})), Divisor::none)));
  const auto bad = make_tensor({{7, 0, 0, 0}}, {1}, {{}, 2, 1, true});
  CHECK_FAILS(InvalidArgument, "batch index", global_sum_pool(exec, bad));
  CHECK_FAILS(InvalidArgument, "batch index", norm_statistics(exec, bad, Norm::instance()));
  CHECK_FAILS(InvalidArgument, "batch index", total(exec, bad));
}

}  // namespace lacuna::test

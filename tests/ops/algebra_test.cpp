#include "support/fields.hpp"

#include <cmath>

namespace lacuna::test {
namespace {

using Pairing = std::function<Values(Values, const Values&)>;

Field joined(const Field& a, const Field& b, Join join, const Pairing& pairing) {
  Field all = a;
  all.insert(b.begin(), b.end());
  const auto row_of = [](const Field& field, const Cell& cell) {
    return field.count(cell) != 0 ? field.at(cell) : Values(field.begin()->second.size());
  };
  Field result;
  for (const auto& [cell, row] : all) {
    if (a.count(cell) == 0 && (join == Join::inner || join == Join::left)) continue;
    if (b.count(cell) == 0 && (join == Join::inner || join == Join::right)) continue;
    result[cell] = pairing(row_of(a, cell), row_of(b, cell));
  }
  return result;
}

Pairing each(const std::function<double(double, double)>& function) {
  return [function](Values a, const Values& b) {
    std::transform(a.begin(), a.end(), b.begin(), a.begin(), function);
    return a;
  };
}

Field kept(const Field& field, const std::function<bool(const Cell&)>& keeps) {
  Field result;
  for (const auto& entry : field) {
    if (keeps(entry.first)) result.insert(entry);
  }
  return result;
}

}  // namespace

FOR_EACH_TYPE("arithmetic and concatenation work over every join") {
  const Instance exec;
  const auto a = padded_tensor<TestType>(1, 300, 9, {{}, 2});
  const auto b = padded_tensor<TestType>(3, 400, 9, {{}, 2});
  const auto narrow = padded_like<TestType>(5, b.coords(), 2);
  for (const Join join : {Join::inner, Join::left, Join::right, Join::outer}) {
    CAPTURE(static_cast<int>(join));
    const auto expected = [&](const std::function<double(double, double)>& function) {
      return joined(field_of(a), field_of(b), join, each(function));
    };
    check_field(add(exec, a, b, join), expected(std::plus<>()));
    check_field(subtract(exec, a, b, join), expected(std::minus<>()));
    check_field(multiply(exec, a, b, join), expected(std::multiplies<>()));
    check_field(minimum(exec, a, b, join),
                expected([](double x, double y) { return std::min(x, y); }));
    check_field(maximum(exec, a, b, join),
                expected([](double x, double y) { return std::max(x, y); }));
    CHECK(field_of(concatenate(exec, a, narrow, join)) ==
          joined(field_of(a), field_of(narrow), join, [](Values x, const Values& y) {
            x.insert(x.end(), y.begin(), y.end());
            return x;
          }));
  }
}

TEST_CASE("joins have fixed defaults and row orders") {
  const Instance exec;
  const auto a = make_tensor(on_x({3, 1, 2}), {1, 2, NAN}, {Domain::bounded(4)});
  const auto b = make_tensor(on_x({5, 2, 3}), {10, 20, 30}, {Domain::bounded(6)});
  const auto sum = add(exec, a, b);
  CHECK(cells_of(sum.coords()) == on_x({3, 1, 2, 5}));
  CHECK(sum.coords().domain() == Domain::bounded(6));
  CHECK(values_of(subtract(exec, a, b)).back() == -10);
  for (const auto& y : {multiply(exec, a, b), minimum(exec, a, b), maximum(exec, b, a)}) {
    CHECK(y.rows(exec) == 2);
    CHECK(std::isnan(field_of(y).at({0, 2, 0, 0}).front()));
  }
  CHECK(cells_of(concatenate(exec, a, b).coords()) == on_x({3, 2}));
  CHECK(same_coords(add(exec, sum, b), sum));
  CHECK(same_coords(multiply(exec, a, sum), a));
  CHECK(multiply(exec, a, make_tensor({}, {}, {Domain::bounded(4)})).rows(exec) == 0);
}

TEST_CASE("sets that cannot be compared are not joined") {
  const Instance exec;
  const auto a = make_tensor(on_x({0}), {1});
  CHECK_FAILS(InvalidArgument, "strides (1, 1, 1) and (2, 2, 2)",
              add(exec, a, make_tensor(on_x({0}), {1}, {{}, 1, 2})));
  CHECK_FAILS(InvalidArgument, "batch sizes 1 and 2",
              add(exec, a, make_tensor(on_x({0}), {1}, {{}, 2})));
  CHECK_FAILS(InvalidArgument, "periodic [0, 4)",
              add(exec, a, make_tensor(on_x({0}), {1}, {Domain::periodic(4)})));
  const auto rows = [&](int count) {
    return make_row_tensor(exec, Matrix<float>("rows", count, 1));
  };
  CHECK_FAILS(InvalidArgument, "got 2 and 3 rows", add(exec, rows(2), rows(3)));
  CHECK(add(exec, rows(2), rows(2)).rows(exec) == 2);
}

FOR_EACH_TYPE("pruning and cropping keep the chosen rows in order") {
  const Instance exec;
  const auto x = padded_tensor<TestType>(7, 200, 3, {{}, 2});
  const Cells cells = cells_of(x.coords());
  const auto is_odd = [](const Cell& cell) { return (cell[1] + cell[3]) % 2 != 0; };
  std::vector<int> mask(x.capacity(), 1);
  Cells order;
  for (std::size_t row = 0; row < cells.size(); ++row) {
    mask[row] = is_odd(cells[row]) ? 7 : 0;
    if (is_odd(cells[row])) order.push_back(cells[row]);
  }
  const auto pruned = prune(exec, x, upload<Vector<std::uint8_t>>(mask, mask.size()));
  CHECK(field_of(pruned) == kept(field_of(x), is_odd));
  CHECK(cells_of(pruned.coords()) == order);
  CHECK(field_of(crop(exec, x, {-2, -9, 0}, {1, 9, 3})) == kept(field_of(x), [](const Cell& cell) {
          return cell[1] >= -2 && cell[1] < 1 && cell[3] >= 0 && cell[3] < 3;
        }));
  CHECK(field_of(reindex(exec, pruned, x.coords())) ==
        joined(field_of(pruned), field_of(x), Join::right,
               [](Values a, const Values&) { return a; }));
  CHECK_FAILS(InvalidArgument, "mask of 3 rows", prune(exec, x, Vector<std::uint8_t>("mask", 3)));
  CHECK_FAILS(InvalidArgument, "no end below its start", crop(exec, x, 1, 0));
}

FOR_EACH_TYPE("top-k keeps the best rows of each sample and breaks ties by row") {
  const Instance exec;
  const auto x = padded_tensor<TestType>(8, 1500, 2, {Domain::bounded(12), 3});
  const auto scores = padded_like<TestType>(9, x.coords(), 1);
  const Cells cells = cells_of(x.coords());
  const Values values = values_of(scores);
  for (const int k : {0, 1, 137, 495, 2000}) {
    std::map<Cell, bool> is_best;
    for (std::size_t row = 0; row < cells.size(); ++row) {
      int better = 0;
      for (std::size_t other = 0; other < cells.size(); ++other) {
        const bool wins =
            values[other] > values[row] || (values[other] == values[row] && other < row);
        better += cells[other][0] == cells[row][0] && wins ? 1 : 0;
      }
      is_best[cells[row]] = better < k;
    }
    const bool is_right = field_of(top_k(exec, x, scores, k)) ==
                          kept(field_of(x), [&](const Cell& cell) { return is_best.at(cell); });
    CHECK(is_right);
  }
}

TEST_CASE("top-k orders signs and infinities and NaN") {
  const auto x = make_tensor(on_x({0, 1, 2, 3, 4, 5}), {-HUGE_VAL, -0.0, NAN, 0, HUGE_VAL, -1});
  const auto best = [&](int k) { return cells_of(top_k(Instance(), x, x, k).coords()); };
  CHECK(best(1) == on_x({2}));
  CHECK(best(3) == on_x({1, 2, 4}));
  CHECK(best(5) == on_x({1, 2, 3, 4, 5}));
}

TEST_CASE("multiplying tensors on different sets in a loop holds no memory") {
  const Instance exec;
  const auto a = random_tensor<float>(exec, 10'000, 2, {Domain::bounded(30)}, 1);
  const auto b = random_tensor<float>(exec, 10'000, 2, {Domain::bounded(30)}, 2);
  const Values expected = values_of(multiply(exec, a, b));
  const MemoryUsage before = memory_usage();
  for (int i = 0; i < 10'000; ++i) multiply(exec, a, b);
  CHECK(memory_usage().live_bytes == before.live_bytes);
  CHECK(memory_usage().cached_bytes <= before.cached_bytes);

  set_memory_limit(before.live_bytes + 50'000);
  CHECK_FAILS(OutOfMemory, "out of memory", multiply(exec, a, b));
  set_memory_limit(0);
  CHECK(values_of(multiply(exec, a, b)) == expected);
  CHECK(memory_usage().live_bytes == before.live_bytes);
}

TEST_CASE("reading a dense grid at a set undoes writing it") {
  const Instance exec;
  const auto x = padded_tensor<float>(1, 30, 3, {Domain::bounded({3, 4, 5}), 2});
  for (const Channels channels : {Channels::first, Channels::last}) {
    CHECK(field_of(read_dense<float>(exec, to_dense(exec, x, channels), x.coords(), channels)) ==
          field_of(x));
  }
  CHECK_FAILS(InvalidArgument, "got 2 grids of (3, 3, 4)",
              read_dense<float>(exec, to_dense(exec, x), x.coords(), Channels::last));
}

}  // namespace lacuna::test

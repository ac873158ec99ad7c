#include "support/catch.hpp"
#include "support/tensors.hpp"

#include <limits>
#include <numeric>

namespace lacuna::test {
namespace {

using Ints = std::vector<std::int32_t>;

Ints query(const CoordinateTable<>& table, const Cells& keys) {
  return download<std::int32_t>(table.query(Instance(), upload_cells(keys)));
}

/// Inserts every other key, then asks for all.
void check_finds_exactly(const Cells& keys) {
  Cells inserted;
  Ints expected(keys.size(), not_found);
  for (std::size_t i = 0; i < keys.size(); i += 2) {
    expected[i] = static_cast<std::int32_t>(inserted.size());
    inserted.push_back(keys[i]);
  }
  CoordinateTable<> table;
  table.insert(Instance(), upload_cells(inserted));
  CHECK(table.size() == static_cast<std::int64_t>(inserted.size()));
  const bool finds_exactly = query(table, keys) == expected;
  CHECK(finds_exactly);
}

Ints find_in_kernel(const CoordinateLookup& lookup, int count) {
  const Vector<std::int32_t> found("found", count);
  Kokkos::parallel_for(
      "user", count, KOKKOS_LAMBDA(int x) { found(x) = lookup.find(0, x, 0, 0); });
  return download<std::int32_t>(found);
}

}  // namespace

TEST_CASE("lines and planes at any power of two are found exactly") {
  for (int column = 0; column < 4; ++column) {
    for (int shift = 0; shift < 20; ++shift) {
      Cells line;
      Cells plane;
      for (int i = 0; i < 4096; ++i) {
        line.emplace_back()[column] = (i - 2048) * (1 << shift);
        plane.emplace_back()[column] = i % 64 << shift;
        plane.back()[(column + 1) % 4] = i / 64 << shift;
      }
      CAPTURE(column, shift);
      check_finds_exactly(line);
      check_finds_exactly(plane);
    }
  }
}

TEST_CASE("keys at the limits of int32 are found exactly") {
  constexpr std::int32_t low = std::numeric_limits<std::int32_t>::min();
  constexpr std::int32_t high = std::numeric_limits<std::int32_t>::max();
  const Ints edges = {low, low + 1, -1, 0, 1, high - 1, high};
  Cells keys;
  for (int i = 0; i < 7 * 7 * 7 * 7; ++i) {
    keys.push_back({edges[i % 7], edges[i / 7 % 7], edges[i / 49 % 7], edges[i / 343]});
  }
  check_finds_exactly(keys);
}

TEST_CASE("tables of every small size find all their keys") {
  for (int count = 0; count < 140; ++count) {
    Ints xs(count);
    std::iota(xs.begin(), xs.end(), -5);
    check_finds_exactly(on_x(xs));
  }
}

TEST_CASE("a table grows and the first of equal keys wins") {
  CoordinateTable<> table;
  CHECK(query(table, on_x({1})) == Ints{not_found});
  table.insert(Instance(), upload_cells(on_x({4, 2, 4})));
  const CoordinateTable<> snapshot = table;
  table.insert(Instance(), upload_cells(on_x({2, 0})),
               upload<Vector<std::int32_t>>(Ints{70, 80}, 2));
  table.insert(Instance(), upload_cells(on_x(Ints(5000, 1))));
  CHECK(table.size() == 4);
  CHECK(find_in_kernel(table.lookup(), 5) == Ints{80, 5, 1, not_found, 0});
  CHECK(query(snapshot, on_x({0, 2})) == Ints{not_found, 1});
}

TEST_CASE("bad values leave a table as it was") {
  CoordinateTable<> table;
  table.insert(Instance(), upload_cells(on_x({7})));
  const auto keys = upload_cells(on_x({1, 2}));
  CHECK_FAILS(InvalidArgument, "negative",
              table.insert(Instance(), keys, upload<Vector<std::int32_t>>(Ints{1, -1}, 2)));
  CHECK_FAILS(InvalidArgument, "got 1 values",
              table.insert(Instance(), keys, upload<Vector<std::int32_t>>(Ints{1}, 1)));
  CHECK(query(table, on_x({7, 1})) == Ints{0, not_found});
}

TEST_CASE("a user's kernel finds rows of a set and of a derived one") {
  const auto set = make_set(on_x({5, 0, 3}));
  CHECK(find_in_kernel(set.lookup(Instance()), 4) == Ints{1, not_found, not_found, 2});
  const auto coarse = output_coords(Instance(), set, Geometry::strided(2, 2));
  CHECK(find_in_kernel(coarse.lookup(Instance()), 4) == Ints{1, 2, 0, not_found});
}

}  // namespace lacuna::test

#include "coords/neighbor_table.hpp"
#include "coords/row_order.hpp"
#include "support/catch.hpp"
#include "support/conv_case.hpp"
#include "support/files.hpp"
#include "support/lidar.hpp"

#include <bitset>
#include <numeric>

namespace lacuna::test {
namespace {

/// Sites, submanifold pairs, and pairs to the next level, down the CenterPoint backbone.
std::vector<std::int64_t> count_levels(const std::string& stem, const std::string& order,
                                       Index3 grid) {
  const Instance exec;
  const auto zyx = [&](int z, int y, int x) {
    return order == "zyx" ? Index3(z, y, x) : Index3(x, y, z);
  };
  CoordinateSet<> set = read_lidar(stem, order, grid).coords();
  std::vector<std::int64_t> counts;
  for (const Geometry& down :
       {Geometry::strided(3, 2, 1), Geometry::strided(3, 2, 1),
        Geometry::strided(3, 2, zyx(0, 1, 1)), Geometry::strided(zyx(3, 1, 1), zyx(2, 1, 1))}) {
    const KernelMap map(exec, set, down);
    counts.insert(counts.end(),
                  {set.rows(exec), KernelMap(exec, set, Geometry::submanifold(3)).pairs(exec),
                   map.pairs(exec)});
    set = map.output();
  }
  counts.push_back(set.rows(exec));
  CHECK(set.domain() == Domain::bounded(zyx(2, 180, 180)));
  CHECK(set.stride() == zyx(16, 8, 8));
  return counts;
}

std::size_t taps_in_masks(const detail::NeighborTable<DefaultDevice>& map) {
  std::size_t taps = 0;
  for (const auto mask : download<std::uint32_t>(map.masks)) taps += std::bitset<32>(mask).count();
  return taps;
}

/// Masks that are not exactly the taps in their slots.
std::int64_t count_wrong_masks(const detail::NeighborTable<DefaultDevice>& map,
                               const detail::Neighbors& shape) {
  const auto table = download<std::int32_t>(map.table);
  const auto masks = download<std::uint32_t>(map.masks);
  std::vector<std::uint32_t> expected(masks.size());
  for (int tap = 0; tap < shape.taps; ++tap) {
    for (int slot = 0; slot < shape.rows.bound; ++slot) {
      if (table[tap * map.pitch + slot] != not_found)
        expected[(tap / 32 * map.pitch + slot) / 32] |= 1U << tap % 32;
    }
  }
  return std::inner_product(masks.begin(), masks.end(), expected.begin(), std::int64_t{0},
                            std::plus<>(), std::not_equal_to<>());
}

/// Wrong masks count too. `plain` must not be sorted.
std::int64_t count_differences(const detail::NeighborTable<DefaultDevice>& map,
                               const detail::NeighborTable<DefaultDevice>& plain,
                               const detail::Neighbors& shape) {
  const auto order = download<std::int32_t>(map.order);
  const auto by_slot = download<std::int32_t>(map.table);
  const auto by_row = download<std::int32_t>(plain.table);
  std::int64_t differences = count_wrong_masks(map, shape) + count_wrong_masks(plain, shape);
  for (int tap = 0; tap < shape.taps; ++tap) {
    for (int slot = 0; slot < shape.rows.bound; ++slot) {
      const int row = order.empty() ? slot : order[slot];
      differences += by_slot[tap * map.pitch + slot] != by_row.at(tap * plain.pitch + row) ? 1 : 0;
    }
  }
  return differences;
}

}  // namespace

TEST_CASE("real scans give the known site and pair counts") {
  const auto folder = public_data("scans/voxels/");
  if (!folder) return;
  CHECK(count_levels(*folder + "centerpoint", "zyx", {41, 1440, 1440}) ==
        std::vector<std::int64_t>{79745, 591581, 265739, 69276, 969672, 233074, 29723, 483025,
                                  98648, 10335, 172003, 13673, 7658});
  CHECK(count_levels(*folder + "bevfusion", "xyz", {1440, 1440, 41}) ==
        std::vector<std::int64_t>{17748, 57902, 59418, 27774, 282030, 92071, 18711, 233497, 64648,
                                  10476, 148988, 14593, 8815});
}

TEST_CASE("a map lists the input row of each tap") {
  const KernelMap map(Instance(), make_set(on_x({1, 5, 0})), Geometry::submanifold({3, 1, 1}));
  CHECK(map.pairs(Instance()) == 5);
  CHECK(download(map.neighbors(Instance())) == Values{2, 0, -1, -1, 1, -1, -1, 2, 0});
}

TEST_CASE("derived sets and maps are made once per geometry") {
  const Instance exec;
  const auto set = make_set(on_x({0, 1, 5}));
  const auto derive = [&](int padding) {
    return output_coords(exec, set, Geometry::strided(3, 2, padding));
  };
  CHECK(same_coords(derive(1), derive(1)));
  CHECK_FALSE(same_coords(derive(1), derive(0)));
  const auto table = [&](int kernel) {
    return detail::cached_table(exec, set, Geometry::submanifold(kernel), set);
  };
  CHECK(table(3) == table(3));
  CHECK(table(3) != table(5));
}

TEST_CASE("new rows follow the order of the input") {
  const auto set = make_set(on_x({9, -3, 8, 3}));
  CHECK(cells_of(
            output_coords(Instance(), set, Geometry::strided({3, 1, 1}, {2, 1, 1}, {1, 0, 0}))) ==
        on_x({4, 5, -2, -1, 1, 2}));
  CHECK(cells_of(output_coords(Instance(), set, Geometry::strided(3, 2, 1, 1, Support::floor))) ==
        on_x({4, -2, 1}));
}

TEST_CASE("new rows keep that order where a GPU thread packs several") {
  // Each row makes eight proposals. Those with an odd x keep two, and the others none or one.
  std::vector<std::int32_t> xs(270001);
  std::vector<std::int32_t> expected;
  for (std::size_t row = 0; row < xs.size(); ++row) {
    xs[row] = static_cast<std::int32_t>(row / 3 * 8 + std::array{1, 2, 6}[row % 3]);
    if (row % 3 == 0) expected.insert(expected.end(), {xs[row] / 2, xs[row] / 2 + 1});
    if (row % 3 == 2) expected.push_back(xs[row] / 2);
  }
  const auto derived = output_coords(Instance(), make_set(on_x(xs)), Geometry::strided(3, 2, 1));
  CHECK((cells_of(derived) == on_x(expected)));
}

TEST_CASE("the host and the device derive the same rows") {
  const auto set = random_tensor<float>(Instance(), 3000, 1, {Domain::bounded(30), 2}, 1).coords();
  const auto host_set = to_host(Instance(), set);
  for (const Geometry& geometry : {Geometry::strided(3, 2, 1), Geometry::transposed(4, 2, 1)}) {
    const auto on_host = output_coords(Exec<HostDevice>(), host_set, geometry);
    CHECK(download(on_host.coordinates()) ==
          download(output_coords(Instance(), set, geometry).coordinates()));
  }
}

TEST_CASE("coordinates never wrap at the limits of int32") {
  const auto set = make_set(on_x({INT32_MIN, INT32_MAX}));
  CHECK(KernelMap(Instance(), set, Geometry::submanifold(3)).pairs(Instance()) == 2);
  CHECK(cells_of(output_coords(Instance(), set, Geometry::strided(2, 2))) ==
        on_x({INT32_MIN / 2, INT32_MAX / 2}));
  CHECK_FAILS(InvalidArgument,
              "row 0, (0, -2147483648, 0, 0), reaches an output coordinate that overflows",
              output_coords(Instance(), set, Geometry::strided(3, 1, 1)));
  CHECK_FAILS(InvalidArgument, "overflows int32",
              output_coords(Instance(), make_set(on_x({1 << 30})), Geometry::transposed(2, 2)));
  CHECK_FAILS(InvalidArgument, "stride tag",
              output_coords(Instance(), make_set({}, {{}, 1, 1 << 30}), Geometry::strided(2, 2)));
}

TEST_CASE("inverting a geometry twice gives it back") {
  for (const Geometry& geometry :
       {Geometry::strided(3, 2, 1, 1, Support::floor), Geometry::transposed(3, 2, 1, 1)}) {
    CHECK(geometry.inverse() != geometry);
    CHECK(geometry.inverse().inverse() == geometry);
  }
  CHECK(Geometry::transposed(3, 2, 1, 1).inverse() == Geometry::strided(3, 2, 1));
}

TEST_CASE("bad geometries name the axis") {
  CHECK_FAILS(InvalidArgument, "stride 0 on axis 1", Geometry::strided(3, {1, 0, 1}));
  CHECK_FAILS(InvalidArgument, "kernel size 0 on axis 2", Geometry::submanifold({1, 1, 0}));
  CHECK_FAILS(InvalidArgument, "dilation -1", Geometry::submanifold(3, -1));
  CHECK_FAILS(InvalidArgument, "overflows int32", Geometry::submanifold(3, INT32_MAX));
  CHECK_FAILS(InvalidArgument, "padding -1", Geometry::strided(3, 1, -1));
  CHECK_FAILS(InvalidArgument, "output padding -1", Geometry::transposed(3, 1, 0, -1));
  CHECK_FAILS(InvalidArgument, "at most 32768 taps", Geometry::submanifold(INT32_MAX));
  CHECK_FAILS(InvalidArgument, "use Geometry::submanifold",
              Geometry::strided(3, 1, 1, 1, Support::submanifold));
  CHECK_FAILS(InvalidArgument, "divides its periodic extent 5",
              Geometry::strided(2, 2).output_domain(Domain::periodic(5)));
  CHECK_FAILS(InvalidArgument, "which overflows",
              Geometry::transposed(2, 2).output_domain(Domain::bounded(INT32_MAX)));
}

TEST_CASE("a target must match the input's batch size and periods") {
  const auto set = make_set({}, {Domain::periodic(8)});
  const auto onto = [&](const SetOptions& options) {
    return KernelMap(Instance(), set, Geometry::strided(2, 2), make_set({}, options));
  };
  CHECK(onto({Domain::periodic(4), 1, 2}).pairs(Instance()) == 0);
  CHECK_FAILS(InvalidArgument, "batch size 2", onto({Domain::periodic(4), 2}));
  CHECK_FAILS(InvalidArgument, "axis 0 is periodic [0, 8) in the input and [0, 4)",
              onto({Domain::bounded(4)}));
  CHECK_FAILS(InvalidArgument, "axis 2", onto({Domain::periodic({4, 4, 8})}));
}

TEST_CASE("every way to build a table gives what plain lookups find") {
  const Instance exec;
  const auto [rows, extent, kernel] =
      GENERATE(std::array{3000, 30, 4}, std::array{3000, 20, 2}, std::array{3000, 20, 3},
               std::array{3000, 30, 5}, std::array{70'000, 90, 3}, std::array{530'000, 120, 3});
  const auto set =
      random_tensor<float>(exec, rows / 2, 1, {Domain::bounded(extent), 2}, 1).coords();
  const auto hashed = detail::hashed_neighbors(exec, set, Geometry::submanifold(kernel), set);
  const auto build = [&, size = kernel](bool mirrors, bool bricks, bool sorts) {
    return detail::build_table<DefaultDevice>(
        exec, hashed, hashed.rows, {size % 2 == 1 && mirrors, size > 2 && bricks, sorts});
  };
  const auto plain = build(false, false, false);
  for (const bool bricks : {false, true}) {
    const auto sorted = build(true, bricks, true);
    CHECK(count_differences(*sorted, *plain, hashed) == 0);
    CHECK(taps_in_masks(*sorted) < taps_in_masks(*plain));
    auto order = download<std::int32_t>(sorted->order);
    std::sort(order.begin(), order.end());
    CHECK(std::adjacent_find(order.begin(), order.end()) == order.end());
  }
}

TEST_CASE("a run of slots reads one part of the input even if the rows are shuffled") {
  const Instance exec;
  constexpr int side = 800;
  constexpr int run = 1 << detail::sorted_run_shift;
  Cells cells;
  for (int i = 0; i < side * side; ++i) cells.push_back({0, i / side - 300, 7, i % side});
  if (GENERATE(false, true)) std::shuffle(cells.begin(), cells.end(), std::mt19937(1));
  const auto set = make_set(cells, {});
  const auto hashed = detail::hashed_neighbors(exec, set, Geometry::submanifold(3), set);
  const auto build = [&](bool sorts) {
    return detail::build_table<DefaultDevice>(exec, hashed, hashed.rows, {true, true, sorts});
  };
  const auto sorted = build(true);
  CHECK(count_differences(*sorted, *build(false), hashed) == 0);
  const auto table = download<std::int32_t>(sorted->table);
  std::vector<bool> is_read(cells.size() + 1);
  for (int tap = 0; tap < hashed.taps; ++tap) {
    for (int slot = 0; slot < run / 2; ++slot)
      is_read[table[tap * sorted->pitch + slot] + 1] = true;
  }
  // Runs of cubes vary in length, but these slots lie in one. Random rows would read twice as many.
  CHECK(std::count(is_read.begin(), is_read.end(), true) < run);
}

TEST_CASE("rows with one parent each are sorted by its tap") {
  const Instance exec;
  const Geometry up = Geometry::transposed({2, 2, 1}, 2);
  const auto coarse =
      random_tensor<float>(exec, 40'000, 1, {Domain::bounded(40), 1, 2}, 1).coords();
  const auto fine = random_tensor<float>(exec, 270'001, 1, {Domain::bounded(80)}, 2).coords();
  const auto hashed = detail::hashed_neighbors(exec, coarse, up, fine);
  const auto build = [&](bool sorts) {
    return detail::build_table<DefaultDevice>(exec, hashed, {coarse.capacity()},
                                              {false, false, sorts});
  };
  const auto sorted = build(true);
  const auto plain = build(false);
  CHECK(count_differences(*sorted, *plain, hashed) == 0);
  CHECK(2 * taps_in_masks(*sorted) < taps_in_masks(*plain));
  auto order = download<std::int32_t>(sorted->order);
  std::sort(order.begin(), order.end());
  CHECK(std::adjacent_find(order.begin(), order.end()) == order.end());
  CHECK(KernelMap(exec, coarse, up, fine).pairs(exec) ==
        KernelMap(exec, fine, up.inverse(), coarse).pairs(exec));
}

TEST_CASE("bricks are right for strides and for negative and extreme coordinates") {
  const Instance exec;
  std::mt19937 random(1);
  Cells cells;
  for (const std::int32_t low : {INT32_MIN, -5, INT32_MAX - 8}) {
    const Cells cluster = random_cells(random, 600, 2, {low, -5, low}, 9);
    cells.insert(cells.end(), cluster.begin(), cluster.end());
  }
  const auto set = make_set(cells, {{}, 2});
  for (const Geometry& geometry : {Geometry::submanifold(3), Geometry::submanifold({5, 2, 4}),
                                   Geometry::strided({4, 5, 5}, 2, 1, 1, Support::floor),
                                   Geometry::strided(3, {2, 1, 3}, {0, 2, 1}, 1, Support::floor)}) {
    for (const auto& target : {set, output_coords(exec, set, geometry)}) {
      const auto hashed = detail::hashed_neighbors(exec, set, geometry, target);
      const auto build = [&](bool bricks) {
        return detail::build_table<DefaultDevice>(exec, hashed, {set.capacity()},
                                                  {false, bricks, false});
      };
      CHECK(count_differences(*build(true), *build(false), hashed) == 0);
    }
  }
}

}  // namespace lacuna::test

// Grids that span many regions, on which ranks have to find out who their neighbours are.

#include "distributed/ranks.hpp"
#include "support/conv_case.hpp"

#include <set>

namespace lacuna::test {
namespace {

constexpr int period = 384;

/// Worms that cross the borders of regions and of periods. Each rank owns stretches of them.
Twins<double> worms(std::uint32_t seed, const Domain& domain, int shift) {
  std::mt19937 random(seed);
  std::set<Cell> seen;
  std::vector<Cells> parts(world().size());
  for (int worm = 0; worm < 12; ++worm) {
    Cell at = {worm % 2};
    for (int a = 1; a < 4; ++a) at[a] = 128 * pick(random, 0, 2) + pick(random, -20, 20);
    int owner = 0;
    const int longest_step = 1 + worm % 3 * 2;
    for (int step = 0; step < 150; ++step) {
      if (step % 30 == 0) owner = pick(random, 0, world().size() - 1);
      Cell cell = at;
      for (int a = 1; a < 4; ++a) {
        at[a] += pick(random, a == 1 + worm % 3 ? 0 : -longest_step, longest_step);
        cell[a] = at[a] + shift;
        if (domain[a - 1].boundary != Boundary::unbounded)
          cell[a] = (cell[a] + 4 * period) % period;
      }
      if (seen.insert(cell).second) parts[owner].push_back(cell);
    }
  }
  const Cells& own = parts[world().rank()];
  return {values_by_cell<double>(make_set(gather_by_mpi(own), {domain, 2}), 2, seed),
          values_by_cell<double>(make_set(own, {domain, 2, 1, false, world()}), 2, seed)};
}

std::vector<Domain> domains() {
  return {Domain(), Domain::periodic(period), {Axis::bounded(period), Axis::periodic(period), {}}};
}

/// `operation` of each twin, once it is known that the two agree.
template <class Operation>
Twins<double> checked(const Twins<double>& x, const Operation& operation) {
  const Twins<double> y{operation(x.whole), operation(x.part)};
  check_match(y.part, y.whole, Match::bits);
  return y;
}

Twins<double> pooled(const Twins<double>& x, const Geometry& geometry) {
  return checked(x, [&](const auto& input) { return sum_pool(Instance(), input, geometry); });
}

}  // namespace

TEST_CASE("levels far above and below the first find their halos", "[neighbors]") {
  const Instance exec;
  std::uint32_t seed = 0;
  for (const Domain& domain : domains()) {
    for (const Geometry& down : {Geometry::strided(2, 2), Geometry::strided(3, 2, 1)}) {
      CAPTURE(++seed);
      Twins<double> x = worms(seed, domain, 0);
      pooled(pooled(x, Geometry::transposed(2, 2)), Geometry::submanifold(3, 3));
      for (int level = 0; level < 7; ++level) {
        CAPTURE(level);
        const Twins<double> coarse = pooled(pooled(x, Geometry::submanifold(3)), down);
        check_match(upsample(exec, coarse.part, 2, x.part.coords(), Interpolation::trilinear),
                    upsample(exec, coarse.whole, 2, x.whole.coords(), Interpolation::trilinear),
                    Match::bits);
        check_match(unpool(exec, coarse.part, down, x.part.coords()),
                    unpool(exec, coarse.whole, down, x.whole.coords()), Match::bits);
        x = coarse;
      }
    }
  }
}

TEST_CASE("kernels that reach past the neighbours find their halos", "[neighbors]") {
  for (const Domain& domain : domains()) {
    const Twins<double> x = worms(7, domain, 0);
    for (const int dilation : {30, 64, 65, 128, 100'000}) {
      CAPTURE(dilation);
      pooled(pooled(x, Geometry::strided({3, 1, 1}, 1, {dilation, 0, 0}, dilation)),
             Geometry::submanifold(3, dilation));
    }
    pooled(x, Geometry::strided(1, 192, 0, 1, Support::floor));
  }
}

TEST_CASE("a reach in thirds of a cell is not rounded down", "[neighbors]") {
  const Cells own = on_x({3 * world().rank()});
  const Twins<double> x{values_by_cell<double>(make_set(gather_by_mpi(own)), 1, 1),
                        values_by_cell<double>(make_set(own, {{}, 1, 1, false, world()}), 1, 1)};
  pooled(pooled(x, Geometry::transposed({5, 1, 1}, {3, 1, 1}, {2, 0, 0})),
         Geometry::submanifold({3, 1, 1}, {5, 1, 1}));
}

TEST_CASE("fields follow a grid that moves slowly or jumps", "[neighbors]") {
  const Instance exec;
  for (const Domain& domain : domains()) {
    Twins<double> x = worms(8, domain, 0);
    for (const int shift : {1, 2, 5, 8, 9, 12, 40, 41, 0}) {
      CAPTURE(shift);
      const Twins<double> next = worms(8, domain, shift);
      const Twins<double> spread = pooled(x, Geometry::strided(3, 1, 1));
      check_match(reindex(exec, spread.part, next.part.coords()),
                  reindex(exec, spread.whole, next.whole.coords()), Match::bits);
      x = pooled(next, Geometry::submanifold(5));
    }
  }
}

TEST_CASE("a balanced order does not depend on the ranks", "[neighbors]") {
  const Instance exec;
  const auto in_order = [&](const auto& input) { return balance(exec, input); };
  for (const Domain& domain : domains()) {
    const Twins<double> x = worms(9, domain, 0);
    const Twins<double> y = checked(x, in_order);
    check_match(y.part, x.whole, Match::bits_by_cell);
    CHECK(y.part.rows(exec) <= x.whole.rows(exec) / world().size() + 1);
    const Cells cells = cells_of(y.whole.coords());
    CHECK(std::is_sorted(cells.begin(), cells.end(),
                         [](const Cell& a, const Cell& b) { return a[0] < b[0]; }));
  }
  // One cell in each brick of a cube of 4 regions a side, dealt out in turn.
  Cells cells;
  for (int i = world().rank(); i < 32768; i += world().size())
    cells.push_back({0, i / 1024 * 4 - 64, i / 32 % 32 * 4, i % 32 * 4 + 32});
  const Cells curve =
      gather_by_mpi(cells_of(balanced_coords(exec, make_set(cells, {{}, 1, 1, false, world()}))));
  int steps_to_a_face_neighbour = 0;
  for (std::size_t i = 1; i < curve.size(); ++i) {
    int distance = 0;
    for (int a = 1; a < 4; ++a) distance += std::abs(curve[i][a] - curve[i - 1][a]);
    steps_to_a_face_neighbour += distance == 4 ? 1 : 0;
  }
  CHECK(steps_to_a_face_neighbour == 32767);
}

TEST_CASE("boxes with more bricks than one launch takes lose no cell", "[neighbors]") {
  // Opposite corners of each region make its box 512 bricks.
  Cells cells;
  for (int i = 0; i < unless_last(0, 2500); ++i) {
    for (const int corner : {0, 31})
      cells.push_back({0, i / 50 * 32 + corner, i % 50 * 32 + corner, corner});
  }
  Cells expected = gather_by_mpi(cells);
  Cells found = gather_by_mpi(
      cells_of(balanced_coords(Instance(), make_set(cells, {{}, 1, 1, false, world()}))));
  std::sort(expected.begin(), expected.end());
  std::sort(found.begin(), found.end());
  CHECK(found == expected);
}

}  // namespace lacuna::test

// The halo exchanges that users' own kernels get.

#include <lacuna/ops/assemble.hpp>

#include "distributed/ranks.hpp"

namespace lacuna::test {

TEST_CASE("a kernel of the user's reads ghost rows, and returns their gradients", "[ghosts]") {
  const Instance exec;
  for (const Scene& scene : scenes(70)) {
    CAPTURE(scene.seed);
    const auto x = make_twins<double>(scene, 1);
    for (const Geometry& geometry : {Geometry::submanifold(3), Geometry::strided(3, 2, 1)}) {
      const KernelMap<> map(exec, x.part.coords(), geometry);
      const RowMap<> ghosts = ghost_map(exec, map);
      const auto all = remap(exec, x.part, ghosts);
      CHECK(all.rows(exec) == x.part.rows(exec) + map.halo().received_rows);
      CHECK(values_of(all) == values_of(values_by_cell<double>(all.coords(), 1, scene.seed)));

      // A sum over each window, and its adjoint for an upstream gradient of ones.
      const Values values = values_of(all);
      const auto neighbors = download<int>(map.neighbors(exec));
      Values sums(map.output().capacity());
      Values readers(all.capacity());
      for (std::size_t i = 0; i < neighbors.size(); ++i) {
        if (neighbors[i] == not_found) continue;
        sums[i / 27] += values[neighbors[i]];
        ++readers[neighbors[i]];
      }
      const auto leaf = Variable<double>::leaf(exec, x.whole);
      const auto expected = sum_pool(exec, leaf, geometry);
      check_match<double>({map.output(), upload<Matrix<double>>(sums, sums.size(), 1)},
                          expected.tensor(), Match::rounding);
      check_match(remap(exec, all.with_features(upload<Matrix<double>>(readers, readers.size(), 1)),
                        ghosts.transposed()),
                  gradient(exec, total(exec, expected), leaf).tensor(), Match::bits);
    }
  }
}

TEST_CASE("each rank assembles its own rows of a convolution's matrix", "[ghosts]") {
  const Instance exec;
  const auto x = make_twins<double>({2}, 2);
  const Geometry geometry = Geometry::submanifold(3);
  const Weights<double> weights("weights", 3, 3, 3, 3, 2);
  fill_random(exec, weights, 1);
  const KernelMap<> map(exec, x.part.coords(), geometry);
  const Values input = values_of(remap(exec, x.part, ghost_map(exec, map)));
  const Values matrix = download(batched::to_dense(exec, assemble_convolution(exec, map, weights)));
  Values y(std::size_t{3} * x.part.rows(exec));
  CHECK(matrix.size() == y.size() * input.size());
  for (std::size_t i = 0; i < matrix.size(); ++i)
    y.at(i / input.size()) += matrix[i] * input[i % input.size()];
  check_match<double>({x.part.coords(), upload<Matrix<double>>(y, y.size() / 3, 3)},
                      convolve(exec, x.whole, weights, geometry), Match::rounding);
}

TEST_CASE("a solver's own ghost layer is filled, across a period too", "[ghosts]") {
  // A ring of 3 cells for each rank, with a ghost at each end and one that nobody owns.
  const Instance exec;
  const int period = 3 * world().size();
  const int first = 3 * world().rank();
  Cells cells = on_x({first - 1, first, first + 1, first + 2, first + 3});
  cells.push_back({0, first, 1, 0});
  const auto mask = upload<Vector<std::uint8_t>>(std::vector{0, 1, 7, 1, 0, 0}, 6);
  const auto own = make_tensor<double>(cells, {NAN, 0. + first, 1. + first, 2. + first, NAN, NAN});
  const SetOptions options{{Axis::periodic(period), {}, {}}, 1, 1, false, world()};
  const GhostLayer<> layer = ghost_layer(exec, own.coords(), mask, options);
  CHECK(layer.owned.global_rows(exec) == period);

  const auto x = Variable<double>::leaf(exec, remap(exec, own, layer.drop_ghosts));
  const auto filled = remap(exec, x, layer.fill_ghosts, -1);
  CHECK(values_of(filled.tensor()) == Values{(first + period - 1) % period + 0., 0. + first,
                                             1. + first, 2. + first, (first + 3) % period + 0.,
                                             -1});
  CHECK(values_of(gradient(exec, total(exec, filled), x).tensor()) == Values{2, 1, 2});
  CHECK_FAILS(
      InvalidArgument, "mask of 5 rows",
      ghost_layer(exec, own.coords(), Vector<std::uint8_t>("mask", unless_last(6, 5)), options));
}

}  // namespace lacuna::test

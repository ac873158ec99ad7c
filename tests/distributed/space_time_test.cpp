#include "distributed/ranks.hpp"

#include "distributed/shared_scratch.hpp"
#include "space_time/network.hpp"
#include "space_time/rows.hpp"

#include <cmath>

namespace lacuna::test {
namespace {

using Owner = int (*)(const Cell4D&);
const Owner owners[] = {
    [](const Cell4D& cell) { return cell[4] * world().size() / 8; },  // by time
    [](const Cell4D& cell) { return (cell[1] + 2 * cell[3] + cell[4]) % world().size(); },
};

Twins<double> twins_4d(const Axis& fourth, Owner owner) {
  const auto drawn =
      random_tensor<double>(Instance(), 150, 2, {Domain::bounded_4d({6, 5, 4, 8}), 2}, 1);
  SetOptions options{{Axis::bounded(6), Axis::unbounded(), Axis::periodic(4), fourth}, 2};
  const auto whole = tensor_4d(cells_4d(drawn.coords()), values_of(drawn), options, 2);
  Cells4D cells;
  Values values;
  for (const auto& [cell, row] : field_4d(whole)) {
    if (owner(cell) != world().rank()) continue;
    cells.push_back(cell);
    values.insert(values.end(), row.begin(), row.end());
  }
  options.communicator = world();
  return {whole, tensor_4d(cells, values, options, 2)};
}

void check_values(const Values& found, const Values& expected) {
  CHECK(found.size() == expected.size());
  std::size_t wrong = 0;
  for (std::size_t i = 0; i < std::min(found.size(), expected.size()); ++i)
    wrong += std::abs(found[i] - expected[i]) <= 1e-12 * (1 + std::abs(expected[i])) ? 0 : 1;
  CHECK(wrong == 0);
}

void check_cells(const SparseTensor<double>& part, const SparseTensor<double>& whole) {
  const Cells4D cells = gather_by_mpi(cells_4d(part.coords()));
  CHECK(cells.size() == static_cast<std::size_t>(whole.rows(Instance())));
  Field4D field = field_4d(whole);
  Values expected;
  for (const Cell4D& cell : cells)
    expected.insert(expected.end(), field[cell].begin(), field[cell].end());
  check_values(gather_by_mpi(values_of(part)), expected);
}

TEST_CASE("a 4D network and its gradients do not depend on the ranks", "[space_time]") {
  const Instance exec;
  Network4D<double> network;
  network.reset_parameters(exec, 1);
  const auto run = [&](const SparseTensor<double>& x) {
    network.clear_gradients();
    const auto leaf = Variable<double>::leaf(exec, x);
    const auto y = network(exec, leaf);
    backward(exec, dot(exec, y, y));
    Values gradients;
    for (const auto& parameter : network.parameters()) {
      const Values own = values_of(*parameter.value.gradient());
      gradients.insert(gradients.end(), own.begin(), own.end());
    }
    return std::tuple(y.tensor(), *leaf.gradient(), gradients);
  };
  for (const Axis& fourth : {Axis::bounded(8), Axis::periodic(8), Axis::unbounded()}) {
    for (const Owner owner : owners) {
      const auto x = twins_4d(fourth, owner);
      const auto whole = run(x.whole);
      const auto part = run(x.part);
      check_cells(std::get<0>(part), std::get<0>(whole));
      check_cells(std::get<1>(part), std::get<1>(whole));
      check_values(std::get<2>(part), std::get<2>(whole));
    }
  }
}

TEST_CASE("a distributed 4D tensor is pooled by sample, balanced and gathered", "[space_time]") {
  const Instance exec;
  const auto x = twins_4d(Axis::unbounded(), owners[0]);
  check_values(values_of(global_average_pool(exec, x.part)),
               values_of(global_average_pool(exec, x.whole)));
  const auto even = reindex(exec, x.part, balanced_coords(exec, x.part.coords()));
  check_cells(even, x.whole);
  CHECK(std::abs(even.rows(exec) - 300 / world().size()) <= 1);
  const Geometry in_time = Geometry::strided_4d({1, 1, 1, 2}, {1, 1, 1, 2});
  const auto gathered = gather_to_all(exec, max_pool(exec, x.part, in_time));
  CHECK(field_4d(gathered) == field_4d(max_pool(exec, x.whole, in_time)));
  CHECK(gathered.coords().stride_4d() == Index4(1, 1, 1, 2));
}

TEST_CASE("ranks that differ on the fourth axis all get an error", "[space_time]") {
  if (world().size() == 1) return;
  SetOptions options{Domain::bounded_4d(4), 2};
  options.communicator = world();
  CHECK_FAILS(InvalidArgument, "(1, 0, 1, 2, 3) is a repeated",
              tensor_4d({{1, 0, 1, 2, 3}}, {1}, options));
  options.domain[3].extent = unless_last(4, 5);
  CHECK_FAILS(InvalidArgument, "the domain", tensor_4d({}, {}, options));
}

#if defined(LACUNA_ENABLE_HDF5)
TEST_CASE("a distributed 4D tensor survives a checkpoint", "[space_time]") {
  const Instance exec;
  const auto x = twins_4d(Axis::periodic(8), owners[1]);
  const SharedScratch scratch;
  Checkpoint saved;
  saved.tensors["x"] = tensor_state(exec, x.part);
  write_checkpoint(scratch.path("x.h5"), saved, world());
  check_cells(restore_tensor<double>(exec, read_checkpoint(scratch.path("x.h5"), world()), "x"),
              x.whole);
}
#endif

}  // namespace
}  // namespace lacuna::test

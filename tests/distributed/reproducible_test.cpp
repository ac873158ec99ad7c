// Ranks 0, 1 and 2, and 3 to 5 each run a case among themselves, and then all ranks do.

#include "distributed/exact_sums.hpp"
#include "distributed/ranks.hpp"
#include "nn/equal_ranks.hpp"

#include <cmath>
#include <limits>
#include <set>

namespace lacuna::test {
namespace {

Communicator in_blocks(MPI_Comm ranks, std::int32_t rows = 64) {
  return make_communicator(ranks, {DeviceMessages::automatic, true, rows});
}

/// How many different digests `run` gives.
std::size_t count_results(const std::function<std::uint64_t(MPI_Comm)>& run) {
  const int rank = world().rank();
  MPI_Comm group = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, (rank > 0 ? 1 : 0) + (rank > 2 ? 1 : 0) + (rank > 5 ? 1 : 0), rank,
                 &group);
  const auto all = gather_by_mpi(std::vector{run(group), run(MPI_COMM_WORLD)});
  MPI_Comm_free(&group);
  return std::set(all.begin(), all.end()).size();
}

/// Two sloping sheets, whose cells are dealt out to the ranks in turn.
CoordinateSet<> sheets(const Communicator& ranks, int height = 0) {
  Cells cells;
  for (int i = ranks.rank(); i < 700; i += ranks.size()) {
    const int x = i % 20;
    const int y = i / 20 % 23;
    cells.push_back({i / 460, x, y, height + (x + y) / 3});
  }
  return make_set(cells,
                  {{Axis::periodic(20), Axis::unbounded(), Axis::unbounded()}, 2, 1, false, ranks});
}

std::uint64_t digest_of(const Values& values) {
  return detail::digest_of({{"", nn::Array(values)}});
}

template <class T>
std::uint64_t train(const Communicator& ranks, int steps) {
  const Instance exec;
  nn::UNet<T> network({2, 2, {4, 4}, {4}, 1});
  network.reset_parameters(exec, 1);
  nn::OptimizerConfig config;
  config.max_gradient_norm = 0.1;
  nn::AdamW<float> optimizer(network.parameters(), config);
  std::optional<SparseTensor<T>> x;
  Values losses;
  for (int step = 0; step < steps; ++step) {
    ranks.together([&] {
      if (step % 20 == 0)
        x = values_by_cell<T>(balanced_coords(exec, sheets(ranks, step / 20)), 2, 1);
      const auto error = network(exec, *x) - Variable<T>(exec, *x);
      const auto loss = dot(exec, error, error, Total::mean);
      losses.push_back(item(exec, loss));
      optimizer.minimize(exec, loss);
    });
  }
  CHECK(losses.back() < losses.front());
  const Checkpoint checkpoint = make_checkpoint(exec, network, optimizer, SaveGraph::no);
  return detail::digest_of(checkpoint.model) + detail::digest_of(checkpoint.optimizer) +
         digest_of(losses);
}

/// The loss and all gradients of a pass through each kind of sum, and the norm of those.
template <class T>
Values differentiate(const Communicator& ranks) {
  const Instance exec;
  nn::ConvConfig depthwise;
  depthwise.groups = 4;
  nn::Sequential<T> network;
  network.append(nn::SubMConv3D<T>(4, 4, 3, depthwise));
  network.append(nn::GroupNorm<T>(2, 4));
  network.append(nn::MaxPool3D<T>(Geometry::submanifold(3)));
  network.append(nn::SparseConv3D<T>(4, 4, 3, 2, 1));
  network.append(nn::LayerNorm<T>(4));
  network.append(nn::AvgPool3D<T>(Geometry::submanifold(3)));
  network.reset_parameters(exec, 1);
  const auto set = balanced_coords(exec, sheets(ranks));
  const auto field = Variable<T>::leaf(exec, values_by_cell<T>(set, 4, 1));
  auto parameters = network.parameters();
  parameters.push_back({"field", {set.capacity(), 4}, field, {}, {}});
  nn::SGD<T> optimizer(parameters, {});

  const auto y = upsample(exec, network(exec, field), 2, set, Interpolation::trilinear);
  const auto z = y * global_average_pool(exec, y) + global_max_pool(exec, field);
  std::vector<std::int32_t> labels;
  for (const Cell& cell : cells_of(set)) labels.push_back(cell[1] % 4);
  const auto loss = cross_entropy(exec, z, upload<Vector<std::int32_t>>(labels, labels.size()));
  backward(exec, loss);
  Values all = {item(exec, loss), item(exec, total(exec, gather_to_all(exec, z.tensor())))};
  for (const auto& parameter : parameters) {
    const Values values = values_of(gather_to_all(exec, parameter.value.gradient().value()));
    all.insert(all.end(), values.begin(), values.end());
  }
  ConvSettings without_table;
  without_table.algorithm = Algorithm::on_the_fly;
  const Values weights = download(convolve_weight_gradient(
      exec, field.tensor(), y.tensor(), Geometry::submanifold(3), without_table));
  all.insert(all.end(), weights.begin(), weights.end());
  all.push_back(optimizer.step(exec).gradient_norm);
  return all;
}

}  // namespace

TEST_CASE("200 steps of training give one checkpoint on 1, 2, 3 and 7 ranks", "[reproducible]") {
  CHECK(count_results([](MPI_Comm ranks) { return train<float>(in_blocks(ranks), 200); }) == 1);
  CHECK(count_results([](MPI_Comm ranks) { return train<half>(in_blocks(ranks, 256), 3); }) == 1);
  // The option is the cause.
  const auto usual = [](MPI_Comm ranks) { return train<float>(make_communicator(ranks), 3); };
  CHECK((count_results(usual) > 1 || world().size() == 1));
}

TEST_CASE("every kind of sum is reproducible, and agrees with the usual one", "[reproducible]") {
  CHECK(count_results(
            [](MPI_Comm ranks) { return digest_of(differentiate<float>(in_blocks(ranks))); }) == 1);
  const Values expected = differentiate<double>({});
  CHECK(count_results([&](MPI_Comm ranks) {
          const Values found = differentiate<double>(in_blocks(ranks, 128));
          int wrong = 0;
          for (std::size_t i = 0; i < expected.size(); ++i)
            wrong +=
                std::abs(found.at(i) - expected[i]) <= 1e-12 * (std::abs(expected[i]) + 1) ? 0 : 1;
          CHECK(wrong == 0);
          return digest_of(found);
        }) == 1);
}

TEST_CASE("wide weights that a loss uses several times get the same bits", "[reproducible]") {
  CHECK(count_results([](MPI_Comm group) {
          const Instance exec;
          const auto set = balanced_coords(exec, sheets(in_blocks(group)));
          nn::ConvConfig grouped;
          grouped.groups = 2;
          nn::SubMConv3D<float> layer(38, 38, 3, grouped);
          layer.reset_parameters(exec, 1);
          const auto y = layer(exec, layer(exec, values_by_cell<float>(set, 38, 1)));
          const auto penalty = dot(exec, layer.weight(), layer.weight());
          backward(exec, dot(exec, layer(exec, y), y) + penalty);
          return digest_of(values_of(layer.weight().gradient().value()));
        }) == 1);
}

TEST_CASE("memory that runs out anywhere in a backward pass fails it on all ranks",
          "[reproducible]") {
  const Instance exec;
  for (const Communicator& ranks : {world(), in_blocks(MPI_COMM_WORLD)}) {
    const auto x = values_by_cell<float>(balanced_coords(exec, sheets(ranks)), 2, 1);
    nn::Sequential<float> network(nn::SubMConv3D<float>(2, 9), nn::BatchNorm<float>(9),
                                  nn::SubMConv3D<float>(9, 9), nn::BatchNorm<float>(9),
                                  nn::SubMConv3D<float>(9, 2));
    network.reset_parameters(exec, 1);
    const auto y = network(exec, x);
    const auto loss = dot(exec, y, y);
    const auto differentiate_loss = [&] {
      std::vector<Variable<float>> all;
      for (const auto& parameter : network.parameters()) all.push_back(parameter.value);
      Values found;
      for (const auto& gradient : gradients(exec, loss, all, Tape::keep)) {
        const Values values = values_of(gradient.tensor());
        found.insert(found.end(), values.begin(), values.end());
      }
      return found;
    };
    const Values expected = differentiate_loss();
    int failures = 0;
    Values found;
    for (std::size_t room = 1000; found.empty() && room < 100'000'000; room += room / 4) {
      if (unless_last(false, true)) set_memory_limit(memory_usage().live_bytes + room);
      const std::string error = error_of<OutOfMemory>([&] { found = differentiate_loss(); });
      set_memory_limit(0);
      failures += error.find("out of memory") != std::string::npos ? 1 : 0;
    }
    const auto counts = gather_by_mpi(std::vector{failures});
    CHECK(std::count(counts.begin(), counts.end(), failures) == world().size());
    CHECK(failures > 5);
    CHECK(found == expected);
  }
}

TEST_CASE("a weight gradient is reproducible where a GPU sorts its table", "[reproducible]") {
  CHECK(count_results([](MPI_Comm group) {
          const Instance exec;
          const Communicator ranks = in_blocks(group, 1024);
          Cells cells;
          for (int i = ranks.rank(); i < 68000; i += ranks.size())
            cells.push_back({0, i / 260, i % 260, i % 260 / 3});
          const auto set = balanced_coords(exec, make_set(cells, {{}, 1, 1, false, ranks}));
          const auto x = values_by_cell<float>(set, 2, 1);
          return digest_of(
              download(convolve_weight_gradient(exec, x, x, Geometry::submanifold(3))));
        }) == 1);
}

TEMPLATE_TEST_CASE("an exact sum rounds once, over the whole range", "[reproducible]", float,
                   double) {
  using Limits = std::numeric_limits<TestType>;
  const double big = 4 / Limits::epsilon();
  const double inf = Limits::infinity();
  // The first line of all ranks, each one in between, the last, and the sum.
  const int lines = 1100;
  const double between = lines * world().size() - 2;
  const std::vector<Values> columns = {{big, 1, -big, between},
                                       {0, Limits::denorm_min(), 0, between * Limits::denorm_min()},
                                       {Limits::max(), 0, -Limits::max() / 2, Limits::max() / 2},
                                       {0, 0, 0, 0},
                                       {1, 1, -inf, -inf},
                                       {inf, 1, -inf, NAN},
                                       {1, 1, NAN, NAN}};
  Values terms;
  for (int line = lines * world().rank(); line < lines * (world().rank() + 1); ++line) {
    for (const Values& column : columns)
      terms.push_back(column[line == 0 ? 0 : (line > between ? 2 : 1)]);
  }
  const auto matrix = upload<Matrix<TestType>>(terms, lines, columns.size());
  world().together([&] {
    detail::sum_exactly<TestType, DefaultDevice>(Instance(), world(), "sum", matrix.data(), lines,
                                                 columns.size(), matrix.data());
  });
  const Values sums = download(matrix);
  for (std::size_t i = 0; i < columns.size(); ++i) {
    CAPTURE(i, sums[i]);
    CHECK((sums[i] == columns[i][3] || (std::isnan(sums[i]) && std::isnan(columns[i][3]))));
  }
}

TEST_CASE("sums that would depend on the ranks are refused", "[reproducible]") {
  const Instance exec;
  for (MPI_Comm group : {MPI_COMM_SELF, MPI_COMM_WORLD}) {
    const Communicator ranks = in_blocks(group);
    const auto x = values_by_cell<float>(sheets(ranks), 1, 1);
    const auto cropped = crop(exec, balance(exec, x), 0, 9);
    const auto refuses = [&](const std::function<void()>& action) {
      CHECK_THROWS_WITH(ranks.together(action), mentions("expected one from balance()"));
    };
    refuses([&] { total(exec, x); });
    refuses([&] { norm_statistics(exec, cropped, Norm::batch()); });
    refuses([&] { convolve_weight_gradient(exec, x, x, Geometry::submanifold(3)); });
    CHECK_NOTHROW(total(exec, balance(exec, cropped)));
  }
  CHECK_THROWS_WITH(in_blocks(MPI_COMM_WORLD, 100), mentions("expected a power of two"));
  if (world().size() == 1) return;
  CHECK_THROWS_WITH(in_blocks(MPI_COMM_WORLD, unless_last(64, 128)), mentions("the ranks differ"));
  const auto one = make_row_tensor(exec, Matrix<float>("one", 1, 1));
  CHECK_THROWS_WITH(sum_of_ranks(exec, in_blocks(MPI_COMM_WORLD), one),
                    mentions("depends on their number"));
}

}  // namespace lacuna::test

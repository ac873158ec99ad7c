// What the cases of tests/operations, which cases_test.cpp runs on ranks, do not reach.

#include "distributed/ranks.hpp"

#include <numeric>
#include "support/conv_case.hpp"

namespace lacuna::test {
namespace {

using X = Variable<double>;

Vector<std::int32_t> labels_by_cell(const CoordinateSet<>& set, int classes) {
  std::vector<int> labels;
  for (const Cell& cell : cells_of(set))
    labels.push_back(std::abs(cell[1] + 3 * cell[2]) % (classes + 1) - 1);
  labels.resize(set.capacity(), 1000);
  return upload<Vector<std::int32_t>>(labels, labels.size());
}

/// Only -1 and 1, so that maxima tie.
X signs_of(const X& x) {
  Values values = download(x.features());
  for (double& value : values) value = std::copysign(1.0, value) - value;
  const auto offsets = x.tensor().with_features(
      upload<Matrix<double>>(values, x.features().extent(0), x.channels()));
  return convert<double>(Instance(), convert<float>(Instance(), x + X(Instance(), offsets)));
}

}  // namespace

#define CHECK_OPERATION(match, ...)                          \
  check_operation<double>(#__VA_ARGS__, input, Match::match, \
                          [&](const X& x) -> X { return __VA_ARGS__; })

TEST_CASE("ties and windows that reach far give one rank's bits", "[operations]") {
  const Instance exec;
  for (const Scene& scene : scenes(30)) {
    CAPTURE(scene.seed);
    const auto input = make_twins<double>(scene, 3);
    CHECK_OPERATION(bits, max_pool(exec, signs_of(x), Geometry::submanifold(3, 4), 0.5));
    CHECK_OPERATION(
        bits, upsample(exec, downsample(exec, x, 4), 4, x.coords(), Interpolation::trilinear));
    CHECK_OPERATION(bits, global_max_pool(exec, signs_of(x)));
    CHECK_OPERATION(bits, global_max_pool(exec, crop(exec, scale(exec, x, 1, -2), 0, 2)));
  }
}

TEST_CASE("samples, batches and copies have one rank's bits", "[operations]") {
  const Instance exec;
  for (Scene scene : scenes(40)) {
    CAPTURE(scene.seed);
    const auto input = make_twins<double>(scene, 3);
    scene.seed += 3;
    scene.ownership = all_ownerships[scene.seed % 5];
    const auto other = make_twins<double>(scene, 3);
    check_match(sample(exec, input.part, 1), sample(exec, input.whole, 1), Match::bits);
    check_match(collate<double>(exec, std::vector{input.part, other.part}),
                collate<double>(exec, std::vector{input.whole, other.whole}), Match::bits_by_cell);
    check_match(gather_to_all(exec, input.part), input.whole, Match::bits);
    check_match(to_device(exec, to_host(exec, input.part)), input.whole, Match::bits);
    CHECK(input.part.coords().batch_counts(exec) == input.whole.coords().batch_counts(exec));
  }
}

TEST_CASE("cross-entropy agrees to rounding", "[operations]") {
  const Instance exec;
  for (Scene scene : scenes(50)) {
    CAPTURE(scene.seed);
    scene.batch_size = 3;
    const auto input = make_twins<double>(scene, 4);
    CHECK_OPERATION(rounding, cross_entropy(exec, x, labels_by_cell(x.coords(), 4)));
  }
}

TEST_CASE("values of each rank's own are summed", "[operations]") {
  const double size = world().size();
  const auto own = make_tensor<double>(on_x({0}), {1, 1.0 * world().rank()}, {}, 2);
  CHECK(values_of(sum_of_ranks(Instance(), world(), own)) == Values{size, size * (size - 1) / 2});
  // Long arrays are summed in halves, which this one does not split into evenly.
  Values values(20'011);
  Values sums(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = static_cast<double>(i) * (1 << world().rank());
    sums[i] = static_cast<double>(i) * ((1 << world().size()) - 1);
  }
  const auto rows = make_row_tensor(Instance(), upload<Matrix<double>>(values, values.size(), 1));
  CHECK((values_of(sum_of_ranks(Instance(), world(), rows)) == sums));
}

TEST_CASE("NaN and negative zero win a global maximum as on one rank", "[operations]") {
  const int rank = world().rank();
  const Values own = {rank == world().size() / 2 ? NAN : 1.0, rank == 0 ? -0.0 : 0.0};
  const auto part = make_tensor<float>(on_x({rank}), own, {{}, 2, 1, false, world()}, 2);
  const auto whole =
      make_tensor<float>(gather_by_mpi(on_x({rank})), gather_by_mpi(own), {{}, 2}, 2);
  check_match(global_max_pool(Instance(), part), global_max_pool(Instance(), whole), Match::bits);
}

TEST_CASE("dense grids and seeded tensors do not depend on the ranks", "[operations]") {
  const Instance exec;
  SetOptions options{Domain::bounded({5, 6, 7}), 2};
  const auto whole = random_tensor<float>(exec, 33, 3, options, 4);
  options.communicator = world();
  const auto part = random_tensor<float>(exec, 33, 3, options, 4);
  check_match(part, whole, Match::bits);
  CHECK(download(to_dense(exec, part)) == download(to_dense(exec, whole)));
  check_match(read_dense<float>(exec, to_dense(exec, whole), part.coords()), whole, Match::bits);
}

TEST_CASE("points and repeated cells meet across ranks in one rank's order", "[operations]") {
  const Instance exec;
  std::mt19937 random(world().rank());
  const std::size_t count = world().rank() == 1 ? 0 : 150;
  Values positions;
  Cells cells;
  for (std::size_t i = 0; i < count; ++i) {
    for (int a = 0; a < 3; ++a) positions.push_back(i == 5 ? NAN : pick(random, -400, 400) / 100.0);
    cells.push_back({0, pick(random, 0, 5), pick(random, -2, 2), pick(random, 0, 5)});
  }
  const auto cloud_of = [&](const Values& values, const Communicator& ranks) {
    return PointCloud<>(exec, upload<Matrix<double>>(values, values.size() / 3, 3),
                        {{1, 1, 2}, {}, {Axis::periodic(6), {}, {}}, 1, ranks});
  };
  const PointCloud<> own = cloud_of(positions, world());
  const PointCloud<> all = cloud_of(gather_by_mpi(positions), {});
  const Twins<double> input{values_by_cell<double>(all.points(), 2, 1),
                            values_by_cell<double>(own.points(), 2, 1)};
  const auto cloud = [&](const X& x) { return same_coords(x.coords(), all.points()) ? all : own; };
  CHECK_OPERATION(bits, devoxelize(exec, voxelize(exec, x, cloud(x)), cloud(x)));
  CHECK_OPERATION(bits, devoxelize(exec, balance(exec, voxelize(exec, x, cloud(x))), cloud(x)));
  CHECK_OPERATION(bits, devoxelize(exec, downsample(exec, voxelize(exec, x, cloud(x)), 2), cloud(x),
                                   Interpolation::trilinear));
  CHECK_OPERATION(bits, top_k(exec, x, channel_range(exec, x.tensor(), 0, 1), 20));
  CHECK(same_coords(row_list(exec, count, world()), own.points()));

  const Cells all_cells = gather_by_mpi(cells);
  for (const Repeats repeats : {Repeats::first, Repeats::sum, Repeats::mean, Repeats::max}) {
    check_match(
        make_sparse_tensor(exec, upload_cells(cells), input.part.features(),
                           {{}, 1, 1, false, world()}, repeats),
        make_sparse_tensor(exec, upload_cells(all_cells), input.whole.features(), {}, repeats),
        Match::bits);
  }
}

TEST_CASE("balanced shares are even and follow an unbroken curve", "[operations]") {
  const Instance exec;
  // One cell in each brick of a region, which is 8 bricks a side, all on one rank.
  Cells cells;
  for (int i = 0; i < 512 && world().rank() == 0; ++i)
    cells.push_back({0, i / 64 * 4 - 32, i / 8 % 8 * 4, i % 8 * 4});
  const auto balanced = balanced_coords(exec, make_set(cells, {{}, 1, 1, false, world()}));
  const auto counts = gather_by_mpi(std::vector{balanced.rows(exec)});
  CHECK(*std::max_element(counts.begin(), counts.end()) -
            *std::min_element(counts.begin(), counts.end()) <=
        1);
  CHECK(balanced.first_row() ==
        std::accumulate(counts.begin(), counts.begin() + world().rank(), 0));
  const Cells curve = gather_by_mpi(cells_of(balanced));
  int steps_to_a_face_neighbour = 0;
  for (std::size_t i = 1; i < curve.size(); ++i) {
    int distance = 0;
    for (int a = 1; a < 4; ++a) distance += std::abs(curve[i][a] - curve[i - 1][a]);
    steps_to_a_face_neighbour += distance == 4 ? 1 : 0;
  }
  CHECK(steps_to_a_face_neighbour == 511);
}

}  // namespace lacuna::test

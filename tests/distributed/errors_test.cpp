#include "distributed/ranks.hpp"

namespace lacuna::test {
namespace {

SetOptions shared(Domain domain = {}) { return {domain, 1, 1, false, world()}; }

SparseTensor<float> line() {
  const int first = 2 * world().rank();
  return make_tensor(on_x({first, first + 1}), {1, 1}, shared());
}

void check_still_works() {
  const auto y =
      convolve(Instance(), line(), unit_weights({3, 1, 1}), Geometry::submanifold({3, 1, 1}));
  CHECK(item(Instance(), total(Instance(), y)) == 6 * world().size() - 2);
}

}  // namespace

TEST_CASE("bad input on one rank raises the error on all", "[errors]") {
  const Instance exec;
  const int rank = world().rank();
  const auto x = line();
  const Geometry cube = Geometry::submanifold(3);
  CHECK_FAILS(InvalidArgument, "outside the domain",
              make_set(on_x({unless_last(rank, -1)}), shared(Domain::bounded(99))));
  CHECK_FAILS(InvalidArgument, "repeated coordinate",
              make_set(on_x({2 * rank, unless_last(2 * rank + 1, 0)}), shared()));
  CHECK_FAILS(InvalidArgument, "rows of features",
              TOGETHER(x.with_features(Matrix<float>("f", unless_last(2, 3), 1))));
  CHECK_FAILS(
      InvalidArgument, "overflows int32",
      make_sparse_tensor(
          exec, upload<Matrix<std::int64_t>>(Values{0, unless_last(1.0 * rank, 1e12), 0, 0}, 1, 4),
          Matrix<float>("f", 1, 1), shared()));
  CHECK_FAILS(InvalidArgument, "input channels",
              convolve(exec, x, unit_weights(3, 1, unless_last(1, 2)), cube));
  CHECK_FAILS(InvalidArgument, "mask of",
              prune(exec, x, Vector<std::uint8_t>("keep", unless_last(2, 1))));
  CHECK_FAILS(InvalidArgument, "probability", TOGETHER(dropout(exec, x, unless_last(0.5, 2.0), 1)));
  CHECK_FAILS(InvalidArgument, "groups", norm_statistics(exec, x, Norm::group(unless_last(1, 2))));
  CHECK_FAILS(
      InvalidArgument, "has label 7",
      cross_entropy(exec, x, upload<Vector<std::int32_t>>(std::vector{0, unless_last(0, 7)}, 2)));
  CHECK_FAILS(InvalidArgument, "overflows int32",
              PointCloud<>(exec, upload<Matrix<double>>(Values{0, 0, unless_last(0.0, 1e30)}, 1, 3),
                           {{1, 1, 1}, {}, {}, 1, world()}));
  CHECK_FAILS(InvalidArgument, "overflows int32",
              output_coords(exec, make_set(on_x({unless_last(rank, 1 << 30)}), shared()),
                            Geometry::transposed(2, 4)));
  check_still_works();
}

TEST_CASE("an error of the caller's, or of memory, reaches all ranks from within a pass",
          "[errors]") {
  const Instance exec;
  const bool is_last = unless_last(false, true);
  const auto x = line();
  bool fails_forward = true;
  const auto faulty = [&](const Instance& on, const Variable<float>& input) {
    if (is_last && fails_forward) throw std::runtime_error("my forward");
    return record(
        on, "faulty", input.tensor(), {input},
        [is_last](const Instance&, const Variable<float>& upstream, InputGradients<>& gradients) {
          if (is_last) throw FileError("my rule");
          gradients.set(0, upstream);
        });
  };
  nn::Sequential<float> network(nn::SubMConv3D<float>(1, 2), nn::Function<float>("faulty", faulty),
                                nn::SubMConv3D<float>(2, 1));
  CHECK_FAILS(std::runtime_error, "my forward", network(exec, x));
  fails_forward = false;
  CHECK_FAILS(FileError,
              is_last ? "my rule" : "my rule (on rank " + std::to_string(world().size() - 1) + ")",
              backward(exec, total(exec, network(exec, x))));
  for (const auto& parameter : network.parameters()) CHECK(!parameter.value.gradient());
  const auto loss = total(exec, network[0](exec, x));
  if (is_last) network.reset_parameters(exec, 1);
  CHECK_FAILS(InvalidArgument, "was updated after", backward(exec, loss));

  // Memory runs out at each allocation of a strided layer in turn.
  int failures = 0;
  for (std::size_t room = 1; room < 1'000'000; room += 1 + room / 8) {
    x.coords().clear_cache();
    const auto weights = unit_weights(3);
    if (is_last) set_memory_limit(memory_usage().live_bytes + room);
    const std::string error =
        error_of<OutOfMemory>([&] { convolve(exec, x, weights, Geometry::strided(3, 2, 1)); });
    set_memory_limit(0);
    const auto outcomes =
        gather_by_mpi(std::vector{error.find("out of memory") != std::string::npos ? 1 : 0});
    CHECK(std::count(outcomes.begin(), outcomes.end(), outcomes.front()) == world().size());
    failures += outcomes.front();
    if (outcomes.front() == 0) break;
  }
  CHECK(failures > 10);
  check_still_works();
}

TEST_CASE("an error that only some ranks catch inside together is thrown on all", "[errors]") {
  const Instance exec;
  const auto x = line();
  const auto weights = unit_weights(3);
  const auto unfit = unit_weights(3, 1, 2);
  int results = 0;
  const auto skip_bad_layers = [&](int bad_layer) {
    world().together([&] {
      for (int layer = 0; layer < 3; ++layer) {
        try {
          convolve(exec, x, layer == bad_layer ? unfit : weights, Geometry::submanifold(3));
          ++results;
        } catch (const InvalidArgument&) {
          continue;
        }
      }
    });
  };
  skip_bad_layers(1);
  CHECK(results == 2);
  if (!world().is_distributed()) return;

  // Left alone, the last rank would pair its second layer with the first of the others.
  results = 0;
  CHECK_THAT(error_of<InvalidArgument>([&] { skip_bad_layers(unless_last(2, 0)); }),
             mentions("rank " + std::to_string(world().size() - 1) + " caught an error") &&
                 mentions("input channels"));
  // Ranks further off may have finished layers, but only on rows of ranks that were in step.
  CHECK(results <= std::max(world().size() - 2 - world().rank(), 0));
  check_still_works();
}

TEST_CASE("an error in a call that sends nothing reaches the others at their next message",
          "[errors]") {
  const Instance exec;
  const auto x = line();
  const auto layer = [&](const auto& input) {
    return convolve(exec, input, unit_weights(3), Geometry::submanifold(3));
  };
  layer(x);
  CHECK_FAILS(InvalidArgument, "probability", layer(dropout(exec, x, unless_last(0.5, 2.0), 1)));
  // A loop that skipped this step would now have the last rank in another step than the rest.
  for (int step = 0; step < 2 && world().is_distributed(); ++step)
    CHECK_FAILS(Error, "may be out of step", layer(x));
  resynchronize(world());
  check_still_works();

  // The rank that failed does not wait for the others for ever, since they may be waiting for it.
  const std::string error =
      error_of<InvalidArgument>([&] { dropout(exec, x, unless_last(0.5, 2.0), 1); });
  CHECK_THAT(error, mentions(unless_last<std::string>("nothing was thrown", "probability")));
  MPI_Barrier(MPI_COMM_WORLD);
  if (unless_last(true, false)) CHECK_FAILS(InvalidArgument, "probability", layer(x));
  MPI_Barrier(MPI_COMM_WORLD);
  resynchronize(world());
  check_still_works();

  CHECK_FAILS(InvalidArgument, "probability", dropout(exec, x, 2.0, 1));
  check_still_works();
}

TEST_CASE("ranks that each wait for a message which the other never sends are told so",
          "[errors]") {
  if (!world().is_distributed()) return;
  const Instance exec;
  const auto on_rank = [](int rank) {
    return make_tensor(world().rank() == rank ? on_x({0}) : Cells(),
                       Values(world().rank() == rank ? 1 : 0, 1), shared());
  };
  const auto first = on_rank(0);
  const auto last = on_rank(world().size() - 1);
  const auto forth = reindex_map(exec, first.coords(), last.coords());
  const auto back = reindex_map(exec, last.coords(), first.coords());
  CHECK_FAILS(InvalidArgument, "the ranks differ",
              remap(exec, unless_last(last, first), unless_last(back, forth)));
  check_still_works();
}

TEST_CASE("a difference is found among more calls than the log holds", "[errors]") {
  const Instance exec;
  const auto x = line();
  const auto run = [&](int odd_call) {
    for (int call = 0; call < 9000; ++call) scale(exec, x, call == odd_call ? 2 : 1);
    return item(exec, total(exec, x));
  };
  CHECK(run(-1) == 2 * world().size());
  if (world().is_distributed())
    CHECK_FAILS(InvalidArgument, "the ranks differ", run(unless_last(-1, 8900)));
  check_still_works();
}

TEST_CASE("checks can be deferred, and capacities are each rank's own", "[errors]") {
  const Instance exec;
  const int rank = world().rank();
  SetOptions options = shared(Domain::bounded(99));
  options.defer_checks = true;
  const Geometry halving = Geometry::strided({2, 1, 1}, {2, 1, 1});
  const auto outside = make_set(on_x({unless_last(rank, -1)}), options);
  CHECK_FAILS(InvalidArgument, "outside the domain", output_coords(exec, outside, halving));
  if (world().is_distributed()) {
    const auto twice = make_set(on_x({rank == 1 ? 0 : rank}), options);
    CHECK_FAILS(InvalidArgument, "on ranks 0 and 1",
                total(exec, values_by_cell<float>(twice, 1, 1)));
    CHECK_FAILS(InvalidArgument, "on ranks 0 and 1", balanced_coords(exec, twice));
  }

  const auto x = make_tensor(on_x({4 * rank, 4 * rank + 2}), {1, 2}, options);
  CHECK(x.coords().first_row() == 2 * rank);
  if (rank == 0) CHECK(x.coords().global_rows(exec) == 2 * world().size());
  const auto roomy = output_coords(exec, x.coords(), halving, 5 + rank);
  CHECK(roomy.capacity() == 5 + rank);
  CHECK(roomy.global_rows(exec) == 2 * world().size());
  CHECK(values_of(convolve(exec, x, unit_weights({2, 1, 1}), halving, roomy)) == Values{1, 2});
  output_coords(exec, x.coords(), halving, unless_last(5 + rank, 50));
  const auto again = output_coords(exec, x.coords(), halving, 5 + rank);
  CHECK(again.batch_counts(exec).front() == 2 * world().size());
  CHECK_FAILS(CapacityExceeded, "2 rows are needed",
              output_coords(exec, x.coords(), halving, unless_last(5 + rank, 1)).rows(exec));
}

TEST_CASE("ranks that disagree are told so", "[errors]") {
  if (!world().is_distributed()) {
    CHECK(line().coords().communicator() == Communicator());
    return;
  }
  const Instance exec;
  const auto x = line();
  CHECK_FAILS(InvalidArgument, "(0, 0, 0, 0) is a repeated coordinate, on ranks 0 and 1",
              make_set(on_x({world().rank() == 1 ? 0 : world().rank()}), shared()));
  CHECK_FAILS(InvalidArgument, "differ in the domain",
              make_set({}, shared(Domain::bounded(unless_last(8, 9)))));
  CHECK_FAILS(InvalidArgument, "differ in the channels",
              total(exec, x.with_features(Matrix<float>("f", 2, unless_last(1, 2)))));
  CHECK_FAILS(InvalidArgument, "differ in their operations, sets, geometry",
              sum_pool(exec, x, Geometry::submanifold(unless_last(3, 5))));
  CHECK_FAILS(InvalidArgument, "differ in their operations",
              TOGETHER(unless_last(false, true) ? total(exec, x) : scale(exec, x, 2)));
  for (const int kernel : {3, 5})
    convolve(exec, x, unit_weights(kernel), Geometry::submanifold(kernel));
  const int kernel = unless_last(3, 5);
  CHECK_FAILS(InvalidArgument, "differ in their operations, sets, geometry",
              convolve(exec, x, unit_weights(kernel), Geometry::submanifold(kernel)));
  CHECK_FAILS(InvalidArgument, "different communicators",
              add(exec, x, make_tensor(on_x({0}), {1})));
  CHECK_FAILS(InvalidArgument, "different communicators", with_coords(exec, x, row_list(exec, 2)));
  const auto map = reindex_map(exec, x.coords(), balanced_coords(exec, x.coords()));
  CHECK_FAILS(InvalidArgument, "transposed map",
              remap_max(exec, remap(exec, x, map), map.transposed()));
  check_still_works();
}

TEST_CASE("a sub-communicator is duplicated, and the caller's messages are left alone",
          "[errors]") {
  const Instance exec;
  MPI_Comm group = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, world().rank() % 2, -world().rank(), &group);
  int caught = -1;
  MPI_Request catch_all = MPI_REQUEST_NULL;
  MPI_Irecv(&caught, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, group, &catch_all);
  Scene scene;
  scene.seed += world().rank() % 2;
  scene.ranks = make_communicator(group);
  CHECK(scene.ranks.size() == (world().size() + 1 - world().rank() % 2) / 2);
  CHECK(scene.ranks.node_rank() == scene.ranks.rank());

  const auto x = make_twins<float>(scene, 1);
  const auto pooled = [&](const SparseTensor<float>& input) {
    return values_of(gather_to_all(exec, sum_pool(exec, input, Geometry::submanifold(3))));
  };
  CHECK(pooled(x.part) == pooled(x.whole));
  const int own = 42;
  MPI_Send(&own, 1, MPI_INT, scene.ranks.rank(), 0, group);
  MPI_Wait(&catch_all, MPI_STATUS_IGNORE);
  CHECK(caught == own);
  MPI_Comm_free(&group);
  CHECK(pooled(x.part) == pooled(x.whole));
  CHECK_FAILS(InvalidArgument, "MPI_COMM_NULL", make_communicator(MPI_COMM_NULL));
}

}  // namespace lacuna::test

#include "support/catch.hpp"
#include "support/tensors.hpp"

namespace lacuna::test {
namespace {

const SetOptions box{Domain::bounded(40)};

std::size_t held_bytes() { return memory_usage().live_bytes + memory_usage().cached_bytes; }

Values down_and_up(int rows, std::uint64_t seed) {
  const Instance exec;
  const Geometry down = Geometry::strided(3, 2, 1);
  const auto x = random_tensor<float>(exec, rows, 3, box, seed);
  const auto coarse = convolve(exec, x, unit_weights(3, 4, 3), down);
  return values_of(convolve(exec, coarse, unit_weights(3, 2, 4), down.inverse(), x.coords()));
}

}  // namespace

TEST_CASE("maps and derived sets are freed with their set") {
  const std::size_t before = memory_usage().live_bytes;
  down_and_up(2000, 1);
  CHECK(memory_usage().live_bytes == before);
  CHECK(memory_usage().cached_bytes > 0);
  release_cached_memory();
  CHECK(memory_usage().cached_bytes == 0);
}

TEST_CASE("clearing a set's cache frees what descends from it") {
  const auto x = random_tensor<float>(Instance(), 500, 1, box, 1);
  static_cast<void>(x.coords().lookup(Instance()));
  const std::size_t before = memory_usage().live_bytes;
  const Geometry down = Geometry::strided(2, 2);
  convolve(Instance(), convolve(Instance(), x, unit_weights(2), down), unit_weights(2), down);
  CHECK(memory_usage().live_bytes > before);
  x.coords().clear_cache();
  CHECK(memory_usage().live_bytes == before);
}

TEST_CASE("memory stays flat over frames of changing size") {
  release_cached_memory();
  const auto run_frames = [](int first) {
    for (int frame = first; frame < first + 60; ++frame)
      down_and_up(500 + frame % 60 * 37 % 1000, frame);
  };
  run_frames(0);
  const std::size_t warm = held_bytes();
  run_frames(60);
  CHECK(held_bytes() <= warm + warm / 10);
}

TEST_CASE("a loop that derives each set from the last is not kept alive by its first") {
  const Instance exec;
  const auto first = random_tensor<float>(exec, 100, 1, box, 1);
  auto x = first;
  const auto most_live_bytes = [&](int steps) {
    std::size_t most = 0;
    for (int step = 0; step < steps; ++step) {
      x = upsample(exec, downsample(exec, x, 2), 2);
      most = std::max(most, memory_usage().live_bytes);
    }
    return most;
  };
  const std::size_t early = most_live_bytes(40);
  CHECK(most_live_bytes(200) <= early + early / 10);
}

TEST_CASE("the sets of one step of a long loop stay alive with its input") {
  const Instance exec;
  const auto first = random_tensor<float>(exec, 20, 1, box, 1);
  auto x = first;
  for (int step = 0; step < 40; ++step) {
    const auto coarse = downsample(exec, downsample(exec, x, 2), 2);
    const auto middle = derivation(coarse.coords());
    REQUIRE(middle.has_value());
    x = upsample(exec, coarse, 4);
  }
}

TEST_CASE("blocks are reused among thousands that stay alive") {
  const Instance exec;
  release_cached_memory();
  const auto x = random_tensor<float>(exec, 64, 4, box, 1);
  std::vector<SparseTensor<float>> held(2000, x);
  for (auto& tensor : held) tensor = scale(exec, x, 2);
  const std::size_t full = held_bytes();
  for (int pass = 0; pass < 3; ++pass) {
    for (auto& tensor : held) tensor = scale(exec, tensor, 2);
  }
  CHECK(held_bytes() <= full + full / 10);
  CHECK(values_of(held.front()) == values_of(scale(exec, x, 16)));
}

TEST_CASE("too many rows times their reach are refused before any work") {
  const auto x = random_tensor<float>(Instance(), 40'000, 1, {Domain::bounded(100'000)}, 1);
  set_memory_limit(memory_usage().live_bytes + 1);
  CHECK_FAILS(InvalidArgument, "40000 rows reach up to 1310720000 cells",
              output_coords(Instance(), x.coords(), Geometry::transposed(32, 32)));
  set_memory_limit(0);
}

TEST_CASE("a map onto a target that is gone is dropped") {
  const auto x = random_tensor<float>(Instance(), 500, 1, box, 1);
  const auto onto_new_target = [&](int seed) {
    const auto target = random_tensor<float>(Instance(), 500, 1, box, seed).coords();
    convolve(Instance(), x, unit_weights(3), Geometry::submanifold(3), target);
  };
  onto_new_target(2);
  const std::size_t live = memory_usage().live_bytes;
  for (int seed = 3; seed < 13; ++seed) onto_new_target(seed);
  CHECK(memory_usage().live_bytes < 2 * live);
}

TEST_CASE("a View of a result keeps its memory from being reused") {
  const Matrix<float> kept = random_tensor<float>(Instance(), 100, 4, box, 1).features();
  const Values before = download(kept);
  const auto other = random_tensor<float>(Instance(), 100, 4, box, 2);
  CHECK(other.features().data() != kept.data());
  CHECK(download(kept) == before);
}

TEST_CASE("the on-the-fly algorithm stores no map") {
  const auto x = random_tensor<float>(Instance(), 5000, 1, box, 1);
  static_cast<void>(x.coords().lookup(Instance()));
  const std::size_t before = memory_usage().live_bytes;
  ConvOptions<float> options;
  options.algorithm = Algorithm::on_the_fly;
  convolve(Instance(), x, unit_weights(3), Geometry::submanifold(3), options);
  CHECK(memory_usage().live_bytes == before);
  convolve(Instance(), x, unit_weights(3), Geometry::submanifold(3));
  CHECK(memory_usage().live_bytes > before);
}

TEST_CASE("running out of memory at any point leaves the library usable") {
  const Instance exec;
  const Geometry down = Geometry::strided(3, 2, 1);
  const auto weights = unit_weights(3, 4, 3);
  const Values expected =
      values_of(convolve(exec, random_tensor<float>(exec, 1000, 3, box, 1), weights, down));
  int failures = 0;
  for (std::size_t room = 1; room < 4'000'000; room += room / 4 + 1000) {
    const auto x = random_tensor<float>(exec, 1000, 3, box, 1);
    set_memory_limit(memory_usage().live_bytes + room);
    const std::string error = error_of<OutOfMemory>([&] { convolve(exec, x, weights, down); });
    failures += error.find("out of memory") != std::string::npos ? 1 : 0;
    set_memory_limit(0);
    REQUIRE(values_of(convolve(exec, x, weights, down)) == expected);
  }
  CHECK(failures > 10);
}

TEST_CASE("an allocation that the machine refuses is an error", "[refused]") {
  const auto on_grid = [](Index3 extents) {
    return make_tensor(on_x({0}), {1}, {Domain::bounded(extents)});
  };
  CHECK_FAILS(OutOfMemory, "to_dense: out of memory", to_dense(Instance(), on_grid(100'000)));
  CHECK_FAILS(OutOfMemory, "to_dense: out of memory", to_dense(Instance(), on_grid(2'000'000'000)));
  CHECK(download(to_dense(Instance(), on_grid({2, 1, 1}))) == Values{1, 0});
  CHECK(down_and_up(10, 1).size() == 20);
}

}  // namespace lacuna::test

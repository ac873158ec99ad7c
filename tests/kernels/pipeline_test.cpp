// Small problems that take every kernel with shared memory, in each of its tiles, more than once
// round its stages. A race checker is too slow for the others, and can run these by their tag.

#include "coords/neighbor_table.hpp"
#include "support/catch.hpp"
#include "support/guarded.hpp"
#include "support/int8_check.hpp"

namespace lacuna::test {

FOR_EACH_SCALAR_TAGGED("stages are reused rightly", "[races]") {
  // Taps that share stages, and then taps that fill them, whose filters the copy engine may bring.
  const int filling = sizeof(TestType) == 2 ? 64 : 32;
  check_every_kernel<TestType>(submanifold_case(40, 24, 8));
  check_every_kernel<TestType>(submanifold_case(40, filling, 32));
}

FOR_EACH_SCALAR_TAGGED("the gradient's stages are reused rightly", "[races]") {
  check_every_gradient_kernel<TestType>(submanifold_case(600, 16, 16, 1));
}

TEST_CASE("the gradient's stages are reused rightly in each width of a tile", "[races]") {
  check_every_gradient_kernel<half>(submanifold_case(400, GENERATE(104, 168), 8, 1));
}

TEST_CASE("a block of the narrow kernel shares its weights rightly", "[races]") {
  const Instance exec;
  const int inputs = GENERATE(3, 8);
  const int outputs = GENERATE(1, 3, 5);
  const auto x = random_tensor<float>(exec, 700, inputs, {Domain::bounded(10)}, 1);
  const Weights<float> weights("weights", outputs, 3, 3, 3, inputs);
  fill_random(exec, weights, 2);
  const auto with = [&](Kernel kernel) {
    ConvOptions<float> options;
    options.kernel = kernel;
    return values_of(convolve(exec, x, weights, Geometry::submanifold(3), options));
  };
  const Values expected = with(Kernel::portable);
  compare(with(Kernel::narrow), {expected, Values(expected.size(), 1e-4)}, outputs);
}

TEST_CASE("the strips of a sorted table are scheduled rightly", "[races]") {
  const Instance exec;
  // A solid cube beside lone cells.
  Cells cells;
  for (int i = 0; i < 8'000; ++i) cells.push_back({0, -1 - i / 400, i / 20 % 20, i % 20});
  for (int i = 0; i < 5'000; ++i) cells.push_back({0, 1, i / 100 * 2, i % 100 * 2});
  const CoordinateSet<> set(exec, upload_cells(cells));
  const Geometry cube = Geometry::submanifold(3);
  const auto table = detail::cached_table(exec, set, cube, set);
  const std::int32_t* const schedule =
      table->schedule(exec, table->neighbors({13'000}, cube.taps()));
  if (schedule == nullptr) {
    std::puts("SKIPPED: only CUDA has schedules");
    return;
  }
  constexpr int strip = detail::Neighbors::strip;
  auto slots = download<int>(Vector<const std::int32_t>(schedule, 13'000 / strip + 1));
  for (std::size_t i = 0; i < slots.size(); ++i) slots[i] += strip * static_cast<int>(i);
  CHECK(!std::is_sorted(slots.begin(), slots.end()));
  std::sort(slots.begin(), slots.end() - 1);  // the strip that is not full stays last
  for (std::size_t i = 0; i < slots.size(); ++i) CHECK(slots[i] == strip * static_cast<int>(i));
}

TEST_CASE("stages of int8 are reused rightly", "[races]") {
  check_every_int8_kernel(submanifold_case(40, 64, 8), true);
}

TEST_CASE("a block's stages pass rightly from one tile to its next", "[races]") {
  constexpr int more_than_processors = 150;
  ConvCase test = submanifold_case(20, 16 * more_than_processors, 16 * more_than_processors, 2);
  test.layer.groups = more_than_processors;
  check_every_kernel<half>(test);
}

}  // namespace lacuna::test

// Every kernel, tile, algorithm and scalar against the dense float64 reference.

#include "kernels/dispatch.hpp"
#include "ops/convolve_with_tile.hpp"
#include "support/catch.hpp"
#include "support/conv_case.hpp"
#include "support/guarded.hpp"
#include "support/poison.hpp"
#include "support/tensors.hpp"

namespace lacuna::test {

FOR_EACH_SCALAR("random geometries agree with the dense reference") {
  for (std::uint32_t seed = 0; seed < 96; ++seed) check_every_kernel<TestType>(random_case(seed));
}

FOR_EACH_SCALAR("widths around every tile and vector size are right") {
  const std::vector<std::pair<int, int>> widths = {
      {1, 1},    {5, 5},    {4, 16},    {8, 8},     {9, 32},    {16, 31},
      {33, 48},  {64, 64},  {72, 96},   {128, 1},   {129, 129}, {24, 192},
      {260, 17}, {16, 264}, {128, 288}, {192, 160}, {8, 200}};
  for (const auto& [inputs, outputs] : widths) {
    ConvCase test = submanifold_case(70, inputs, outputs);
    test.has_bias = test.has_residual = true;
    check_every_kernel<TestType>(test);
  }
}

// AMX has code for each multiple of 32 inputs and of 16 outputs, and takes 32 pairs at a time.
TEST_CASE("bfloat16 is right at every depth over several rounds of pairs") {
  for (int i = 0; i < 8; ++i)
    check_every_kernel<bfloat16>(submanifold_case(100, 32 * i + 22, 16 * (i % 4) + 9, 1));
}

FOR_EACH_SCALAR("few channels are right at every width and alignment") {
  const std::vector<std::pair<int, int>> widths = {
      {1, 1}, {1, 2}, {2, 1},  {2, 2},  {3, 3},  {4, 1},  {4, 4},  {1, 8},
      {6, 4}, {8, 8}, {12, 5}, {7, 16}, {16, 9}, {8, 32}, {2, 19}, {5, 24}};
  for (const auto& [inputs, outputs] : widths) {
    ConvCase test = submanifold_case(300, inputs, outputs);
    std::mt19937 random(inputs);
    // The larger set fills several blocks of a CPU's kernel.
    test.cells = inputs == 3 ? random_cells(random, 2301, 1, Index3(0), Index3(14))
                             : random_cells(random, 300, 1, Index3(0), Index3(7));
    test.has_bias = test.has_residual = true;
    test.is_misaligned = outputs % 2 == 1;
    test.activation = Activation::relu();
    check_every_kernel<TestType>(test);
    check_every_gradient_kernel<TestType>(test);
  }
}

// Rows in order are read by their distances, and shuffled ones by their numbers. On the fly, the
// rows take two pieces.
TEMPLATE_TEST_CASE("few channels on a large set keep their bits as its map is used again", "",
                   float, half) {
  const Instance exec;
  const PoisonedMemory poisoned;
  constexpr bool is_half = std::is_same_v<TestType, half>;
  constexpr int channels = is_half ? 5 : 1;  // the first takes tensor cores, where there are any
  Cells cells;
  for (int i = 0; i < 170'000; ++i) {
    if (i % 37 != 0) cells.push_back({0, i / 2500, i / 50 % 50, i % 50});
  }
  std::shuffle(cells.begin() + 100'000, cells.end(), std::mt19937(1));
  const SparseTensor<TestType> x(make_set(cells, {}),
                                 Matrix<TestType>("x", cells.size(), channels));
  const Weights<TestType> weights("weights", channels, 3, 3, 3, channels);
  fill_random(exec, x.features(), 1);
  fill_random(exec, weights, 2);
  const Geometry cube = Geometry::submanifold(3);
  const auto with = [&](Kernel kernel, Algorithm algorithm) {
    ConvOptions<TestType> options;
    options.kernel = kernel;
    options.algorithm = algorithm;
    return values_of(convolve(exec, x, weights, cube, options));
  };
  const Values expected = with(Kernel::narrow, Algorithm::on_the_fly);
  // The sums stay below 32, where halves lie 2^-6 apart.
  const Values tolerance(expected.size(), is_half ? 0x1p-6 : 1e-5);
  compare(expected, {with(Kernel::portable, Algorithm::precomputed), tolerance}, channels);
  for (int use = 0; use < 5; ++use) {
    const bool is_equal = with(Kernel::narrow, Algorithm::precomputed) == expected;
    CHECK(is_equal);
  }
  const auto gradient = [&](Algorithm algorithm) {
    const auto sums =
        convolve_weight_gradient(exec, x, x, cube, {1, false, algorithm, Kernel::narrow});
    return values_of(make_row_tensor(exec, Matrix<float>(sums.data(), sums.size(), 1)));
  };
  CHECK(gradient(Algorithm::precomputed) == gradient(Algorithm::on_the_fly));
}

// On a CPU, rows in order are read by offsets. Those that read across the periodic end are not, and
// nor are any of a shuffled set.
TEMPLATE_TEST_CASE("one channel on a large set keeps its bits as its map is used again", "", double,
                   float, half) {
  const Instance exec;
  const PoisonedMemory poisoned;
  Cells cells;
  for (int i = 0; i < 140'000; ++i) {
    if (i % 41 != 0) cells.push_back({0, i / 2500, i / 50 % 50, i % 50});
  }
  const Weights<TestType> weights("weights", 1, 3, 3, 3, 1);
  fill_random(exec, weights, 2);
  const auto check = [&](const Domain& domain) {
    const SparseTensor<TestType> x(make_set(cells, {domain}),
                                   Matrix<TestType>("x", cells.size(), 1));
    fill_random(exec, x.features(), 1);
    const auto with = [&](Algorithm algorithm) {
      ConvOptions<TestType> options;
      options.algorithm = algorithm;
      return values_of(convolve(exec, x, weights, Geometry::submanifold(3), options));
    };
    const Values expected = with(Algorithm::on_the_fly);
    for (int use = 0; use < 5; ++use) {
      const bool is_equal = with(Algorithm::precomputed) == expected;
      CHECK(is_equal);
    }
  };
  check({});
  check(Domain::periodic({56, 50, 50}));
  std::shuffle(cells.begin(), cells.end(), std::mt19937(1));
  check({});
}

FOR_EACH_SCALAR("row counts around every tile size are right") {
  for (const int rows : {0, 1, 31, 33, 63, 64, 65, 127, 128, 129, 191, 193, 255, 256, 257, 1100}) {
    check_every_kernel<TestType>(submanifold_case(rows, 16, 16));
    if (sizeof(TestType) == 2) check_every_kernel<TestType>(submanifold_case(rows, 8, 8));
  }
}

FOR_EACH_SCALAR("kernels of more than 32 taps are right") {
  for (const int kernel : {4, 7, 9})
    check_every_kernel<TestType>(submanifold_case(140, 8, 8, kernel));
}

FOR_EACH_SCALAR("4096 channels are right") {
  check_every_kernel<TestType>(submanifold_case(6, 4096, 8, 2));
  check_every_kernel<TestType>(submanifold_case(6, 8, 4099, 2));
}

FOR_EACH_SCALAR("wide groups and depthwise layers are right") {
  for (const auto& [groups, inputs, outputs] : std::vector<std::array<int, 3>>{{2, 128, 144},
                                                                               {300, 300, 300},
                                                                               {64, 64, 64},
                                                                               {20, 20, 40},
                                                                               {64, 128, 128},
                                                                               {6, 18, 30}}) {
    ConvCase test = submanifold_case(70, inputs, outputs);
    test.layer.groups = groups;
    test.has_bias = test.has_residual = true;
    check_every_kernel<TestType>(test);
  }
}

// On Hopper each block then has several tiles, and the copy engine brings the filters.
TEMPLATE_TEST_CASE("wide layers of many tiles are exact on small integers", "", float, half,
                   bfloat16) {
  const Instance exec;
  constexpr int rows = 9000;
  constexpr int inputs = 64;
  constexpr int outputs = on_cpu ? 32 : 2 * 800;
  const auto set = random_tensor<float>(exec, rows, 1, {Domain::bounded(40)}, 1).coords();
  std::mt19937 random(1);
  const auto integers = [&](int count) {
    Values values(count);
    for (double& value : values) value = pick(random, -1, 1);
    return values;
  };
  for (const int groups : {1, 2}) {
    const int k = 2 + groups;
    const Geometry geometry = Geometry::submanifold(k);
    const SparseTensor<TestType> x(
        set, upload<Matrix<TestType>>(integers(rows * inputs * groups), rows, inputs * groups));
    const auto weights =
        upload<Weights<TestType>>(integers(outputs * k * k * k * inputs), outputs, k, k, k, inputs);
    const SparseTensor<TestType> y(set, Matrix<TestType>("y", rows, outputs));
    const auto bytes_with = [&](Kernel kernel, std::optional<std::size_t> tile) {
      ConvOptions<TestType> options;
      options.groups = groups;
      options.allow_tf32 = true;
      options.kernel = kernel;
      Kokkos::deep_copy(y.features(), TestType(NAN));
      detail::convolve_with_tile(exec, x, weights, geometry, y, options, tile);
      const auto copy = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), y.features());
      return std::string(reinterpret_cast<const char*>(copy.data()),
                         copy.size() * sizeof(TestType));
    };
    // The portable kernel shares no code with the others.
    const auto kernels = available_kernels<TestType>(exec, true);
    const std::string expected = bytes_with(Kernel::portable, std::nullopt);
    const std::size_t tiles =
        detail::tiles_of(kernels.front(), detail::scalar_type_of<TestType>).size();
    for (std::size_t tile = 0; tile < std::max<std::size_t>(tiles, 1); ++tile) {
      CAPTURE(k, tile);
      const bool is_exact = bytes_with(kernels.front(), tile) == expected;
      CHECK(is_exact);
    }
  }
}

TEST_CASE("a set large enough for its rows to be sorted twice is right") {
  const Instance exec;
  const auto x = random_tensor<half>(exec, 270'000, 16, {Domain::bounded(100)}, 1);
  const Weights<half> weights("weights", 16, 3, 3, 3, 16);
  fill_random(exec, weights, 2);
  const auto with = [&](Algorithm algorithm) {
    ConvOptions<half> options;
    options.algorithm = algorithm;
    return values_of(convolve(exec, x, weights, Geometry::submanifold(3), options));
  };
  const bool is_equal = with(Algorithm::precomputed) == with(Algorithm::on_the_fly);
  CHECK(is_equal);
}

TEST_CASE("every tile keeps its bits on a sorted table of many uneven tiles") {
  const Instance exec;
  // A solid cube beside dust, with spare rows that only the device knows of.
  Cells cells;
  for (int i = 0; i < 27'000; ++i) cells.push_back({0, -1 - i / 900, i / 30 % 30, i % 30});
  std::mt19937 random(1);
  for (const Cell& cell : random_cells(random, on_cpu ? 999 : 300'001, 1, 0, 150))
    cells.push_back(cell);
  const auto rows = upload<Vector<std::int32_t>>(std::vector<std::size_t>{cells.size()}, 1);
  const std::size_t active = cells.size() * 16;
  cells.resize(cells.size() + 700);
  SetOptions options;
  options.defer_checks = true;
  const CoordinateSet<> set(exec, upload_cells(cells), DeviceCount<>(rows.data()), options);
  const SparseTensor<half> x(set, Matrix<half>("x", cells.size(), 16));
  const SparseTensor<half> y(set, Matrix<half>("y", cells.size(), 16));
  fill_random(exec, x.features(), 1);
  for (const int kernel : {3, 5}) {
    const Weights<half> weights("weights", 16, kernel, kernel, kernel, 16);
    fill_random(exec, weights, 2);
    KernelChoice choice;
    const auto with = [&](Algorithm algorithm, std::optional<std::size_t> tile) {
      ConvOptions<half> settings;
      settings.algorithm = algorithm;
      settings.report = &choice;
      Kokkos::deep_copy(y.features(), half(NAN));
      detail::convolve_with_tile(exec, x, weights, Geometry::submanifold(kernel), y, settings,
                                 tile);
      return download<float>(Vector<half>(y.features().data(), active));
    };
    const auto expected = with(Algorithm::on_the_fly, std::nullopt);
    const std::size_t tiles = detail::tiles_of(choice.kernel, detail::ScalarType::f16).size();
    for (std::size_t tile = 0; tile < std::max<std::size_t>(tiles, 1); ++tile) {
      CAPTURE(kernel, tile);
      const bool is_equal = with(Algorithm::precomputed, tile) == expected;
      CHECK(is_equal);
    }
  }
}

TEST_CASE("a set large enough for its rows to be sorted is right") {
  ConvCase test = submanifold_case(33000, 16, 16);
  test.has_residual = true;
  check_every_kernel<half>(test);
  test.layer.groups = 16;
  check_every_kernel<double>(test);
}

}  // namespace lacuna::test

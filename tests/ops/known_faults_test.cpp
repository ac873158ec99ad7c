// Kinds of fault that users have met in other sparse convolution libraries. Unless stated: one
// channel, weights of 1, and no bias.

#include "core/reductions.hpp"
#include "support/catch.hpp"
#include "support/conv_case.hpp"

#include <unistd.h>

namespace lacuna::test {
namespace {

const Geometry same = Geometry::submanifold(3);

SparseTensor<float> sum_over(const SparseTensor<float>& x, const Geometry& geometry) {
  return convolve(Instance(), x, unit_weights(geometry.kernel()), geometry);
}

template <class T>
SparseTensor<T> ones_on(const CoordinateSet<>& set, int channels) {
  const Matrix<T> features(Kokkos::view_alloc(Kokkos::WithoutInitializing, "ones"), set.capacity(),
                           channels);
  Kokkos::deep_copy(features, T(1));
  return {set, features};
}

template <class T>
std::int64_t count_unequal(const SparseTensor<T>& y, float expected) {
  const T* const values = y.features().data();
  std::int64_t count = 0;
  Kokkos::parallel_reduce(
      Kokkos::RangePolicy<Kokkos::IndexType<std::int64_t>>(0, y.features().size()),
      KOKKOS_LAMBDA(std::int64_t i, std::int64_t & sum) { sum += values[i] == expected ? 0 : 1; },
      count);
  return count;
}

CoordinateSet<> isolated_voxels(int rows) {
  const Matrix<std::int32_t> cells("cells", rows, 4);
  Kokkos::parallel_for(
      rows, KOKKOS_LAMBDA(int row) { cells(row, 3) = 2 * row; });
  return {Instance(), cells};
}

}  // namespace

TEST_CASE("a tensor without rows convolves to one without rows") {
  const auto x = make_tensor({}, {}, {Domain::bounded(8)});
  for (const Geometry& geometry : {same, Geometry::strided(3, 2, 1), Geometry::transposed(4, 2)}) {
    const auto y = convolve(Instance(), x, unit_weights(geometry.kernel(), 3), geometry);
    CHECK(y.coords().coordinates().extent(0) == 0);
    CHECK(y.features().extent(0) == 0);
    CHECK(y.channels() == 3);
  }
  const auto target = make_set(on_x({1, 2}));
  CHECK(values_of(convolve(Instance(), x, unit_weights(3), same, target)) == Values{0, 0});
}

TEST_CASE("a stride may drop every point") {
  const auto x = make_tensor({{0, 7, 153, 142}}, {1}, {Domain::bounded({8, 200, 200})});
  const auto empty = sum_over(x, Geometry::strided(3, 2, {0, 1, 1}));
  CHECK(empty.rows(Instance()) == 0);
  CHECK(empty.coords().domain() == Domain::bounded({3, 100, 100}));
  CHECK(sum_over(empty, same).rows(Instance()) == 0);
  CHECK(cells_of(sum_over(x, Geometry::strided(3, 2, 1)).coords()) ==
        Cells{{0, 3, 76, 71}, {0, 3, 77, 71}});
}

TEST_CASE("a grid of depth 1 cannot shrink to depth 0") {
  const auto x = make_tensor({{0, 0, 2, 2}}, {1}, {Domain::bounded({1, 124, 124})});
  CHECK_FAILS(InvalidArgument, "output extent on axis 0 is 0",
              sum_over(x, Geometry::strided(3, 2, {0, 1, 1})));
  const auto y = sum_over(x, Geometry::strided({1, 3, 3}, {1, 2, 2}, {0, 1, 1}));
  CHECK(y.coords().domain() == Domain::bounded({1, 62, 62}));
  CHECK(cells_of(y.coords()) == Cells{{0, 0, 1, 1}});
}

TEST_CASE("any pair of channel counts has a kernel") {
  for (const auto& [in, out] : {std::pair{9, 32}, {128, 1}, {3, 7}, {4096, 4096}}) {
    const auto x = ones_on<half>(make_set(on_x({0})), in);
    const Geometry geometry = Geometry::submanifold(in == 4096 ? 1 : 3);
    const auto y =
        convolve(Instance(), x, unit_weights<half>(geometry.kernel(), out, in), geometry);
    CHECK(values_of(y) == Values(out, in));
  }
}

TEST_CASE("inverse convolution returns to the same rows") {
  const Geometry down = Geometry::strided(2, 2);
  const auto x = make_tensor(on_x({0, 1, 5}), {1, 2, 4}, {Domain::bounded(8)});
  const auto coarse = sum_over(x, down);
  CHECK(cells_of(coarse.coords()) == on_x({0, 2}));
  CHECK(values_of(coarse) == Values{3, 4});
  const auto up = convolve(Instance(), coarse, unit_weights(2), down.inverse(), x.coords());
  CHECK(same_coords(up, x));
  CHECK(values_of(up) == Values{3, 3, 4});
}

TEST_CASE("output cells do not depend on the extent") {
  Cells expected;
  for (int i = 0; i < 8; ++i) expected.push_back({0, 570 + i / 4, 560 + i / 2 % 2, 512 + i % 2});
  for (const int extent : {1224, 1324}) {
    const auto x = make_tensor({{0, 285, 280, 256}}, {1}, {Domain::bounded(extent)});
    CHECK(cells_of(sum_over(x, Geometry::transposed(2, 2)).coords()) == expected);
  }
}

TEST_CASE("features may pass 2 GiB and 2^31 values", "[large]") {
  if (sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) < std::int64_t{12} << 30) {
    std::puts("SKIPPED: this needs a machine with 12 GiB of memory");
    return;
  }
  for (const int rows : {7'342'720, 11'200'000}) {
    const auto x = ones_on<half>(isolated_voxels(rows), 192);
    // A wrapped offset would land on an earlier row, so the last differs from all of them.
    Kokkos::deep_copy(Kokkos::subview(x.features(), rows - 1, Kokkos::ALL), half(2));
    const Geometry geometry = Geometry::submanifold({1, 1, 3});
    const auto y = convolve(Instance(), x, unit_weights<half>({1, 1, 3}, 96, 192), geometry);
    CHECK(count_unequal(y, 192) == 96);
    CHECK(download(Kokkos::subview(y.features(), rows - 1, Kokkos::ALL)) == Values(96, 384));
    release_cached_memory();
  }
}

TEST_CASE("different kernels on one tensor never share a map") {
  const auto x = make_tensor({{0, 1, 1, 1}, {0, 0, 1, 1}, {0, 1, 0, 1}}, {1, 2, 4});
  CHECK(values_of(sum_over(x, Geometry::submanifold({1, 1, 3}))) == Values{1, 2, 4});
  CHECK(values_of(sum_over(x, Geometry::submanifold({1, 3, 3}))) == Values{5, 2, 5});
  CHECK(values_of(sum_over(x, same)) == Values{7, 7, 7});
  CHECK(values_of(sum_over(x, Geometry::submanifold(3, 2))) == Values{1, 2, 4});
}

TEMPLATE_TEST_CASE("identical calls give identical bits and row order", "[repeated]", float, half) {
  const Instance exec;
  const Weights<TestType> weights("weights", 32, 3, 3, 3, 32);
  fill_random(exec, weights, 2, 0.1);
  const auto run = [&] {
    const auto x = random_tensor<TestType>(exec, 100'000, 32, {Domain::bounded(64)}, 1);
    const auto y =
        convolve(exec, convolve(exec, x, weights, same), weights, Geometry::strided(3, 2, 1));
    return std::make_pair(cells_of(y.coords()), values_of(y));
  };
  const auto first = run();
  int differing = 0;
  for (int i = 1; i < 20; ++i) differing += run() == first ? 0 : 1;
  CHECK(differing == 0);
}

TEST_CASE("a solid block gives exact sums on every kernel every time", "[repeated]") {
  const auto x = ones_on<half>(
      random_tensor<half>(Instance(), 32768, 1, {Domain::bounded(32)}, 1).coords(), 128);
  const auto weights = unit_weights<half>(2, 128, 128);
  ConvOptions<half> options;
  for (const Kernel kernel : available_kernels<half>(Instance())) {
    options.kernel = kernel;
    for (int run = 0; run < (on_cpu ? 2 : 40); ++run) {
      options.algorithm = run % 2 == 0 ? Algorithm::precomputed : Algorithm::on_the_fly;
      const auto y = convolve(Instance(), x, weights, Geometry::strided(2, 2), options);
      CHECK(y.rows(Instance()) == 4096);
      CHECK(count_unequal(y, 1024) == 0);
    }
  }
}

TEST_CASE("half products are summed in float") {
  const auto x = make_tensor<half>(on_x({0}), Values(4, 256), {}, 4);
  const auto weights = upload<Weights<half>>(Values{256, 256, -256, -256}, 1, 1, 1, 1, 4);
  ConvOptions<half> options;
  for (const Kernel kernel : available_kernels<half>(Instance())) {
    options.kernel = kernel;
    CHECK(values_of(convolve(Instance(), x, weights, Geometry::submanifold(1), options)) ==
          Values{0});
  }
}

TEST_CASE("weights are indexed by output and tap and input") {
  const auto pointwise = upload<Weights<float>>(Values{1, 2, 3, 4, 5, 6}, 2, 1, 1, 1, 3);
  const auto x = make_tensor(on_x({0}), {1, 0, 0}, {}, 3);
  CHECK(values_of(convolve(Instance(), x, pointwise, Geometry::submanifold(1))) == Values{1, 4});

  const Weights<float> weights("weights", 32, 3, 3, 3, 16);
  Kokkos::deep_copy(Kokkos::subview(weights, 7, 2, 1, 1, 5), 1.0F);
  Values features(32);
  features[16 + 5] = 1;
  Values expected(64);
  expected[7] = 1;
  CHECK(values_of(convolve(Instance(), make_tensor(on_x({0, 1}), features, {}, 16), weights,
                           same)) == expected);
}

TEST_CASE("a periodic axis wraps round") {
  const Geometry along_x = Geometry::submanifold({3, 1, 1});
  CHECK(values_of(sum_over(make_tensor(on_x({0, 3}), {1, 2}, {Domain::periodic(4)}), along_x)) ==
        Values{3, 3});
  CHECK(values_of(sum_over(make_tensor(on_x({0, 3}), {1, 2}, {Domain::bounded(4)}), along_x)) ==
        Values{1, 2});
}

}  // namespace lacuna::test

// A time loop refills its buffers, and earlier results must not change with them.

#include "support/catch.hpp"
#include "support/tensors.hpp"

namespace lacuna::test {
namespace {

const SetOptions line{Domain::bounded({8, 1, 1})};

void refill(const Matrix<std::int32_t>& cells, const std::vector<std::int32_t>& xs) {
  Kokkos::deep_copy(cells, upload_cells(on_x(xs)));
}

}  // namespace

TEST_CASE("a set keeps its cells when the caller refills their buffer") {
  const Instance exec;
  SetOptions options = line;
  options.defer_checks = GENERATE(false, true);
  const Repeats repeats = GENERATE(Repeats::error, Repeats::sum);
  const auto cells = upload_cells(on_x({0, 1, 2}));
  const auto tensor = [&](const Values& values) {
    return make_sparse_tensor(exec, cells, upload<Matrix<float>>(values, 3, 1), options, repeats);
  };
  const auto before = tensor({1, 2, 4});
  refill(cells, {2, 3, 7});
  const auto now = tensor({10, 20, 40});
  refill(cells, {-5, 1 << 30, -5});

  CHECK(cells_of(before.coords()) == on_x({0, 1, 2}));
  CHECK(download(to_dense(exec, subtract(exec, now, before))) ==
        Values{-1, -2, 6, 20, 0, 0, 0, 40});
  CHECK(values_of(reindex(exec, before, now.coords())) == Values{4, 0, 0});
  CHECK(values_of(convolve(exec, before, unit_weights(3), Geometry::submanifold(3))) ==
        Values{3, 7, 6});
}

TEST_CASE("a deferred fault names the row as it was given") {
  const auto cells = upload_cells(on_x({0, 9, 2, 3}));
  const auto count = upload<Vector<std::int32_t>>(Values{3}, 1);
  const CoordinateSet<> set(Instance(), cells, DeviceCount<>(count.data()),
                            {line.domain, 1, 1, true});
  refill(cells, {0, 1, 2, 3});
  CHECK_FAILS(InvalidArgument, "row 1, (0, 9, 0, 0), is outside", set.rows(Instance()));
}

TEST_CASE("a tensor from pointers outlives their arrays") {
  const auto x = [] {
    const auto cells = upload_cells(on_x({0, 1, 2}));
    const auto values = upload<Matrix<float>>(Values{1, 2, 4}, 3, 1);
    auto made = make_sparse_tensor(Instance(), cells.data(), values.data(), 3, 1, line);
    refill(cells, {5, 6, 7});
    Kokkos::deep_copy(values, -1.0F);
    return made;
  }();
  CHECK(download(to_dense(Instance(), x)) == Values{1, 2, 4, 0, 0, 0, 0, 0});
}

TEST_CASE("a 2:4 mask keeps its tiles when the caller refills their buffer") {
  const auto tiles = upload<Matrix<std::uint16_t>>(Values{0xcc33}, 1, 1);
  const StructuredMask<> mask(Instance(), 4, 4, tiles);
  Kokkos::deep_copy(tiles, std::uint16_t{0x33cc});
  CHECK(download(mask.tiles()) == Values{0xcc33});
}

TEST_CASE("memory is shared on request, and the request does not pass to other sets") {
  const auto cells = upload_cells(on_x({0, 1, 2}));
  const auto values = upload<Matrix<float>>(Values{1, 2, 4}, 3, 1);
  SetOptions options;
  options.memory = Memory::share;
  const auto x = make_sparse_tensor(Instance(), cells.data(), values.data(), 3, 1, options);
  CHECK(x.coords().coordinates().data() == cells.data());
  CHECK(x.features().data() == values.data());
  const auto batch = collate<float, DefaultDevice>(Instance(), {x});
  refill(cells, {5, 6, 7});
  CHECK(cells_of(batch.coords()) == on_x({0, 1, 2}));
}

}  // namespace lacuna::test

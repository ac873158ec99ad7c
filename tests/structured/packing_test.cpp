#include <lacuna/matrix/structured.hpp>

#include "support/conv_case.hpp"
#include "support/guarded.hpp"

namespace lacuna::test {
namespace {

using Tile = std::array<double, 16>;

/// Found by counting, with none of the library's bit tricks.
std::vector<unsigned> all_patterns() {
  std::vector<unsigned> patterns;
  for (unsigned bits = 0; bits < 65536; ++bits) {
    std::array<int, 8> counts = {};
    for (int i = 0; i < 16; ++i) {
      counts[i / 4] += static_cast<int>(bits >> i & 1);
      counts[4 + i % 4] += static_cast<int>(bits >> i & 1);
    }
    if (std::count(counts.begin(), counts.end(), 2) == 8) patterns.push_back(bits);
  }
  return patterns;
}

double kept_by(unsigned pattern, const Tile& tile) {
  double sum = 0;
  for (int i = 0; i < 16; ++i) sum += (pattern >> i & 1) * std::abs(tile[i]);
  return sum;
}

/// The magnitude that the mask keeps, and the most that any could.
std::pair<double, double> score(const StructuredMask<>& mask, const Values& values) {
  static const std::vector<unsigned> patterns = all_patterns();
  REQUIRE(patterns.size() == 90);
  const auto tiles = download<unsigned>(mask.tiles());
  const std::size_t across = mask.tiles().extent(1);
  std::pair<double, double> sums;
  for (std::size_t t = 0; t < tiles.size(); ++t) {
    Tile tile = {};
    for (std::size_t i = 0; i < 16; ++i) {
      const auto row = static_cast<std::int64_t>(t / across * 4 + i / 4);
      const auto column = static_cast<std::int64_t>(t % across * 4 + i % 4);
      if (row < mask.rows() && column < mask.columns())
        tile[i] = values[row * mask.columns() + column];
    }
    REQUIRE(std::count(patterns.begin(), patterns.end(), tiles[t]) == 1);
    double best = 0;
    for (const unsigned pattern : patterns) best = std::max(best, kept_by(pattern, tile));
    sums = {sums.first + kept_by(tiles[t], tile), sums.second + best};
  }
  return sums;
}

Values mask_by_hand(const StructuredMask<>& mask, Values values) {
  const auto tiles = download<unsigned>(mask.tiles());
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::size_t row = i / mask.columns();
    const std::size_t column = i % mask.columns();
    if ((tiles[row / 4 * mask.tiles().extent(1) + column / 4] >> (row % 4 * 4 + column % 4) & 1) ==
        0)
      values[i] = 0;
  }
  return values;
}

/// By the layout that the header documents.
template <class T>
Values unpack_by_hand(const PackedMatrix<T>& packed) {
  const Values values = download(packed.values);
  const auto metadata = download<unsigned>(packed.metadata);
  const std::size_t quads = (packed.columns + 3) / 4;
  REQUIRE(values.size() == packed.rows * 2 * quads);
  Values dense(packed.rows * packed.columns);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::size_t row = i / 2 / quads;
    const unsigned code = metadata[row / 4 * quads + i / 2 % quads] >> row % 4 * 4 & 15;
    const auto column =
        static_cast<std::int64_t>(i / 2 % quads * 4 + (i % 2 == 0 ? code % 4 : code / 4));
    if (code % 4 >= code / 4 || (column >= packed.columns && values[i] != 0)) FAIL("value " << i);
    if (column < packed.columns) dense[row * packed.columns + column] = values[i];
  }
  return dense;
}

Values transpose(const Values& values, std::size_t rows, std::size_t columns) {
  Values result(values.size());
  for (std::size_t i = 0; i < values.size(); ++i)
    result[i % columns * rows + i / columns] = values[i];
  return result;
}

/// Few distinct values, so that there are ties and empty rows.
Values small_numbers(std::mt19937& random, std::size_t count, int limit) {
  Values values(count);
  for (double& value : values) value = pick(random, -limit, limit);
  return values;
}

template <class T, class View>
void check_forms(const StructuredMask<>& mask, const View& view, const Values& values) {
  const Instance exec;
  const Values expected = mask_by_hand(mask, values);
  const StructuredMatrix<T> both = apply_mask(exec, mask, view);
  const Matrix<T> dense = masked(exec, mask, view);
  CHECK((download(dense) == expected));
  CHECK((unpack_by_hand(both.packed) == expected));
  CHECK((unpack_by_hand(both.transposed) == transpose(expected, mask.rows(), mask.columns())));
  CHECK((download(unpack(exec, both.packed)) == expected));
  CHECK((unpack_by_hand(pack(exec, dense)) == expected));
  CHECK(is_2_4(exec, dense));
  CHECK((download(unpack(exec, prune_2_4(exec, dense).packed)) == expected));
}

}  // namespace

TEMPLATE_TEST_CASE("any shape and layout is pruned and packed both ways", "", double, float, half,
                   bfloat16, std::int8_t) {
  using T = TestType;
  std::mt19937 random(1);
  for (const auto& [rows, columns] : std::vector<std::pair<int, int>>{{0, 0},
                                                                      {0, 8},
                                                                      {16, 0},
                                                                      {1, 1},
                                                                      {3, 5},
                                                                      {4, 4},
                                                                      {16, 8},
                                                                      {17, 9},
                                                                      {66, 131},
                                                                      {272, 264}}) {
    CAPTURE(rows, columns);
    const std::size_t count = std::size_t{1} * rows * columns;
    const Values first = small_numbers(random, count, rows % 2 == 0 ? 100 : 1);
    const auto matrix = upload<Matrix<T>>(first, rows, columns);
    const StructuredMask<> mask = choose_mask(Instance(), matrix);
    const auto [kept, best] = score(mask, first);
    CHECK(kept == best);
    check_forms<T>(mask, matrix, first);

    const Values other = small_numbers(random, count, 100);
    using ColumnMajor = Kokkos::View<T**, Kokkos::LayoutLeft, DefaultDevice>;
    check_forms<T>(mask, upload<ColumnMajor>(transpose(other, rows, columns), rows, columns),
                   other);
    for (const int margin : {1, 8}) {
      Values wide(std::size_t{1} * rows * (columns + margin), 111);
      for (std::size_t i = 0; i < count; ++i) wide[i + (i / columns + 1) * margin] = other[i];
      const auto whole = upload<Matrix<T>>(wide, rows, columns + margin);
      check_forms<T>(mask, Kokkos::subview(whole, Kokkos::ALL, std::pair(margin, margin + columns)),
                     other);
    }
  }
}

TEST_CASE("the mask of a Gaussian matrix keeps what the best of the 90 patterns would") {
  std::mt19937 random(2);
  std::normal_distribution<float> gauss;
  Values values(std::size_t{256} * 256);
  for (double& value : values) value = half(gauss(random));
  const auto matrix = upload<Matrix<half>>(values, 256, 256);
  const StructuredMask<> mask = choose_mask(Instance(), matrix);
  const auto [kept, best] = score(mask, values);
  std::printf("kept %.7f of the best\n", kept / best);
  CHECK(kept >= (1 - 1e-6) * best);
  const auto on_host = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), matrix);
  CHECK((download(choose_mask(Exec<HostDevice>(), on_host).tiles()) == download(mask.tiles())));
}

TEST_CASE("NaN, infinity and the tiniest values are kept where they can be") {
  const Values values = {NAN, 0, 0, 1e-30, 0, HUGE_VAL, 0, 0, 0, 0, 0, 0, 0, 0, -1e30, 0};
  const auto matrix = upload<Matrix<float>>(values, 4, 4);
  const Values kept = download(unpack(Instance(), prune_2_4(Instance(), matrix).packed));
  CHECK((std::isnan(kept[0]) && kept[3] > 0 && std::isinf(kept[5]) && kept[14] < 0));
  const StructuredMask<> corner(Instance(), 4, 4,
                                upload<Matrix<std::uint16_t>>(Values{0x33cc}, 1, 1));
  CHECK(download(masked(Instance(), corner, matrix))[0] == 0);
}

TEST_CASE("patterns are checked, and faults are named") {
  const Instance exec;
  const auto rows_only = upload<Matrix<half>>(Values{1, 1, -0.0, 0, 1, 0, 1, 0, 1, 0, 0, 1}, 3, 4);
  CHECK(is_2_4(exec, rows_only, Along::rows));
  CHECK_FALSE(is_2_4(exec, rows_only));
  const auto crowded =
      upload<Matrix<std::int8_t>>(Values{0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 1, -128, 1}, 2, 7);
  CHECK_FALSE(is_2_4(exec, crowded, Along::rows));
  CHECK_FAILS(InvalidArgument, "row 1 has more than two non-zeros in the four columns from 4",
              pack(exec, crowded));
  CHECK_FAILS(InvalidArgument, "got a 2 x 7 matrix, expected the mask's 3 x 4",
              apply_mask(exec, choose_mask(exec, rows_only), crowded));

  const auto tiles = upload<Matrix<std::uint16_t>>(Values{0x33cc, 0x3333}, 1, 2);
  CHECK_FAILS(InvalidArgument, "tile (0, 1) does not keep two",
              StructuredMask<>(exec, 4, 8, tiles));
  CHECK_FAILS(InvalidArgument, "got 1 x 2 tiles for a 5 x 8 matrix",
              StructuredMask<>(exec, 5, 8, tiles));
  PackedMatrix<half> packed = pack(exec, rows_only);
  packed.columns = 5;
  CHECK_FAILS(InvalidArgument, "got a packed 3 x 5 matrix with 3 x 2 values", unpack(exec, packed));
}

}  // namespace lacuna::test

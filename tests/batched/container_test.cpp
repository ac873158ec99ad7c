// Making a batch, and what is said about bad input.

#include "batched/dense_batch.hpp"

namespace lacuna::test {
namespace {

using Pattern = batched::Pattern<>;
using Blocks = Kokkos::View<double***, Kokkos::LayoutRight, DefaultDevice>;

Pattern pattern_of(const Shape& shape, const Indices& offsets, const Indices& columns) {
  return {Instance(), shape, upload<Vector<std::int32_t>>(offsets, offsets.size()),
          upload<Vector<std::int32_t>>(columns, columns.size())};
}

template <class T = double>
Matrices<T> sum_of(const Shape& shape, const Indices& indices, const Values& values,
                   int width = 3) {
  return batched::from_triplets(
      Instance(), shape, upload<Matrix<std::int32_t>>(indices, indices.size() / width, width),
      upload<Vector<T>>(values, values.size()));
}

struct Triplets {
  Indices indices;
  int width;
  Values values;
  std::size_t pieces;  ///< the values of all matrices, in units
};

/// Lists the stored pieces of `a` that have the size `unit`, shuffled. Some come as two halves.
Triplets triplets_of(const DenseBatch& a, batched::Block unit) {
  struct Piece {
    int matrix, row, column;
    double share;
  };
  const bool is_shared = a.shape.patterns == Patterns::shared;
  std::mt19937 random(7);
  std::vector<Piece> pieces;
  a.for_each([&](int matrix, int row, int column) {
    if (!a(matrix, row, column).is_stored || (is_shared && matrix > 0)) return;
    if (row % unit.rows != 0 || column % unit.columns != 0) return;
    const int copies = random() % 3 == 0 ? 2 : 1;
    pieces.insert(pieces.end(), copies, {matrix, row, column, 1.0 / copies});
  });
  std::shuffle(pieces.begin(), pieces.end(), random);

  const std::size_t passes = is_shared ? a.shape.matrices : 1;
  Triplets list{{}, is_shared ? 2 : 3, {}, passes * pieces.size()};
  for (const Piece& piece : pieces) {
    if (!is_shared) list.indices.push_back(piece.matrix);
    list.indices.insert(list.indices.end(), {piece.row / unit.rows, piece.column / unit.columns});
  }
  for (std::size_t i = 0; i < list.pieces; ++i) {
    const Piece& piece = pieces[i % pieces.size()];
    for (int k = 0; k < unit.rows * unit.columns; ++k) {
      list.values.push_back(piece.share * a(piece.matrix + i / pieces.size(),
                                            piece.row + k / unit.columns,
                                            piece.column + k % unit.columns)
                                              .value);
    }
  }
  return list;
}

}  // namespace

TEST_CASE("a batch worked by hand has its values by matrix, row and column") {
  const auto a =
      sum_of({2, 2, 3}, {1, 0, 2, 0, 1, 1, 0, 0, 2, 0, 1, 1, 0, 0, 0, 1, 1, 0}, {1, 2, 3, 4, 5, 0});
  CHECK(a.size() == 2);
  CHECK(a.pattern().stored_blocks() == 5);
  CHECK(download(a.values()) == Values{5, 3, 6, 1, 0});
  CHECK(download(batched::to_dense(Instance(), a)) == Values{5, 0, 3, 0, 6, 0, 0, 0, 1, 0, 0, 0});
}

TEST_CASE("one triplet stores its whole block") {
  const auto a = sum_of({1, 4, 6, {2, 3}}, {0, 3, 1, 0, 0, 5}, {7, 8});
  CHECK(download(a.values()) == Values{0, 0, 8, 0, 0, 0, 0, 0, 0, 0, 7, 0});
}

FOR_EACH_REAL("CSR arrays give the dense batch, and that gives them back") {
  using Dense = Kokkos::View<TestType***, Kokkos::LayoutRight, DefaultDevice>;
  for (const BatchCase& test : batch_cases()) {
    INFO(to_string(test));
    const DenseBatch a = random_batch(1, test);
    const Shape& shape = test.shape;
    REQUIRE(download(batched::to_dense(Instance(), upload_batch<TestType>(a))) == a.values());
    const auto dense = upload<Dense>(a.values(), shape.matrices, shape.rows, shape.columns);
    check_batch(batched::from_dense(Instance(), shape, dense), a);
  }
}

TEST_CASE("a shared pattern from dense matrices is the union of theirs") {
  // Column-major: the matrices are (1, 0, 0) and (0, 0, 2).
  const auto dense = upload<Kokkos::View<double***, Kokkos::LayoutLeft, DefaultDevice>>(
      Values{1, 0, 0, 0, 0, 2}, 2, 1, 3);
  const auto a = batched::from_dense(Instance(), {2, 1, 3, {}, Patterns::shared}, dense);
  CHECK(download(a.values()) == Values{1, 0, 0, 2});
}

FOR_EACH_REAL("shuffled triplets with repeats give the batch") {
  for (const BatchCase& test : batch_cases()) {
    INFO(to_string(test));
    const DenseBatch a = random_batch(2, test);
    const Triplets list = triplets_of(a, {1, 1});
    check_batch(sum_of<TestType>(test.shape, list.indices, list.values, list.width), a);
  }
}

TEST_CASE("shuffled dense blocks with repeats give the batch") {
  for (const BatchCase& test : batch_cases()) {
    INFO(to_string(test));
    const DenseBatch a = random_batch(3, test);
    const batched::Block block = test.shape.block;
    const Triplets list = triplets_of(a, block);
    const auto indices =
        upload<Matrix<std::int32_t>>(list.indices, list.indices.size() / list.width, list.width);
    const auto blocks = upload<Blocks>(list.values, list.pieces, block.rows, block.columns);
    check_batch(batched::from_blocks(Instance(), test.shape, indices, blocks), a);
  }
}

TEST_CASE("repeated triplets are summed in the order given") {
  std::mt19937 random(4);
  const Values values = draw<float>(random, 30'000);
  Indices indices;
  std::vector<float> sums(6);
  for (const double value : values) {
    const int at = static_cast<int>(random() % 6);
    indices.insert(indices.end(), {at / 3, 0, at % 3});
    sums[at] += static_cast<float>(value);
  }
  CHECK(download<float>(sum_of<float>({2, 1, 3}, indices, values).values()) == sums);
}

TEST_CASE("a pattern takes 64-bit arrays, and a batch shares or zeroes its values") {
  const Instance exec;
  const Pattern pattern(exec, {2, 1, 3}, upload<Vector<std::size_t>>(Indices{0, 1, 3}, 3),
                        upload<Vector<std::int64_t>>(Indices{2, 0, 1}, 3));
  const auto values = upload<Matrix<double>>(Values{1, 2, 3}, 3, 1);
  const Matrices<double> a(pattern, values);
  CHECK(a.values().data() == values.data());
  CHECK(download(batched::to_dense(exec, a)) == Values{0, 0, 1, 2, 3, 0});
  CHECK(same_pattern(a.pattern(), pattern));
  CHECK_FALSE(same_pattern(pattern, pattern_of({2, 1, 3}, {0, 1, 3}, {2, 0, 1})));
  poisoned<double>(pattern);  // goes back to the pool, for the next batch
  CHECK(download(Matrices<double>(exec, pattern).values()) == Values{0, 0, 0});
}

TEST_CASE("malformed offsets name the first matrix at fault") {
  const Shape shape{3, 2, 4};
  const Indices columns = {0, 1, 2, 3};
  CHECK_FAILS(InvalidArgument, "matrix 0 has the offsets 1 and 1 for row 0",
              pattern_of(shape, {1, 1, 1, 2, 2, 3, 4}, columns));
  CHECK_FAILS(InvalidArgument, "matrix 1 has the offsets 2 and 1 for row 1",
              pattern_of(shape, {0, 1, 1, 2, 1, 0, 4}, columns));
  CHECK_FAILS(InvalidArgument, "matrix 1 has the offsets 1 and 99 for row 0",
              pattern_of(shape, {0, 1, 1, 99, 2, 3, 4}, columns));
  CHECK_FAILS(InvalidArgument, "matrix 2 has the offsets 3 and 3 for row 1",
              pattern_of(shape, {0, 1, 1, 2, 2, 3, 3}, columns));
  CHECK_FAILS(InvalidArgument, "got 6 offsets, too few for matrix 2; expected 7",
              pattern_of(shape, {0, 1, 1, 2, 2, 4}, columns));
  CHECK_FAILS(InvalidArgument, "got 0 offsets, too few for matrix 0", pattern_of(shape, {}, {}));
  CHECK_FAILS(InvalidArgument, "got no rows", pattern_of({0, 2, 4}, {0}, columns));
  CHECK_FAILS(InvalidArgument, "the pattern that all matrices share has the offsets 0 and -1",
              pattern_of({3, 2, 4, {}, Patterns::shared}, {0, -1, 4}, columns));
}

TEST_CASE("columns out of range or order name the first matrix at fault") {
  const Indices offsets = {0, 1, 1, 1, 3, 3, 4};
  CHECK_FAILS(InvalidArgument, "matrix 1 has column 4 in row 1, expected 0 to 3",
              pattern_of({3, 2, 4}, offsets, {0, 1, 4, 9}));
  CHECK_FAILS(InvalidArgument, "matrix 2 has column -1 in row 1",
              pattern_of({3, 2, 4}, offsets, {0, 1, 2, -1}));
  CHECK_FAILS(InvalidArgument, "matrix 1 has column 2 after 2 in row 1",
              pattern_of({3, 2, 4}, offsets, {0, 2, 2, 0}));
  CHECK_FAILS(InvalidArgument, "matrix 1 has column 2 in row 1, expected 0 to 1",
              pattern_of({3, 4, 4, {2, 2}}, offsets, {0, 1, 2, 0}));
  CHECK_FAILS(InvalidArgument, "matrix 0 has column 4294967296",
              Pattern(Instance(), {1, 1, 4}, upload<Vector<std::int32_t>>(Indices{0, 1}, 2),
                      upload<Vector<std::int64_t>>(Values{0x1p32}, 1)));
}

TEST_CASE("bad triplets name their matrix") {
  const Shape shape{3, 2, 4};
  CHECK_FAILS(InvalidArgument, "matrix 2 gets row 1 and column 4 from triplet 1",
              sum_of(shape, {0, 0, 0, 2, 1, 4, 1, 5, 0}, {1, 1, 1}));
  CHECK_FAILS(InvalidArgument, "matrix 1 gets row -1", sum_of(shape, {1, -1, 0}, {1}));
  CHECK_FAILS(InvalidArgument, "triplet 0 names matrix 3", sum_of(shape, {3, 0, 0}, {1}));
  CHECK_FAILS(InvalidArgument, "got 2 values", sum_of(shape, {0, 0, 0}, {1, 2}));
  CHECK_FAILS(InvalidArgument, "expected [N, 3]", sum_of(shape, {0, 0}, {1}, 2));
  const Shape shared{3, 2, 4, {}, Patterns::shared};
  CHECK_FAILS(InvalidArgument, "too few for matrix 2", sum_of(shared, {0, 0}, {1, 2}, 2));
  CHECK_FAILS(InvalidArgument, "share gets row 2", sum_of(shared, {2, 0}, {1, 2, 3}, 2));

  const auto indices = upload<Matrix<std::int32_t>>(Indices{1, 0, 2}, 1, 3);
  CHECK_FAILS(InvalidArgument,
              "matrix 1 gets row 0 and column 2 from triplet 0, expected them within 1x2",
              batched::from_blocks(Instance(), {3, 2, 4, {2, 2}}, indices, Blocks("", 1, 2, 2)));
  CHECK_FAILS(InvalidArgument, "got blocks of 2x1, expected 2x2",
              batched::from_blocks(Instance(), {3, 2, 4, {2, 2}}, indices, Blocks("", 1, 2, 1)));
}

TEST_CASE("impossible shapes and values of the wrong size are refused") {
  CHECK_FAILS(InvalidArgument, "no negative size", sum_of({-1, 2, 2}, {}, {}));
  CHECK_FAILS(InvalidArgument, "blocks that tile", sum_of({1, 4, 4, {3, 1}}, {}, {}));
  CHECK_FAILS(InvalidArgument, "blocks that tile", sum_of({1, 4, 4, {1, 0}}, {}, {}));
  CHECK_FAILS(InvalidArgument, "expected at most 2147483646 rows",
              sum_of({1 << 26, 32, 1}, {}, {}));
  CHECK_FAILS(InvalidArgument, "got a View of [2, 3, 2], expected 2 matrices of 2x3",
              batched::from_dense(Instance(), {2, 2, 3}, Blocks("", 2, 3, 2)));
  CHECK_FAILS(InvalidArgument, "got values of [2, 1], expected [1, 1]",
              Matrices<double>(pattern_of({1, 1, 1}, {0, 1}, {0}), Matrix<double>("", 2, 1)));
}

TEST_CASE("a batch can live on the host in any build") {
  const Exec<HostDevice> host;
  const auto a = batched::from_triplets(
      host, {1, 2, 2}, upload<Matrix<std::int32_t, HostDevice>>(Indices{0, 0, 1, 0, 1, 0}, 2, 3),
      upload<Vector<double, HostDevice>>(Values{2, 3}, 2));
  const auto x = upload<Vector<double, HostDevice>>(Values{1, 10}, 2);
  CHECK(download(batched::multiply(host, a, x)) == Values{20, 3});
  CHECK(download(batched::to_dense(host, batched::multiply(host, a, a))) == Values{6, 0, 0, 6});
}

}  // namespace lacuna::test

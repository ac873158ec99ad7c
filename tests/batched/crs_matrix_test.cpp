// To and from KokkosKernels, and convolutions as matrices.

#include <lacuna/matrix/crs_matrix.hpp>
#include <lacuna/ops/assemble.hpp>

#include "batched/dense_batch.hpp"
#include "support/conv_case.hpp"

namespace lacuna::test {
namespace {

using Crs = batched::CrsMatrix<double>;

Crs crs_of(int columns, const Indices& offsets, const Indices& entries, const Values& values) {
  return {"test",
          static_cast<int>(offsets.size()) - 1,
          columns,
          static_cast<int>(entries.size()),
          upload<Crs::values_type>(values, values.size()),
          upload<Crs::row_map_type::non_const_type>(offsets, offsets.size()),
          upload<Crs::index_type>(entries, entries.size())};
}

template <class AnyCrs>
void check_block_diagonal(const AnyCrs& got, const DenseBatch& a) {
  const Shape& shape = a.shape;
  Indices offsets(shape.matrices * shape.rows + 1);
  Indices columns;
  Values values;
  a.for_each([&](int matrix, int row, int column) {
    if (a(matrix, row, column).is_stored) {
      columns.push_back(matrix * shape.columns + column);
      values.push_back(a(matrix, row, column).value);
    }
    offsets[matrix * shape.rows + row + 1] = static_cast<std::int32_t>(columns.size());
  });
  REQUIRE(got.numRows() == shape.matrices * shape.rows);
  REQUIRE(got.numCols() == shape.matrices * shape.columns);
  REQUIRE(download<std::int32_t>(got.graph.row_map) == offsets);
  REQUIRE(download<std::int32_t>(got.graph.entries) == columns);
  REQUIRE(download(got.values) == values);
}

/// The assembled matrix times random features, against the dense convolution.
template <class T>
void check_assembly(ConvCase test) {
  const Instance exec;
  const Geometry geometry = geometry_of(test);
  const Index3 k = geometry.kernel();
  reference::Layer& layer = test.layer;
  std::mt19937 random(test.seed);
  const int group_inputs = layer.inputs / layer.groups;
  layer.weights = draw<float>(random, layer.outputs * geometry.taps() * group_inputs);
  for (std::size_t i = 2; i < layer.weights.size(); i += 3) layer.weights[i] = 0;
  const Values features = draw<float>(random, test.cells.size() * layer.inputs);

  const auto input = make_set(test.cells, options_of(test, false));
  const auto output = test.output == ConvCase::Output::target
                          ? make_set(test.target, options_of(test, true))
                          : output_coords(exec, input, geometry);
  const Matrices<T> matrix = assemble_convolution(
      exec, KernelMap<>(exec, input, geometry, output),
      upload<Weights<T>>(layer.weights, layer.outputs, k[0], k[1], k[2], group_inputs),
      {layer.groups, test.seed % 2 == 0});

  const auto sums = reference::convolve(layer, test.cells, features);
  std::vector<DenseBatch::Scalar> expected;
  for (const Cell& cell : cells_of(output)) {
    const auto found = sums.find(cell);
    for (int channel = 0; channel < layer.outputs; ++channel) {
      expected.emplace_back();
      if (found == sums.end()) continue;
      const reference::Sums& own = found->second;
      expected.back() = {own.values[channel], true, own.magnitudes[channel],
                         own.pairs * group_inputs};
    }
  }
  const auto y = batched::multiply(exec, matrix, upload<Vector<T>>(features, features.size()));
  check_scalars<T>(download(y), expected, layer.outputs);
}

}  // namespace

FOR_EACH_REAL("a batch goes to a block-diagonal CrsMatrix and back") {
  const Instance exec;
  for (const BatchCase& test : batch_cases()) {
    INFO(to_string(test));
    DenseBatch a = random_batch(1, test);
    const auto crs = batched::to_crs(exec, upload_batch<TestType>(a));
    check_block_diagonal(crs, a);
    a.shape.patterns = Patterns::separate;
    check_batch(batched::from_crs(exec, a.shape, crs), a);
  }
}

TEST_CASE("a CrsMatrix may have 64-bit indices") {
  using Wide = KokkosSparse::CrsMatrix<double, std::int64_t, DefaultDevice, void, std::size_t>;
  const DenseBatch a = random_batch(1, {{5, 6, 9, {2, 3}}, 0.5});
  const auto crs = batched::to_crs_as<Wide>(Instance(), upload_batch<double>(a));
  check_block_diagonal(crs, a);
  check_batch(batched::from_crs(Instance(), a.shape, crs), a);
}

TEST_CASE("a CrsMatrix may have unsorted and repeated columns, or be empty") {
  const auto a =
      batched::from_crs(Instance(), {2, 1, 2}, crs_of(4, {0, 3, 4}, {1, 0, 1, 3}, {1, 2, 4, 8}));
  CHECK(download(batched::to_dense(Instance(), a)) == Values{2, 5, 0, 8});
  CHECK(batched::from_crs(Instance(), {0, 3, 3}, Crs()).pattern().stored_blocks() == 0);
}

TEST_CASE("a CrsMatrix that is not block-diagonal names the matrix at fault") {
  const Instance exec;
  const Values values = {1, 1, 1};
  const Crs crs = crs_of(6, {0, 1, 2, 3}, {0, 4, 0}, values);
  CHECK_FAILS(
      InvalidArgument,
      "matrix 1 has entry 1 in its row 0 outside its diagonal block, expected a column from 2 to 3",
      batched::from_crs(exec, {3, 1, 2}, crs));
  CHECK_FAILS(InvalidArgument, "matrix 1 has the offsets 2 and 1",
              batched::from_crs(exec, {3, 1, 2}, crs_of(6, {0, 2, 1, 3}, {0, 1, 4}, values)));
  CHECK_FAILS(InvalidArgument, "3 rows, too few for matrix 3",
              batched::from_crs(exec, {4, 1, 2}, crs));
  CHECK_FAILS(InvalidArgument, "6 columns, expected 9", batched::from_crs(exec, {3, 1, 3}, crs));
  CHECK_FAILS(InvalidArgument, "expected separate ones",
              batched::from_crs(exec, {3, 1, 2, {}, Patterns::shared}, crs));
}

FOR_EACH_REAL("an assembled convolution matches the dense one on random geometries") {
  for (std::uint32_t seed = 0; seed < 40; ++seed) {
    CAPTURE(seed);
    ConvCase test = random_case(seed);
    test.layer.groups = 1 + static_cast<int>(seed % 3);
    test.layer.inputs = 2 * test.layer.groups;
    test.layer.outputs = 3 * test.layer.groups;
    check_assembly<TestType>(test);
  }
}

TEST_CASE("assembly drops zero weights unless asked, and merges taps that meet") {
  const Instance exec;
  const Geometry line = Geometry::submanifold({3, 1, 1});
  const auto weights = upload<Weights<double>>(Values{1, 0, 4}, 1, 3, 1, 1, 1);
  const KernelMap<> open(exec, make_set(on_x({0, 1, 2})), line);
  const Crs crs = batched::to_crs(exec, assemble_convolution(exec, open, weights));
  CHECK(download(crs.graph.row_map) == Values{0, 1, 3, 4});
  CHECK(download(crs.graph.entries) == Values{1, 0, 2, 1});
  CHECK(download(crs.values) == Values{4, 1, 4, 1});
  CHECK(download(assemble_convolution(exec, open, weights, {1, true}).values()) ==
        Values{0, 4, 1, 0, 4, 1, 0});

  const KernelMap<> ring(exec, make_set(on_x({0, 1}), {Domain::periodic({2, 1, 1})}), line);
  CHECK(download(assemble_convolution(exec, ring, weights).values()) == Values{5, 5});
  CHECK(assemble_convolution(exec, KernelMap<>(exec, make_set({}), line), weights).shape().rows ==
        0);
}

TEST_CASE("assembly leaves out inactive rows, and refuses weights that do not fit") {
  const Instance exec;
  const auto input = make_set(on_x({0, 1, 2, 3}));
  const Geometry down = Geometry::strided({2, 1, 1}, {2, 1, 1});
  const KernelMap<> map(exec, input, down, output_coords(exec, input, down, 7));
  const auto a = assemble_convolution(exec, map, unit_weights<double>({2, 1, 1}));
  CHECK(download(batched::to_dense(exec, a)) == Values{1, 1, 0, 0, 0, 0, 1, 1});
  CHECK_FAILS(InvalidArgument, "got weights of [1, 3, 3, 3, 1]",
              assemble_convolution(exec, map, unit_weights<double>(3)));
  CHECK_FAILS(InvalidArgument, "got 2 groups",
              assemble_convolution(exec, map, unit_weights<double>({2, 1, 1}, 3), {2}));
}

}  // namespace lacuna::test

#include "cli/program.hpp"
#include "support/c_model.hpp"
#include "support/other_networks.hpp"

#include <iterator>

namespace lacuna::test {
namespace {

using Tensors = std::vector<SparseTensor<double>>;

void check_refused(int status, const std::string& cause) {
  CHECK(status == LACUNA_INVALID_ARGUMENT);
  CHECK_THAT(lacuna_last_error(), mentions(cause));
}

int set_cells_like(const CModel& c, int input, const CoordinateSet<>& set) {
  std::vector<std::int32_t> boundaries;
  std::vector<std::int32_t> extents;
  for (int axis = 0; axis < set.axes(); ++axis) {
    boundaries.push_back(static_cast<std::int32_t>(set.domain()[axis].boundary));
    extents.push_back(set.domain()[axis].extent);
  }
  return lacuna_set_input_cells(c.model, input, set.capacity(), 1 + set.axes(),
                                flat_cells(set).data(), 1, boundaries.data(), extents.data());
}

/// Learns from the model which cells it needs, and holds every output to the module's.
void check_run(const CModel& c, nn::Module<double>& network, const Tensors& inputs) {
  int count = 0;
  REQUIRE(lacuna_input_count(c.model, &count) == LACUNA_OK);
  for (int i = 0; i < count; ++i) {
    std::int32_t channels = 0;
    std::int32_t columns = 0;
    int owner = 0;
    CModel::expect_ok(lacuna_describe_input(c.model, i, &channels, &columns, &owner));
    if (columns != 0 && owner == i) CModel::expect_ok(set_cells_like(c, i, inputs.at(i).coords()));
    CModel::expect_ok(c.set_features(i, values_of(inputs.at(i)), channels));
  }
  CModel::expect_ok(lacuna_run_inputs(c.model));
  int output = 0;
  for (const auto& y : network(Instance(), inputs)) {
    CAPTURE(output);
    CHECK_THAT(c.values(output).values, is_within(1e-12, values_of(y.tensor())));
    std::int32_t columns = 0;
    CModel::expect_ok(lacuna_output_columns(c.model, output, &columns));
    std::vector<std::int32_t> cells(std::size_t{1} * y.coords().rows(Instance()) * columns);
    CModel::expect_ok(lacuna_read_output_cells(c.model, output++, cells.size(), cells.data()));
    CHECK(cells == flat_cells(y.coords()));
  }
}

}  // namespace

TEMPLATE_TEST_CASE("a user's network runs from C", "", double, float) {
  using T = TestType;
  GatedUNet<T> network;
  for (const UNetFile& file : UNetFile::all()) {
    CAPTURE(file.is_checkpoint, file.shares_cells);
    const Scratch directory;
    file.save(directory.path("net"), network);
    const CModel c(directory.path("net"), c_scalar<T>);
    for (const int batch_size : {1, 3}) {
      for (const UNetFrame& frame : unet_frames(batch_size, file.shares_cells)) {
        check_heads(c.run(frame), frame, run_module(network, frame), unet_tolerance<T>);
      }
    }
  }
}

TEST_CASE("a user's network runs from C in 16 bits") {
  const Scratch directory;
  GatedUNet<float> network;
  save_onnx(directory.path("net"), traced_unet(network, false));
  const UNetFrame frame(2, 200, 3, false);
  // Ten roundings of a value of 1.
  for (const auto& [scalar, bound] :
       {std::pair(LACUNA_FLOAT16, 10 * 0x1p-11), {LACUNA_BFLOAT16, 10 * 0x1p-8}}) {
    check_heads(CModel(directory.path("net"), scalar).run(frame), frame, run_module(network, frame),
                bound);
  }
}

TEST_CASE("the C interface keeps an input's features until its cells change") {
  const Scratch directory;
  GatedUNet<double> network;
  save_onnx(directory.path("net"), traced_unet(network, false));
  const CModel c(directory.path("net"), LACUNA_FLOAT64);
  UNetFrame frame(2, 100, 1, false);
  static_cast<void>(c.run(frame));
  frame.inputs[1] = UNetFrame(3, 70, 1, false).inputs[1];
  REQUIRE(c.set_cells(1, frame.inputs[1].cells) == LACUNA_OK);
  check_refused(lacuna_run_inputs(c.model), "input 1 has no features");
  REQUIRE(c.set_features(1, frame.inputs[1].values, 3) == LACUNA_OK);
  check_heads(c.run(), frame, run_module(network, frame), 1e-12);
  check_heads(c.run(), frame, run_module(network, frame), 1e-12);
}

TEST_CASE("without boundaries, the C interface uses the model's own grid") {
  const Scratch directory;
  GatedUNet<double> network;
  save_onnx(directory.path("net"), traced_unet(network, false));
  const CModel c(directory.path("net"), LACUNA_FLOAT64);
  const UNetFrame frame(2, 100, 1, false);
  static_cast<void>(c.run(frame));
  const auto& given = frame.inputs[1];
  CModel::expect_ok(lacuna_set_input_cells(
      c.model, 1, given.cells.size(), 4, reinterpret_cast<const std::int32_t*>(given.cells.data()),
      1, nullptr, nullptr));
  CModel::expect_ok(c.set_features(1, given.values, 3));
  check_heads(c.run(), frame, run_module(network, frame), 1e-12);
  const std::int32_t outside[] = {0, 0, -1, 0};
  check_refused(lacuna_set_input_cells(c.model, 1, 1, 4, outside, 1, nullptr, nullptr), "outside");
}

TEST_CASE("the C interface takes points, and gives rows that depend on values") {
  const Scratch directory;
  PointNetwork<double> network;
  const CModel c(save_traced(directory.path("net"), network, {list_of<double>(9, 4)}),
                 LACUNA_FLOAT64);
  for (const int points : {40, 3, 0}) check_run(c, network, {list_of<double>(points, 4)});
  REQUIRE(lacuna_run(c.model, LACUNA_FLOAT64, 2, 4, eighths(8).data()) == LACUNA_OK);
  CHECK(c.values(0).values.size() == 2);
  check_refused(c.set_cells(0, on_x({0})), "list of rows");
}

TEST_CASE("the C interface gives inputs their stride tags, and lets grids change in turn") {
  const Scratch directory;
  TwoLevels<double> network;
  const CModel c(save_traced(directory.path("net"), network, two_levels_inputs<double>(8)),
                 LACUNA_FLOAT64);
  for (const int extent : {12, 4}) check_run(c, network, two_levels_inputs<double>(extent));
}

TEST_CASE("the C interface runs on four axes, and names each misuse of several inputs") {
  const Scratch directory;
  SpaceTime<double> network;
  const CModel c(save_traced(directory.path("net"), network, space_time_inputs<double>(6)),
                 LACUNA_FLOAT64);
  const Tensors inputs = space_time_inputs<double>(20);
  const Values x = eighths(20);
  check_refused(lacuna_describe_input(c.model, 3, nullptr, nullptr, nullptr), "the model has 3");
  check_refused(c.set_features(-1, x, 1), "got input -1");
  check_refused(lacuna_run_inputs(c.model), "input 0 has no cells");
  check_refused(c.set_features(1, x, 1), "input 1 has no cells");
  check_refused(c.set_cells(0, on_x({0})), "4 columns, expected rows of 5");
  check_refused(lacuna_run(c.model, LACUNA_FLOAT64, 20, 1, x.data()), "lacuna_run_inputs");
  check_run(c, network, inputs);

  check_refused(c.set_features(0, x, 2), "2 channels, expected 1");
  check_refused(lacuna_run_inputs(c.model), "input 0 has no features");
  check_refused(c.set_features(0, eighths(19), 1), "19 rows of features, expected 20");
  REQUIRE(set_cells_like(c, 1, inputs[1].coords()) == LACUNA_OK);
  REQUIRE(c.set_features(0, x, 1) == LACUNA_OK);
  check_refused(lacuna_run_inputs(c.model), "input 1 has no features");
  check_run(c, network, inputs);
}

#if defined(LACUNA_ENABLE_HDF5)
TEST_CASE("the C interface runs checkpoints that take points, stride tags or four axes") {
  const auto check = [](auto network, const Tensors& examples, const Tensors& inputs) {
    const Scratch directory;
    write_checkpoint(directory.path("net"), make_checkpoint(Instance(), network, examples));
    check_run(CModel(directory.path("net"), LACUNA_FLOAT64), network, inputs);
  };
  check(PointNetwork<double>(), {list_of<double>(9, 4)}, {list_of<double>(40, 4)});
  check(TwoLevels<double>(), two_levels_inputs<double>(8), two_levels_inputs<double>(12));
  check(SpaceTime<double>(), space_time_inputs<double>(6), space_time_inputs<double>(20));
}
#endif

#if defined(LACUNA_TESTS_FORTRAN)
TEST_CASE("Fortran runs a model of several inputs on four axes") {
  const Scratch directory;
  SpaceTime<double> network;
  save_traced(directory.path("net"), network, space_time_inputs<double>(6));
  const Outcome outcome = run_program(directory, "", 0, "test_fortran_caller");
  INFO(outcome.text);
  REQUIRE(outcome.status == 0);
  Values expected = {3, 1, 5, 1, 1, 5, 1, 2, 0, 3};  // the inputs, as it describes them
  for (const auto& y : network(Instance(), space_time_inputs<double>(20))) {
    for (const double value : values_of(y.tensor())) expected.push_back(value);
    for (const std::int32_t index : flat_cells(y.coords())) expected.push_back(index);
  }
  std::ifstream numbers(directory.path("numbers"));
  CHECK_THAT(Values(std::istream_iterator<double>(numbers), {}), is_within(1e-12, expected));
}
#endif

}  // namespace lacuna::test

#include <lacuna/capi/lacuna.h>
#include <lacuna/config.hpp>
#include <lacuna/deploy/calibration.hpp>
#include <lacuna/io/onnx.hpp>

#include "support/catch.hpp"
#include "support/files.hpp"
#include "support/onnx_model.hpp"
#include "support/tensors.hpp"

namespace lacuna::test {
namespace {

const std::int32_t cells[] = {0, 0, 0, 0, 0, 1, 0, 0, 0, 2, 0, 0};
const float features[] = {1, 2, 4};
const std::int32_t bounded[] = {LACUNA_BOUNDED, LACUNA_BOUNDED, LACUNA_BOUNDED};
const std::int32_t extents[] = {4, 1, 1};

/// Sums neighbours along the first axis, and gives that sparse and dense.
struct Summing : Scratch {
  lacuna_model* model = nullptr;

  explicit Summing(int scalar = LACUNA_FLOAT32) {
    const OnnxModel onnx{
        {{"SparseConvolution", {"0", "w"}, "1", {{"subm", 1}}}, {"ScatterDense", {"1"}, "2"}},
        {{"w", {{1, 3, 1, 1, 1}, {1, 1, 1}}}},
        {"1", "2"}};
    REQUIRE(lacuna_load_model(write("m", onnx.bytes()).c_str(), scalar, &model) == LACUNA_OK);
  }
  ~Summing() { lacuna_free_model(model); }
  Summing(const Summing&) = delete;
  Summing& operator=(const Summing&) = delete;
};

void check_refused(int status, const std::string& cause, int expected = LACUNA_INVALID_ARGUMENT) {
  CHECK(status == expected);
  CHECK_THAT(lacuna_last_error(), mentions(cause));
}

/// Output 0 of a file's model on the first cells, or nothing after a failure.
Values run_file(const std::string& path, int scalar, int flags, const Values& x, int channels = 1) {
  lacuna_model* model = nullptr;
  const auto rows = static_cast<std::int64_t>(x.size()) / channels;
  int axes = 0;
  std::int64_t shape[5] = {};
  Values y;
  if (lacuna_load_model_with(path.c_str(), scalar, flags, &model) == LACUNA_OK &&
      lacuna_set_cells(model, rows, 4, cells, 1, bounded, extents) == LACUNA_OK &&
      lacuna_run(model, LACUNA_FLOAT64, rows, channels, x.data()) == LACUNA_OK &&
      lacuna_output_shape(model, 0, &axes, shape) == LACUNA_OK) {
    y.resize(shape[0] * shape[1] * shape[2] * shape[3] * shape[4]);
    CHECK(lacuna_read_output(model, 0, LACUNA_FLOAT64, y.size(), y.data()) == LACUNA_OK);
  }
  lacuna_free_model(model);
  return y;
}

/// relu(second * first * x)
OnnxModel two_factors(double first, double second) {
  return {
      {{"SparseConvolution", {"0", "a"}, "1", {{"subm", 1}}},
       {"SparseConvolution", {"1", "b"}, "2", {{"subm", 1}, {"activation", std::string("ReLU")}}}},
      {{"a", {{1, 1, 1, 1, 1}, {first}}}, {"b", {{1, 1, 1, 1, 1}, {second}}}},
      {"2"}};
}

}  // namespace

TEST_CASE("an ONNX model runs on plain arrays in every scalar") {
  const Summing task(GENERATE(LACUNA_FLOAT64, LACUNA_FLOAT32, LACUNA_FLOAT16, LACUNA_BFLOAT16));
  REQUIRE(lacuna_set_cells(task.model, 3, 4, cells, 1, bounded, extents) == LACUNA_OK);
  REQUIRE(lacuna_run(task.model, LACUNA_FLOAT32, 3, 1, features) == LACUNA_OK);
  int count = 0;
  int axes = 0;
  std::vector<std::int64_t> shape(5);
  CHECK((lacuna_output_count(task.model, &count) == LACUNA_OK && count == 2));
  CHECK((lacuna_output_shape(task.model, 1, &axes, shape.data()) == LACUNA_OK && axes == 5));
  CHECK(shape == std::vector<std::int64_t>{1, 1, 4, 1, 1});
  Values values(4, -1);
  CHECK(lacuna_read_output(task.model, 0, LACUNA_FLOAT64, 4, values.data()) == LACUNA_OK);
  CHECK(values == Values{3, 7, 6, -1});
  CHECK(lacuna_read_output(task.model, 1, LACUNA_FLOAT64, 4, values.data()) == LACUNA_OK);
  CHECK(values == Values{3, 7, 6, 0});
  std::int32_t found[12] = {};
  CHECK(lacuna_read_output_cells(task.model, 0, 12, found) == LACUNA_OK);
  CHECK(std::equal(found, found + 12, cells));
}

TEST_CASE("the C interface refuses an overflow of float16, even one that a ReLU hides") {
  const Scratch directory;
  const std::string path = directory.write("m", two_factors(2, -0.25).bytes());
  CHECK(run_file(path, LACUNA_FLOAT16, 0, {-4, 4, -32752}) == Values{2, 0, 16376});
  CHECK(run_file(path, LACUNA_FLOAT16, 0, {-4, 4, 40000}).empty());
  CHECK_THAT(lacuna_last_error(),
             mentions("'n1' (SparseConvolution) overflows float16") && mentions("LACUNA_FLOAT32"));
  CHECK(run_file(path, LACUNA_FLOAT16, 0, {-4, 4, 70000}).empty());
  CHECK_THAT(lacuna_last_error(), mentions("input '0'"));
  CHECK(run_file(path, LACUNA_FLOAT32, 0, {-4, 4, -70000}) == Values{2, 0, 35000});
}

#if defined(LACUNA_ENABLE_HDF5)
TEST_CASE("a checkpoint in float16 gives float32's values or is refused") {
  const Instance exec;
  const Scratch directory;
  const std::string path = directory.path("net.h5");
  nn::UNet<float> unet({1, 2, {8, 8}, {8}, 1});
  nn::ResNet<float> resnet({1, 2, {8}, 1});
  for (nn::Module<float>* const network : std::vector<nn::Module<float>*>{&unet, &resnet}) {
    network->reset_parameters(exec, 1);
    Kokkos::deep_copy(network->parameters().front().value.features(), 1.0F);
    const std::string own = path + network->description();
    write_checkpoint(own, make_checkpoint(exec, *network));
    CHECK_THAT(run_file(own, LACUNA_FLOAT16, 0, {1, 2, 4}),
               Catch::Matchers::Approx(run_file(own, LACUNA_FLOAT32, 0, {1, 2, 4})).margin(0x1p-8));
    CHECK(run_file(own, LACUNA_FLOAT16, 0, Values(3, 40000)).empty());
    CHECK_THAT(lacuna_last_error(), mentions("overflows float16"));
  }
}
#endif

TEST_CASE("the C interface uses a model's int8 ranges on request") {
  const Scratch directory;
  const std::string plain = directory.write("plain", two_factors(1, 1).bytes());
  const std::string ranged = directory.path("ranged");
  Calibration calibration(load_onnx(plain));
  calibration.add_frame(Instance(), {make_tensor(on_x({0}), {127})});
  save_onnx(ranged, calibration.result());
  // The step is 1.
  const Values x = {1.25, 2.75, 200};
  CHECK(run_file(ranged, LACUNA_FLOAT16, 0, x) == x);
  CHECK(run_file(ranged, LACUNA_FLOAT16, LACUNA_INT8, x) == Values{1, 3, 127});
  CHECK(run_file(plain, LACUNA_FLOAT16, LACUNA_INT8, x).empty());
  CHECK_THAT(lacuna_last_error(), mentions("no int8 ranges"));
  lacuna_model* none = nullptr;
  check_refused(lacuna_load_model_with("m", LACUNA_FLOAT32, LACUNA_INT8, &none), "LACUNA_FLOAT16");
  check_refused(lacuna_load_model_with("m", LACUNA_FLOAT16, 12, &none), "flags 12");
}

TEST_CASE("the C interface is told how 1x1x1 weights lie") {
  const Scratch directory;
  const OnnxModel model{{{"SparseConvolution", {"0", "w"}, "1", {{"subm", 1}}}},
                        {{"w", {{2, 1, 1, 1, 2}, {1, 2, 3, 4}}}},
                        {"1"}};
  const std::string path = directory.write("m", model.bytes());
  CHECK(run_file(path, LACUNA_FLOAT32, 0, {1, 0}, 2).empty());
  CHECK_THAT(lacuna_last_error(), mentions("LACUNA_POINTWISE"));
  CHECK(run_file(path, LACUNA_FLOAT32, LACUNA_POINTWISE_SPCONV, {1, 0}, 2) == Values{1, 2});
  CHECK(run_file(path, LACUNA_FLOAT32, LACUNA_POINTWISE_AS_SHAPED, {1, 0}, 2) == Values{1, 3});
}

TEST_CASE("the C interface names each misuse and goes on working") {
  const Summing task;
  lacuna_model* none = task.model;
  check_refused(lacuna_load_model(task.path("absent").c_str(), LACUNA_FLOAT32, &none),
                "cannot open", LACUNA_FILE_ERROR);
  CHECK(none == nullptr);
  check_refused(lacuna_load_model(task.write("junk", "junk").c_str(), LACUNA_FLOAT32, &none),
                "junk", LACUNA_FILE_ERROR);
  check_refused(lacuna_load_model(nullptr, LACUNA_FLOAT32, &none), "a path");
  check_refused(lacuna_load_model("m", 9, &none), "scalar 9");
  check_refused(lacuna_start_kokkos(-1), "already");
  check_refused(lacuna_stop_kokkos(), "not running by");
  check_refused(lacuna_set_communicator(task.model, 0), "MPI");
  check_refused(lacuna_run(nullptr, LACUNA_FLOAT32, 3, 1, features), "a model");
  check_refused(lacuna_run(task.model, LACUNA_FLOAT32, 3, 1, features), "no cells");
  check_refused(lacuna_set_cells(task.model, 4, 3, cells, 1, nullptr, nullptr), "3 columns");
  check_refused(lacuna_set_cells(task.model, 3, 4, nullptr, 1, nullptr, nullptr), "NULL");
  check_refused(lacuna_set_cells(task.model, 3, 4, cells, 1, extents, extents), "boundary 4");
  check_refused(lacuna_set_cells(task.model, 3, 4, cells, 1, bounded, bounded),
                "outside the domain");

  REQUIRE(lacuna_set_cells(task.model, 3, 4, cells, 1, bounded, extents) == LACUNA_OK);
  check_refused(lacuna_run(task.model, LACUNA_FLOAT32, 2, 1, features), "2 rows");
  check_refused(lacuna_run(task.model, LACUNA_FLOAT16, 3, 1, features), "scalar 2");
  check_refused(lacuna_run(task.model, LACUNA_FLOAT32, 3, 0, features), "channels");
  float values[3] = {};
  check_refused(lacuna_read_output(task.model, 0, LACUNA_FLOAT32, 3, values), "gave 0");
  REQUIRE(lacuna_run(task.model, LACUNA_FLOAT32, 3, 1, features) == LACUNA_OK);
  check_refused(lacuna_read_output(task.model, 0, LACUNA_FLOAT32, 2, values), "room for 2");
  check_refused(lacuna_read_output_cells(task.model, 1, 0, nullptr), "dense");
}

}  // namespace lacuna::test

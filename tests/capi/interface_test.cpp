#include <lacuna/capi/lacuna.h>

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

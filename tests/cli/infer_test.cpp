#include <lacuna/config.hpp>

#include "cli/program.hpp"
#include "io/tensor_file.hpp"
#include "support/catch.hpp"
#include "support/onnx_model.hpp"

namespace lacuna::test {
namespace {

using detail::FileType;

template <class T>
void write_tensor(const std::string& path, FileType type, const std::vector<std::int64_t>& shape,
                  const std::vector<T>& values) {
  const auto* const bytes = reinterpret_cast<const char*>(values.data());
  detail::write_tensor_file(path, {type, shape, {bytes, bytes + values.size() * sizeof(T)}});
}

/// Three voxels of 1, 2 and 4 along the first axis, and a model that sums neighbours.
struct Task : Scratch {
  OnnxModel model{
      {{"SparseConvolution", {"0", "w"}, "1", {{"subm", 1}}}, {"ScatterDense", {"1"}, "2"}},
      {{"w", {{1, 3, 1, 1, 1}, {1, 1, 1}}}},
      {"2", "1"}};

  Task() {
    write_tensor<half>(path("f"), FileType::float16, {3, 1}, {1, 2, 4});
    set_indices({0, 0, 0, 0, 0, 1, 0, 0, 0, 2, 0, 0});
  }
  void set_indices(const std::vector<std::int32_t>& rows) const {
    write_tensor(path("i"), FileType::int32, {static_cast<std::int64_t>(rows.size() / 4), 4}, rows);
  }
  [[nodiscard]] Outcome infer(const std::string& more = "") const {
    return run_program(*this, "infer --onnx=" + write("m", model.bytes()) +
                                  " --feature=f --indice=i --grid_size=4,1,1 " + more);
  }
};

template <class T>
std::vector<double> values_in(const detail::TensorFile& file) {
  return {file.values<T>(), file.values<T>() + file.bytes.size() / sizeof(T)};
}

}  // namespace

TEST_CASE("help and version are printed") {
  const Scratch directory;
  CHECK(run_program(directory, "--version").text == "lacuna " LACUNA_VERSION "\n");
  CHECK_THAT(run_program(directory, "--help").text, mentions("infer"));
  const Outcome help = run_program(directory, "infer --help");
  CHECK(help.status == 0);
  CHECK_THAT(help.text, mentions("--grid_size"));
  CHECK(run_program(directory, "").status == 2);
}

TEST_CASE("outputs are saved in float16 by default") {
  const Task task;
  const Outcome outcome = task.infer();
  CHECK(outcome.status == 0);
  CHECK_THAT(outcome.text, mentions("Save output[0] to output0_2.tensor\nSave output[1] to "
                                    "output1_1.tensor\nDone inference task: "));
  const auto dense = detail::read_tensor_file(task.path("output0_2.tensor"));
  CHECK(describe(dense) == "float16 [1, 1, 4, 1, 1]");
  CHECK(values_in<half>(dense) == std::vector<double>{3, 7, 6, 0});
  CHECK(describe(detail::read_tensor_file(task.path("output1_1.tensor"))) == "float16 [3, 1]");
}

TEST_CASE("other precisions are saved in float32") {
  const Task task;
  const std::string precision = GENERATE("bf16", "tf32", "f32", "f64");
  CHECK(task.infer("--precision=f16 --precision=" + precision).status == 0);
  const auto rows = detail::read_tensor_file(task.path("output1_1.tensor"));
  CHECK(describe(rows) == "float32 [3, 1]");
  CHECK(values_in<float>(rows) == std::vector<double>{3, 7, 6});
}

TEST_CASE("profiling prints a latency and saves nothing") {
  const Task task;
  const Outcome outcome = task.infer("--profiling --runs=3");
  CHECK_THAT(outcome.text, Catch::Matchers::Matches(
                               R"([^]*\nProfiling task: .*/m:Float16, latency: \d+\.\d{6} ms\n)"));
  CHECK(task.file_count() == 3);
}

TEST_CASE("an output's name cannot leave the directory") {
  Task task;
  task.model.nodes[1].output = task.model.outputs[0] = "/../a";
  CHECK(task.infer().status == 0);
  CHECK(std::filesystem::exists(task.path("output0__.._a.tensor")));
}

TEST_CASE("bad arguments and files fail with the cause and save nothing") {
  const Task task;
  const auto check_fails = [&](const std::string& more, int status, const std::string& cause) {
    const Outcome outcome = task.infer(more);
    CHECK(outcome.status == status);
    CHECK_THAT(outcome.text, mentions(cause));
    CHECK(task.file_count() == 3);
  };
  for (const std::string grid : {"4,1", "4,1,1,1", "4,0,1", "4,1,x", "4,1,99999999999"}) {
    check_fails("--grid_size=" + grid, 2, "three positive extents");
  }
  check_fails("--precision=int4", 2, "int4");
  check_fails("--runs=0", 2, "--runs");
  check_fails("--onnx=absent", 1, "cannot open absent");
  check_fails("--onnx=f", 1, "f is not an ONNX model");
  check_fails("--feature=i", 1, "i holds int32 [3, 4], expected features");
  check_fails("--indice=f", 1, "expected indices of int32 [N, 4]");
  check_fails("--grid_size=2,1,1", 1, "row 2, (0, 2, 0, 0), is outside the domain");
  task.set_indices({0, 0, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0});
  check_fails("", 1, "is a repeated coordinate");
  task.set_indices({0, 0, 0, 0});
  check_fails("", 1, "f has 3 rows and i has 1");
}

}  // namespace lacuna::test

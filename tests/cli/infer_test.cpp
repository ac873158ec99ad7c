#include <lacuna/config.hpp>
#include <lacuna/io/onnx.hpp>

#include "cli/program.hpp"
#include "io/tensor_file.hpp"
#include "support/catch.hpp"
#include "support/onnx_model.hpp"
#include "support/tensors.hpp"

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
  CHECK_THAT(
      outcome.text,
      mentions(
          "Save output[0] to output0_2.tensor\nSave output[1] to "
          "output1_1.tensor\nSave indices[1] to output1_1.indices.tensor\nDone inference task: "));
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

TEST_CASE("every flag of libspconv is taken with its syntax") {
  const Task task;
  const std::string help = run_program(task, "infer --help").text;
  for (const std::string flag :
       {"fp16", "int8", "sortmask", "blackwell", "auxiliary_stream", "cudagraph", "verbose"}) {
    const std::string word = " --" + flag;
    CHECK_THAT(help, mentions(word));
    CHECK_THAT(task.infer((word + "=false").append(word)).text, mentions("  " + flag + ": true\n"));
    CHECK_THAT(task.infer((word + "=true").append(word + "=1")).text,
               mentions("  " + flag + ": false\n"));
  }
  const Outcome outcome = task.infer("--cudagraph --fixed_points=1 --int8 --verbose");
  CHECK_THAT(
      outcome.text,
      mentions("  feature: 3x1 [Float16] : f\n  indice: 3x4 [Int32] : i\n  grid_size: 4x1x1\n"));
  CHECK_THAT(outcome.text, mentions("Set DDS num of points (3) pointer to 0x"));
  CHECK_THAT(outcome.text, mentions("warning: --int8 is ignored"));
  CHECK_THAT(outcome.text, Catch::Matchers::Matches(R"([^]*\nn1 +3 +3 +1 -> +1 +f16 -> f16 [^]*)"));
  CHECK(values_in<half>(detail::read_tensor_file(task.path("output1_1.tensor"))) ==
        std::vector<double>{3, 7, 6});
}

TEST_CASE("searching and stressing save nothing, and give way to profiling") {
  const Task task;
  CHECK_THAT(task.infer("--stress --dds --runs=20").text, mentions("20 shrinking frames passed"));
  const std::string search = task.infer("--search_best_perf --stress --runs=2").text;
  CHECK_THAT(search, mentions("Best configuration found:") && !mentions("Stress"));
  CHECK_THAT(task.infer("--search_best_perf --profiling --runs=2").text,
             mentions("Profiling task") && !mentions("Best"));
  CHECK(task.file_count() == 3);
}

TEST_CASE("info describes a model and a tensor file") {
  const Task task;
  CHECK(run_program(task, "info " + task.write("m", task.model.bytes())).text ==
        "3D model of 2 nodes and 3 parameters in float16, without int8 ranges\n"
        "input 0, 1 channels\n"
        "  1 = SparseConvolution(0): submanifold 3x1x1, 1 -> 1\n"
        "  2 = ScatterDense(1)\n"
        "output 2, dense\noutput 1, sparse\n");
  CHECK(run_program(task, "info f").text ==
        "tensor of float16 [3, 1]\ncolumn 0: min 1, max 4, mean 2.33333\n");
  CHECK(run_program(task, "info " + task.write("text", "neither")).status == 1);
}

TEST_CASE("a checkpoint deploys through export and infer") {
  const Instance exec;
  const Task task;
  nn::UNet<float> network({1, 2, {16, 16}, {16}, 1});
  network.prune_2_4(exec);
  network.eval();
  write_checkpoint(task.path("net.h5"), make_checkpoint(exec, network));
  REQUIRE(run_program(task, "export net.h5 --out=net.onnx --weights=f32 --grid_size=4,1,1 --dense")
              .status == 0);
  const Outcome outcome =
      run_program(task, "infer --onnx=net.onnx --feature=f --indice=i --precision=f32");
  const std::string path =
      task.path("output0_" + load_onnx(task.path("net.onnx")).output_names().at(0) + ".tensor");
  const auto x = make_tensor(on_x({0, 1, 2}), {1, 2, 4}, {Domain::bounded({4, 1, 1})});
  CHECK_THAT(
      values_in<float>(detail::read_tensor_file(path)),
      Catch::Matchers::Approx(download(to_dense(exec, network(exec, x).tensor()))).margin(1e-6));
  CHECK_THAT(run_program(task, "export net.h5 --out=net.h5").text, mentions("would overwrite"));
  CHECK(outcome.status == 0);
}

TEST_CASE("info and export open the checkpoint of any network") {
  const Instance exec;
  const Task task;
  nn::Sequential<float> network(nn::ConvBlock<float>(1, 4), nn::Dropout<float>(),
                                nn::LayerNorm<float>(4), nn::Tanh<float>());
  write_checkpoint(task.path("net.h5"), make_checkpoint(exec, network));
  CHECK_THAT(
      run_program(task, "info net.h5").text,
      mentions("output 0: 4 channels on the rows of input 0") && mentions("layer 2: LayerNorm(4)"));
  REQUIRE(run_program(task, "export net.h5 --out=net.onnx").status == 0);
  network.eval();
  const auto x = make_tensor(on_x({0, 1, 2}), {1, 2, 4});
  const auto loaded = to_module<float>(exec, load_onnx(task.path("net.onnx")));
  CHECK_THAT(values_of((*loaded)(exec, x).tensor()),
             Catch::Matchers::Approx(values_of(network(exec, x).tensor())).margin(1e-5));

  write_checkpoint(task.path("bare.h5"), make_checkpoint(exec, nn::Tanh<float>()));
  for (const char* command : {"info bare.h5", "export bare.h5 --out=bare.onnx"})
    CHECK_THAT(run_program(task, command).text, mentions("never been called"));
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
  for (const std::string grid : {"4,1", "4,1,1,1"})
    check_fails("--grid_size=" + grid, 1, "extents, expected 3");
  for (const std::string grid : {"4", "4,1,1,", "4,0,1", "4,1,x", "4,1,99999999999"}) {
    check_fails("--grid_size=" + grid, 2, "three positive extents");
  }
  check_fails("--precision=int4", 2, "int4");
  check_fails("--runs=0", 2, "--runs");
  check_fails("--onnx=absent", 1, "cannot open absent");
  check_fails("--onnx=f", 1, "f is not an ONNX model");
  check_fails("--feature=i", 1, "i has 4 channels, but the model's input '0' takes 1");
  check_fails("--indice=f", 1, "f holds float16 [3, 1], expected indices [N, 4]");
  check_fails("--grid_size=2,1,1", 1, "i: row 2, (0, 2, 0, 0), is outside the domain");
  check_fails("--nonsense", 2, "--nonsense");
  check_fails("--voxel-size=1", 2, "or a scan with");
  check_fails("--int8 --precision=f32", 2, "--precision=f16");
  write_tensor<float>(task.path("i"), FileType::float32, {3, 4},
                      {0, 0, 0, 0, 0, 1.5, 0, 0, 0, 2, 0, 0});
  check_fails("", 1, "i: row 1 has the index 1.5");
  task.set_indices({0, 0, 0, 0, -1, 1, 0, 0, 0, 2, 0, 0});
  check_fails("", 1, "i: row 1, (-1, 1, 0, 0), has a negative batch index");
  task.set_indices({0, 0, 0, 0, 2000, 1, 0, 0, 0, 2, 0, 0});
  check_fails("", 1, "i: row 1 has the batch index 2000");
  task.set_indices({0, 0, 0, 0});
  check_fails("", 1, "f has 3 rows and i has 1");
}

}  // namespace lacuna::test

#include "cli/infer.hpp"

#include "cli/runtime.hpp"
#include "io/voxel_files.hpp"
#include "onnx/network.hpp"

#include <lacuna/core/error.hpp>
#include <lacuna/ops/distribution.hpp>

#include <algorithm>
#include <array>
#include <cstdio>

namespace lacuna::cli {
namespace {

using detail::Network;

const char* name_of(Precision precision) {
  constexpr std::array<const char*, 5> names = {"Float16", "BFloat16", "TF32", "Float32",
                                                "Float64"};
  return names.at(static_cast<std::size_t>(precision));
}

void print_arguments(const InferArguments& arguments, const Communicator& ranks) {
  const std::string rule(69, '=');
  const auto& grid = arguments.grid_size;
  std::printf("%s\nLoad inference task from arguments: %s\n", rule.c_str(), arguments.onnx.c_str());
  std::printf("  feature: %s\n  indice: %s\n", arguments.feature.c_str(), arguments.indice.c_str());
  std::printf("  grid_size: %d,%d,%d\n", grid[0], grid[1], grid[2]);
  std::printf("  precision: %s\n", name_of(arguments.precision));
  std::printf("  backend: %s\n", Kokkos::DefaultExecutionSpace::name());
  if (ranks.is_distributed()) std::printf("  ranks: %d\n", ranks.size());
  std::puts(rule.c_str());
}

/// A value's name comes from the model, and must not lead out of the current directory.
std::string output_path(std::size_t index, std::string name) {
  const auto is_unsafe = [](unsigned char c) { return c == '/' || c == '\\' || c < ' '; };
  std::replace_if(name.begin(), name.end(), is_unsafe, '_');
  return "output" + std::to_string(index) + "_" + name + ".tensor";
}

template <class T>
void infer_in(const InferArguments& arguments, const Communicator& ranks, detail::Graph graph) {
  const Kokkos::DefaultExecutionSpace exec;
  const auto voxels = detail::read_voxels<T>(exec, arguments.feature, arguments.indice, ranks);
  ConvOptions<T> settings;
  settings.allow_tf32 = arguments.precision == Precision::tf32;
  const Network<T> network(exec, std::move(graph), settings);

  const auto& grid = arguments.grid_size;
  SetOptions options{Domain::bounded({grid[0], grid[1], grid[2]})};
  options.communicator = ranks;
  // A new set each time, so that every run builds all its maps.
  const auto read_input = [&] {
    try {
      return make_sparse_tensor(exec, voxels.coordinates, voxels.features, options);
    } catch (const InvalidArgument& error) {
      throw InvalidArgument(arguments.indice + ": " + error.what());
    }
  };
  const bool scatters = arguments.profiling && !ranks.is_distributed();
  const auto run = [&] {
    const SparseTensor<T> input = read_input();
    auto outputs =
        network.run(exec, ranks.is_distributed() ? balance(exec, input) : input, scatters);
    exec.fence();
    return outputs;
  };

  const char* const task = arguments.onnx.c_str();
  print_arguments(arguments, ranks);
  std::printf("Run inference task: %s\n", task);
  if (arguments.profiling) {
    for (int i = 0; i < std::max(1, arguments.runs / 10); ++i) run();
    const Kokkos::Timer timer;
    for (int i = 0; i < arguments.runs; ++i) run();
    std::printf("Profiling task: %s:%s, latency: %f ms\n", task, name_of(arguments.precision),
                1e3 * timer.seconds() / arguments.runs);
    return;
  }
  const auto outputs = run();
  // The ranks hold the file's rows in order, so these sets have the order that one rank would save.
  const auto in_order = ranks.is_distributed() ? network.output_coords(exec, read_input().coords())
                                               : std::vector<CoordinateSet<>>();
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const std::string path = output_path(i, network.graph().outputs[i].name);
    const auto& y = std::get<SparseTensor<T>>(outputs[i]);
    const bool is_dense = network.is_dense(i);
    detail::write_features(
        exec, path, is_dense || in_order.empty() ? y : reindex(exec, y, in_order[i]), is_dense);
    std::printf("Save output[%zu] to %s\n", i, path.c_str());
  }
  std::printf("Done inference task: %s\n", task);
}

}  // namespace

void infer(const InferArguments& arguments, const Communicator& ranks) {
  detail::Graph graph = detail::read_onnx(arguments.onnx, arguments.pointwise);
  const KokkosRuntime kokkos(ranks);
  switch (arguments.precision) {
    case Precision::f16:
      return infer_in<half>(arguments, ranks, std::move(graph));
    case Precision::bf16:
      return infer_in<bfloat16>(arguments, ranks, std::move(graph));
    case Precision::tf32:
    case Precision::f32:
      return infer_in<float>(arguments, ranks, std::move(graph));
    case Precision::f64:
      return infer_in<double>(arguments, ranks, std::move(graph));
  }
}

}  // namespace lacuna::cli

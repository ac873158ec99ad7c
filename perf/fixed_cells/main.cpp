// What a solver pays to apply a small U-Net to cells that do not change: as a module, in an engine
// and from C. usage: lacuna_perf_fixed_cells [EDGE [WIDTH]], for a ball in a box of EDGE^3 cells.

#include <lacuna/capi/lacuna.h>
#include <lacuna/io/onnx.hpp>
#include <lacuna/lacuna.hpp>

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <filesystem>
#include <functional>
#include <random>

namespace {

using namespace lacuna;
using Instance = Exec<DefaultDevice>;

void check(int status) {
  if (status != LACUNA_OK) throw Error(lacuna_last_error());
}

template <class T>
std::vector<T> on_host(const T* values, std::size_t count) {
  const auto copy =
      Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), Vector<const T>(values, count));
  return {copy.data(), copy.data() + count};
}

Matrix<std::int32_t> ball(int edge) {
  std::vector<std::int32_t> flat;
  const auto square = [edge](int i) { return (2 * i + 1 - edge) * (2 * i + 1 - edge); };
  for (int x = 0; x < edge; ++x) {
    for (int y = 0; y < edge; ++y) {
      for (int z = 0; z < edge; ++z) {
        if (square(x) + square(y) + square(z) < edge * edge) flat.insert(flat.end(), {0, x, y, z});
      }
    }
  }
  Matrix<std::int32_t> cells("cells", flat.size() / 4, 4);
  Kokkos::deep_copy(cells, Matrix<std::int32_t, HostDevice>(flat.data(), flat.size() / 4, 4));
  return cells;
}

struct Way {
  const char* name;
  std::function<const float*()> run;  ///< gives the result, on the device
  std::vector<double> wall = {};
  std::vector<double> cpu = {};
};

/// The ways take turns, so that a change in the machine's load falls on all alike.
void compare(std::vector<Way> ways, std::size_t rows) {
  const std::vector<float> expected = on_host(ways.front().run(), rows);
  for (const Way& way : ways) {
    const std::vector<float> got = on_host(way.run(), rows);
    const auto is_near = [](float a, float b) { return std::abs(a - b) < 1e-4F; };
    if (!std::equal(got.begin(), got.end(), expected.begin(), is_near))
      throw Error(std::string(way.name) + " is wrong");
  }
  constexpr int rounds = 15;
  for (int round = 0; round < rounds; ++round) {
    for (Way& way : ways) {
      const Kokkos::Timer timer;
      const std::clock_t start = std::clock();
      way.run();
      way.wall.push_back(1e3 * timer.seconds());
      way.cpu.push_back(1e3 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
    }
  }
  std::printf("%zu cells, medians in ms %18s %9s\n", rows, "wall", "CPU");
  for (Way& way : ways) {
    std::sort(way.wall.begin(), way.wall.end());
    std::sort(way.cpu.begin(), way.cpu.end());
    std::printf("%-36s %9.3f %9.3f\n", way.name, way.wall[rounds / 2], way.cpu[rounds / 2]);
  }
}

void measure(int edge, int width) {
  const Instance exec;
  const Matrix<std::int32_t> cells = ball(edge);
  const auto rows = static_cast<std::int64_t>(cells.extent(0));
  const Matrix<float> features("features", rows, 1);
  const Matrix<float> result("result", rows, 1);
  fill_random(exec, features, 1);
  const auto x = make_sparse_tensor(exec, cells, features, {Domain::bounded(edge)});
  nn::UNet<float> network({1, 1, {width, width, width}, {width, width}, 1});
  network.reset_parameters(exec, 1);
  network.fold_batch_norms(exec);
  const Model model = trace(exec, network, x);
  Engine<float> engine(exec, model);

  const std::string path = std::filesystem::temp_directory_path() /
                           ("lacuna-" + std::to_string(std::random_device()()) + ".onnx");
  save_onnx(path, model);
  lacuna_model* c = nullptr;
  const int status = lacuna_load_model(path.c_str(), LACUNA_FLOAT32, &c);
  std::filesystem::remove(path);
  check(status);
  const std::unique_ptr<lacuna_model, void (*)(lacuna_model*)> owned(c, lacuna_free_model);
  const auto set_cells = [&] {
    check(lacuna_set_cells(c, rows, 4, cells.data(), 1, nullptr, nullptr));
  };
  set_cells();
  const lacuna_array in = lacuna_array_of(features.data(), LACUNA_FLOAT32, rows, 1);
  const lacuna_array out = lacuna_array_of(result.data(), LACUNA_FLOAT32, rows, 1);
  const auto infer = [&] {
    check(lacuna_infer(c, 1, &in, 1, &out));
    return result.data();
  };

  Matrix<float> kept;
  const auto module = [&] {
    const NoGradient no_gradient;
    kept = network(exec, x).features();
    exec.fence();
    return kept.data();
  };
  const auto frame = [&](const EngineInput<float>& input) {
    return engine.run(exec, {input}).front().values.data();
  };
  compare({{"module", module},
           {"engine, on a set",
            [&] {
              return frame({x.coords(), features});
            }},
           {"engine, on coordinates",
            [&] {
              return frame({cells, features});
            }},
           {"lacuna_infer", infer},
           {"lacuna_set_cells and lacuna_infer",
            [&] {
              set_cells();
              return infer();
            }}},
          rows);
}

}  // namespace

int main(int argc, char** argv) try {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  measure(argc > 1 ? std::stoi(argv[1]) : 100, argc > 2 ? std::stoi(argv[2]) : 8);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

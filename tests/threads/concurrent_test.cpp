// Any thread may call the library. CTest gives this program two OpenMP threads.

#include <lacuna/capi/lacuna.h>

#include "deploy/engine_io.hpp"

#include <future>

namespace lacuna::test {
namespace {

constexpr int channels = 8;
constexpr int rounds = 12;
const SetOptions grid{Domain::bounded(24)};

/// Through the library alone, since Kokkos itself may serve only the main thread.
template <class T>
std::vector<T> on_host(const Instance& exec, const T* values, std::size_t count) {
  const SparseTensor<T> rows(row_list(exec, count), Matrix<T>(const_cast<T*>(values), count, 1));
  const auto copy = to_host(exec, rows);
  return {copy.features().data(), copy.features().data() + count};
}

void append(std::vector<float>& all, const Instance& exec, const SparseTensor<float>& x) {
  const auto values = on_host(exec, x.features().data(), x.features().size());
  all.insert(all.end(), values.begin(), values.end());
}

/// Its frames grow, so it warms up again and again while the others work.
std::vector<float> run_engine(const Instance& exec, const Model& model) {
  Engine<float> engine(exec, model, {});
  std::vector<float> all;
  for (int round = 0; round < rounds; ++round) {
    const auto x = random_tensor<float>(exec, 300 + 400 * round, channels, grid, round);
    const auto& output = engine.run(exec, inputs_of(x)).front().values;
    const auto values = on_host(exec, output.data(), output.size());
    all.insert(all.end(), values.begin(), values.end());
  }
  return all;
}

std::vector<float> run_from_c(const std::string& path) {
  const auto check = [](int status) {
    if (status != LACUNA_OK) throw Error(lacuna_last_error());
  };
  lacuna_model* model = nullptr;
  check(lacuna_load_model(path.c_str(), LACUNA_FLOAT32, &model));
  const std::unique_ptr<lacuna_model, void (*)(lacuna_model*)> owned(model, lacuna_free_model);
  std::vector<float> all;
  for (int round = 0; round < rounds; ++round) {
    const auto x =
        random_tensor<float, HostDevice>(Exec<HostDevice>(), 2000, channels, grid, round);
    check(lacuna_set_cells(model, 2000, 4, x.coords().coordinates().data(), 1, nullptr, nullptr));
    check(lacuna_run(model, LACUNA_FLOAT32, 2000, channels, x.features().data()));
    int axes = 0;
    std::int64_t shape[5] = {};
    check(lacuna_output_shape(model, 0, &axes, shape));
    std::vector<float> values(shape[0] * shape[1]);
    check(lacuna_read_output(model, 0, LACUNA_FLOAT32, shape[0] * shape[1], values.data()));
    all.insert(all.end(), values.begin(), values.end());
  }
  return all;
}

/// Loops, scans, reductions and teams, and a training step.
std::vector<float> run_operations(const Instance& exec, const SparseTensor<float>& shared,
                                  const Weights<float>& weights) {
  nn::UNet<float> network({channels, 2, {8, 8}, {8}, 1});
  network.reset_parameters(exec, 1);
  nn::AdamW optimizer(network.parameters());
  ConvOptions<float> portable;
  portable.kernel = Kernel::portable;
  std::vector<float> all;
  for (int round = 0; round < rounds; ++round) {
    const auto x = add(exec, shared, random_tensor<float>(exec, 500, channels, grid, round));
    const Geometry down = Geometry::strided(3, 2, 1);
    append(all, exec, convolve(exec, shared, weights, down, portable));
    all.push_back(static_cast<float>(KernelMap(exec, x.coords(), down).pairs(exec)));
    const auto y = network(exec, crop(exec, x, 0, 12));
    optimizer.minimize(exec, dot(exec, y, y, Total::mean));
    append(all, exec, y.tensor());
  }
  return all;
}

struct Job : Scratch {
  Job() { fill_random(Instance(), weights, 1, 0.2); }

  static Model traced() {
    nn::Sequential<float> network;
    network.append("same", nn::SubMConv3D<float>(channels, channels));
    network.append("relu", nn::ReLU<float>());
    network.append("down", nn::SparseConv3D<float>(channels, channels, 3, 2, 1));
    network.reset_parameters(Instance(), 1);
    network.eval();
    return trace(Instance(), network, random_tensor<float>(Instance(), 100, channels, grid, 0));
  }

  [[nodiscard]] static SparseTensor<float> new_input() {
    auto x = random_tensor<float>(Instance(), 1500, channels, grid, 99);
    Kokkos::fence();
    return x;
  }

  const Model model = traced();
  const Weights<float> weights{"weights", channels, 3, 3, 3, channels};
};

template <class Action>
auto on_new_thread(const Action& action) {
  return std::async(std::launch::async, action);
}

}  // namespace

TEST_CASE(
    "an engine, C calls and operations on three threads give the bits that each gives alone") {
  const Instance exec;
  const Job job;
  save_onnx(job.path("model.onnx"), job.model);
  const auto engine = [&] { return run_engine(exec, job.model); };
  const auto from_c = [&] { return run_from_c(job.path("model.onnx")); };
  const auto shared = Job::new_input();
  const auto operations = [&] { return run_operations(exec, shared, job.weights); };
  const std::vector<std::function<std::vector<float>()>> parts = {engine, from_c, operations};
  std::vector<std::vector<float>> alone;
  for (const auto& part : parts) CHECK(alone.emplace_back(part()).size() > 1000);

  // Each part in turn stays on the thread that initialised Kokkos.
  for (std::size_t own = 0; own < 3; ++own) {
    shared.coords().clear_cache();
    auto second = on_new_thread(parts[(own + 1) % 3]);
    auto third = on_new_thread(parts[(own + 2) % 3]);
    const bool are_equal = parts[own]() == alone[own] && second.get() == alone[(own + 1) % 3] &&
                           third.get() == alone[(own + 2) % 3];
    CAPTURE(own);
    CHECK(are_equal);
  }
}

TEST_CASE("two threads build the maps of one set at once") {
#if defined(KOKKOS_ENABLE_CUDA)
  const Instance exec(cudaStreamPerThread);  // one handle, and a stream for each thread
#else
  const Instance exec;
#endif
  const Job job;
  const auto alone = run_operations(Instance(), Job::new_input(), job.weights);
  const auto shared = Job::new_input();
  const auto run = [&] {
    auto values = run_operations(exec, shared, job.weights);
    exec.fence();
    return values;
  };
  auto first = on_new_thread(run);
  auto second = on_new_thread(run);
  const bool are_equal = first.get() == alone && second.get() == alone;
  CHECK(are_equal);
}

}  // namespace lacuna::test

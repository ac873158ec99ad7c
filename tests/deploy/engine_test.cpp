#include <lacuna/deploy/trace.hpp>

#include "deploy/engine_io.hpp"
#include "support/conv_case.hpp"
#include "support/guarded.hpp"

#include <numeric>
#include <thread>

namespace lacuna::test {
namespace {

namespace tools = Kokkos::Tools::Experimental;
const SetOptions grid{Domain::bounded({41, 64, 64})};

/// Small frames are the first rows of one large one, in a random order.
template <class T>
struct Scene {
  Cells cells;
  Values values;
  SparseTensor<T> all;

  Scene(int rows, std::mt19937 random)
      : cells(random_cells(random, rows, 1, 0, {41, 64, 64})),
        values(draw<half>(random, 5 * cells.size())),
        all(make_tensor<T>(cells, values, grid, 5)) {}

  [[nodiscard]] std::vector<EngineInput<T>> frame(std::int64_t first, std::int64_t rows) const {
    return {{Matrix<const std::int32_t>(all.coords().coordinates().data() + 4 * first, rows, 4),
             Matrix<const T>(all.features().data() + 5 * first, rows, 5)}};
  }
  [[nodiscard]] SparseTensor<double> exact(std::int64_t first, std::int64_t rows) const {
    return make_tensor<double>({cells.begin() + first, cells.begin() + first + rows},
                               {values.begin() + 5 * first, values.begin() + 5 * (first + rows)},
                               grid, 5);
  }
};

struct Backbone {
  nn::CenterPointBackbone<double> module;
  Model model = traced();

  Model traced() {
    module.reset_parameters(Instance(), 3);
    module.eval();
    return trace(Instance(), module, make_tensor<double>(on_x({0}), Values(5), grid, 5), {true});
  }
  Values expect(const SparseTensor<double>& x) {
    const NoGradient no_gradient;
    return download(to_dense(Instance(), module(Instance(), x).tensor()));
  }
};

/// y = x[i - 1] + x[i] + x[i + 1] along the first axis, as rows and as a grid of 8.
Model neighbour_sums() {
  return load(OnnxModel{
      {{"SparseConvolution", {"0", "w"}, "1", {{"subm", 1}}}, {"ScatterDense", {"1"}, "2"}},
      {{"w", {{1, 3, 1, 1, 1}, {1, 1, 1}}}},
      {"1", "2"}}.bytes());
}
const EngineOptions line{{Domain::bounded({8, 1, 1})}};

std::vector<EngineInput<float>> on_line(const std::vector<std::int32_t>& xs, const Values& values) {
  return {{upload_cells(on_x(xs)), upload<Matrix<float>>(values, values.size(), 1)}};
}

std::size_t free_device_bytes() {
  std::size_t free = 0;
#if defined(KOKKOS_ENABLE_CUDA)
  std::size_t total = 0;
  REQUIRE(cudaMemGetInfo(&free, &total) == cudaSuccess);
#endif
  return free;
}

}  // namespace

TEST_CASE("frames of random size run through one engine, rightly and in flat memory") {
  constexpr int frames = on_cpu ? 60 : 10'000;
  constexpr int most_rows = on_cpu ? 1500 : 60'000;
  constexpr int sample_every = on_cpu ? 10 : 200;
  Backbone backbone;
  const Scene<half> scene(most_rows, std::mt19937(1));
  Engine<half> engine(Instance(), backbone.model);
  std::mt19937 random(2);
  std::size_t settled_bytes = 0;
  std::size_t settled_free = 0;
  std::int64_t settled_warm_ups = 0;
  for (int i = 0; i < frames; ++i) {
    // Through the first half, frames keep outgrowing all before them. The second half has none
    // larger.
    const int limit = std::min(most_rows, 1 + 2 * most_rows / frames * i);
    const bool is_largest = i == frames / 2;
    const int rows = is_largest ? most_rows : (i % 17 == 0 ? 0 : pick(random, 0, limit));
    const int first = pick(random, 0, most_rows - rows);
    const std::int64_t warm_ups = engine.warm_ups();
    const auto& outputs = engine.run(Instance(), scene.frame(first, rows));
    CAPTURE(i, rows);
    if (i % sample_every == 0 || i == 17 || engine.warm_ups() != warm_ups) {
      REQUIRE(outputs[0].shape == std::vector<std::int64_t>{1, 128, 2, 8, 8});
      check_near(download(outputs[0].values), backbone.expect(scene.exact(first, rows)),
                 42 * 0x1p-11);
      release_cached_memory();
    }
    if (!is_largest) continue;
    settled_bytes = engine.memory_bytes();
    settled_free = free_device_bytes();
    settled_warm_ups = engine.warm_ups();
  }
  std::printf("%d frames, %d warm-ups, %zu bytes\n", frames, static_cast<int>(engine.warm_ups()),
              settled_bytes);
  CHECK(settled_warm_ups > 2);
  CHECK(engine.warm_ups() == settled_warm_ups);
  CHECK(engine.memory_bytes() == settled_bytes);
  // The driver loads some of the reference's kernels only as they are first used.
  CHECK(free_device_bytes() + (std::size_t{8} << 20) >= settled_free);
  CHECK(engine.has_graph() == (std::string(Instance::name()) == "Cuda"));
}

TEST_CASE("after its warm-up an engine allocates nothing, and waits once") {
  static int allocations = 0;
  static int waits = 0;
  const Scene<half> scene(900, std::mt19937(1));
  const Model model = Backbone().model;
  Values first;
  for (const int mode : {0, 1, 2, 3}) {
    EngineOptions options;
    options.uses_graph = mode % 2 == 0;
    options.overlaps_maps = mode < 2;
    Engine<half> engine(Instance(), model, options);
    engine.run(Instance(), scene.frame(0, 900));
    allocations = waits = 0;
    tools::set_allocate_data_callback([](auto... /*block*/) { ++allocations; });
    tools::set_begin_deep_copy_callback([](auto... /*copy*/) { ++waits; });
    tools::set_begin_parallel_reduce_callback([](auto... /*launch*/) { ++waits; });
    tools::set_begin_fence_callback([](const char* label, auto... /*instance*/) {
      // Kokkos adds fences of its own around every launch while a tool listens.
      if (!on_cpu && std::string(label).find("Profile Tool Fence") == std::string::npos) ++waits;
    });
    const auto& outputs = engine.run(Instance(), scene.frame(100, 700));
    tools::set_callbacks({});
    CAPTURE(mode);
    CHECK(allocations == 0);
    CHECK(waits <= 1);
    if (mode == 0) first = download(outputs[0].values);
    CHECK((download(outputs[0].values) == first));
  }
}

TEST_CASE("engines run at once from several threads") {
  constexpr int thread_count = 4;
  constexpr int frames = on_cpu ? 4 : 200;
  const Scene<half> scene(1200, std::mt19937(1));
  const Model model = Backbone().model;
  const auto rows_of = [](int thread, int frame) {
    return 1 + (thread + 4 * frame) * 1199 / (4 * frames);
  };
  const Matrix<half> results("results", thread_count * frames, 128 * 2 * 8 * 8);
  std::vector<Instance> instances(thread_count);
#if defined(KOKKOS_ENABLE_CUDA)
  instances = Kokkos::Experimental::partition_space(Instance(), std::vector<int>(thread_count, 1));
#endif
  Kokkos::fence();
  std::vector<std::string> errors(thread_count);
  std::vector<std::thread> threads;
  threads.reserve(thread_count);
  for (int t = 0; t < thread_count; ++t) {
    threads.emplace_back([&, t] {
      errors[t] = error_of<std::exception>([&] {
        Engine<half> engine(instances[t], model);
        for (int i = 0; i < frames; ++i) {
          const Vector<half> row(results.data() + (t * frames + i) * results.extent(1),
                                 results.extent(1));
          engine.run(instances[t], scene.frame(0, rows_of(t, i)), {{row}});
        }
      });
    });
  }
  for (std::thread& thread : threads) thread.join();
  REQUIRE(errors == std::vector<std::string>(thread_count, "(nothing was thrown)"));

  Engine<half> alone(Instance(), model);
  for (int i = 0; i < thread_count * frames; ++i) {
    const auto& outputs = alone.run(Instance(), scene.frame(0, rows_of(i / frames, i % frames)));
    REQUIRE((download(Kokkos::subview(results, i, Kokkos::ALL)) == download(outputs[0].values)));
  }
}

TEST_CASE("outputs go to the caller's buffers, if they fit") {
  Engine<float> engine(Instance(), neighbour_sums(), line);
  const Guarded<float> rows(Values(3, NAN), true);
  const Guarded<float> dense(Values(8, NAN), true);
  const Matrix<std::int32_t> cells("cells", 5, 4);
  const std::vector<EngineBuffer<float>> buffers = {{Vector<float>(rows.data(), 3), cells},
                                                    {Vector<float>(dense.data(), 8)}};
  const auto& outputs = engine.run(Instance(), on_line({2, 0, 1}, {4, 1, 2}), buffers);
  CHECK(rows.read() == Values{6, 3, 7});
  CHECK(dense.read() == Values{3, 7, 6, 0, 0, 0, 0, 0});
  CHECK(download(outputs[0].coordinates) == Values{0, 2, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0});
  CHECK((outputs[0].values.data() == rows.data() && outputs[0].coordinates.data() == cells.data()));

  const auto four = on_line({0, 2, 4, 6}, {1, 2, 3, 4});
  CHECK_FAILS(CapacityExceeded, "output 0 has 4 rows, but its buffer holds 3",
              engine.run(Instance(), four, buffers));
  CHECK(rows.read().size() == 3);
  CHECK_FAILS(InvalidArgument, "got a buffer of 3 values for output 1, expected 8",
              engine.run(Instance(), four, {buffers[0], buffers[0]}));
  CHECK_FAILS(InvalidArgument, "a buffer without values",
              engine.run(Instance(), four, {{Vector<float>(), cells}, {}}));
  CHECK_FAILS(InvalidArgument, "got 1 buffers", engine.run(Instance(), four, {buffers[0]}));
  CHECK(download(engine.run(Instance(), four)[0].values) == Values{1, 2, 3, 4});
  CHECK(engine.warm_ups() == 1);
}

TEST_CASE("an engine takes its own output as an input, and refuses a buffer that overlaps one") {
  const OnnxModel spread{
      {{"SparseConvolution", {"0", "w"}, "1", {{"padding", OnnxModel::Ints{1, 0, 0}}}}},
      {{"w", {{1, 3, 1, 1, 1}, {1, 1, 1}}}},
      {"1"}};
  Engine<double> engine(Instance(), load(spread.bytes()), {{Domain::bounded({4000, 1, 1})}});
  std::vector<std::int32_t> xs(100);
  for (int i = 0; i < 100; ++i) xs[i] = 20 + 40 * i;
  const auto x = make_tensor<double>(on_x(xs), Values(100, 1));
  auto inputs = inputs_of(x);
  // Each step triples the sum, and adds rows until the engine has to grow.
  for (int step = 1; step <= 8; ++step) {
    const EngineOutput<double> y = engine.run(Instance(), inputs)[0];
    const Values values = download(y.values);
    REQUIRE(std::accumulate(values.begin(), values.end(), 0.0) == 100 * std::pow(3, step));
    inputs = {{Matrix<const std::int32_t>(y.coordinates.data(), y.shape[0], 4),
               Matrix<const double>(y.values.data(), y.shape[0], 1)}};
  }
  CHECK(engine.warm_ups() > 1);
  CHECK_FAILS(InvalidArgument, "output 0 overlaps that of input 0",
              engine.run(Instance(), inputs_of(x), {{Vector<double>(x.features().data(), 100)}}));
}

TEST_CASE("frames on a set reuse its maps, between frames that bring their own cells") {
  const Instance exec;
  nn::UNet<double> network({5, 2, {8, 8}, {8}, 1});
  network.reset_parameters(exec, 3);
  network.eval();
  const Scene<double> scene(900, std::mt19937(4));
  Engine<double> engine(exec, trace(exec, network, scene.exact(0, 50)));
  const auto expect = [&](const SparseTensor<double>& x) {
    return values_of(network(exec, x).tensor());
  };
  const Values small = expect(scene.exact(0, 100));
  check_near(download(engine.run(exec, scene.frame(0, 100)).front().values), small, 1e-12);

  const SparseTensor<double>& x = scene.all;
  const std::vector<EngineInput<double>> fixed = {{x.coords(), x.features()}};
  const auto count_launches = [&] {
    static int launches = 0;
    launches = 0;
    tools::set_begin_parallel_for_callback(
        [](const char*, std::uint32_t, std::uint64_t*) { ++launches; });
    engine.run(exec, fixed);
    tools::set_begin_parallel_for_callback(nullptr);
    return launches;
  };
  const int with_maps = count_launches();
  CHECK(count_launches() < with_maps);
  const Values large = expect(scene.exact(0, 900));
  const EngineOutput<double> output = engine.run(exec, fixed).front();
  check_near(download(output.values), large, 1e-12);
  CHECK(download(output.cells) == download(x.coords().coordinates()));
  const Vector<double> buffer("buffer", large.size());
  engine.run(exec, fixed, {{buffer}});
  check_near(download(buffer), large, 1e-12);
  check_near(download(engine.run(exec, scene.frame(0, 100)).front().values), small, 1e-12);
  CHECK(engine.warm_ups() == 1);

  const auto refused = [&](const CoordinateSet<>& set, const char* cause) {
    CHECK_THROWS_WITH(engine.run(exec, {{set, x.features()}}), mentions(cause));
  };
  refused(make_set(scene.cells), "unbounded");
  refused(make_set(scene.cells, {grid.domain, 1, 2}), "stride tag (2, 2, 2)");
  refused(scene.exact(0, 50).coords(), "900 rows of features, expected its set's 50");
}

TEST_CASE("the row count may live on the device") {
  Engine<float> engine(Instance(), neighbour_sums(), line);
  auto inputs = on_line({0, 1, 2, -5}, {1, 2, 4, NAN});
  const Kokkos::View<std::int32_t, Kokkos::LayoutRight, DefaultDevice> count("count");
  inputs[0].rows = count;
  const auto with_count = [&](int rows) {
    Kokkos::deep_copy(count, rows);
    return download(engine.run(Instance(), inputs)[0].values);
  };
  CHECK(with_count(2) == Values{3, 3});
  CHECK(with_count(3) == Values{3, 7, 6});
  CHECK_FAILS(InvalidArgument, "row count 5, expected 0 to its 4", with_count(5));
  CHECK_FAILS(InvalidArgument, "row count -1", with_count(-1));
  CHECK(with_count(0).empty());
  CHECK(engine.warm_ups() == 1);
}

TEST_CASE("a warm engine explains a bad frame, merges repeats, and goes on") {
  Engine<float> engine(Instance(), neighbour_sums(), line);
  const auto dense_of = [&](const auto& inputs) {
    return download(engine.run(Instance(), inputs)[1].values);
  };
  const auto good = on_line({0, 1, 2}, {1, 2, 4});
  const Values expected = {3, 7, 6, 0, 0, 0, 0, 0};
  CHECK(dense_of(good) == expected);
  CHECK_FAILS(InvalidArgument, "row 1, (0, 2000000000, 0, 0), is outside the domain",
              dense_of(on_line({0, 2'000'000'000}, {1, 1})));
  CHECK_FAILS(InvalidArgument, "too large a batch index",
              engine.run(Instance(), {{upload_cells({{1, 0, 0, 0}}), Matrix<float>("x", 1, 1)}}));
  CHECK_FAILS(InvalidArgument, "3 rows of coordinates and 1 of features",
              engine.run(Instance(), {{good[0].coordinates, Matrix<float>("x", 1, 1)}}));
  CHECK_FAILS(InvalidArgument, "got 0 inputs", engine.run(Instance(), {}));
  CHECK(dense_of(good) == expected);
  CHECK(engine.warm_ups() == 1);

  CHECK(dense_of(on_line({1, 0, 1, 2, 0}, {2, 1, 50, 4, 60})) == expected);
  CHECK(engine.repeated_rows() == 2);
  CHECK(dense_of(good) == expected);
  CHECK((engine.repeated_rows() == 0 && engine.warm_ups() == 2));

  const Engine<float> moved = std::move(engine);
  CHECK(moved.warm_ups() == 2);
  CHECK_FAILS(InvalidArgument, "needs features of half",
              Engine<float>(Instance(), neighbour_sums(), {line.grids, {}, 1, Quantization::int8}));
}

TEST_CASE("a warm engine notices a later level that outgrows its room, and sites that differ") {
  const OnnxModel::Ints weights = {1, 3, 3, 3, 1};
  const OnnxModel::Ints one = {1, 1, 1};
  const OnnxModel spread{{{"SparseConvolution", {"0", "w"}, "1", {{"padding", one}}}},
                         {{"w", {weights, Values(27, 1)}}},
                         {"1"}};
  Engine<float> engine(Instance(), load(spread.bytes()), {{Domain::bounded({900, 3, 3})}});
  std::vector<std::int32_t> close(200);
  std::vector<std::int32_t> apart(200);
  for (int i = 0; i < 200; ++i) apart[i] = 1 + 4 * (close[i] = i);
  CHECK(engine.run(Instance(), on_line(close, Values(200, 1)))[0].shape[0] == 201 * 4);
  CHECK(download(engine.run(Instance(), on_line(apart, Values(200, 1)))[0].values) ==
        Values(2400, 1));
  CHECK(engine.warm_ups() == 2);

  EngineOptions prepared{{Domain::bounded({900, 3, 3})}};
  prepared.reserved_rows = 2400;
  prepared.expects_repeats = true;
  engine = Engine<float>(Instance(), load(spread.bytes()), prepared);
  for (const auto& xs : {close, apart, std::vector<std::int32_t>(200)})
    engine.run(Instance(), on_line(xs, Values(200, 1)));
  CHECK((engine.warm_ups() == 1 && engine.repeated_rows() == 199));

  OnnxModel sum = spread;
  sum.nodes.push_back({"Add", {"0", "1"}, "2"});
  sum.outputs = {"2"};
  engine = Engine<float>(Instance(), load(sum.bytes()), {{Domain::bounded({2, 1, 1})}});
  CHECK(download(engine.run(Instance(), on_line({1, 0}, {1, 2}))[0].values) == Values{4, 5});
  CHECK_FAILS(
      InvalidArgument,
      "inputs on 1 and 2 sites, of which 1 are shared; expected the same sites, in node 'n2' (Add)",
      engine.run(Instance(), on_line({1}, {1})));
}

TEST_CASE("a frame that is too large does not burden the next") {
  // The engine's own output for the larger frame would take terabytes.
  constexpr int channels = 1 << 20;
  const OnnxModel wide{{{"SparseConvolution", {"0", "w"}, "1", {{"subm", 1}}}},
                       {{"w", {{channels, 1, 1, 1, 1}, Values(channels, 1)}}},
                       {"1"}};
  Engine<half> engine(Instance(), load(wide.bytes()), {{Domain::bounded({1 << 22, 1, 1})}});
  std::vector<std::int32_t> xs(1 << 21);
  std::iota(xs.begin(), xs.end(), 0);
  CHECK_FAILS(OutOfMemory, "for the output '1'",
              engine.run(Instance(), {{upload_cells(on_x(xs)), Matrix<half>("x", xs.size(), 1)}}));
  const auto x = make_tensor<half>(on_x({3}), {2});
  CHECK((download(engine.run(Instance(), inputs_of(x))[0].values) == Values(channels, 2)));
}

}  // namespace lacuna::test

#include <lacuna/capi/lacuna.h>
#include <lacuna/config.hpp>
#include <lacuna/io/onnx.hpp>

#include "support/c_model.hpp"
#include "support/files.hpp"
#include "support/onnx_model.hpp"
#include "support/other_networks.hpp"

#include <iterator>
#include <numeric>

namespace lacuna::test {
namespace {

using Owned = std::unique_ptr<lacuna_model, void (*)(lacuna_model*)>;
constexpr std::int32_t size_1[] = {1, 1, 1};
constexpr std::int32_t size_2[] = {2, 2, 2};
constexpr std::int32_t size_3[] = {3, 3, 3};

void ok(int status) { CModel::expect_ok(status); }

void refused(int status, const std::string& cause) {
  CHECK(status == LACUNA_INVALID_ARGUMENT);
  CHECK_THAT(lacuna_last_error(), mentions(cause));
}

Values waves(std::size_t count, double phase) {
  Values values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = std::sin(0.37 * i * i + phase);
  return values;
}

lacuna_array array_of(const Values& values, std::int32_t channels) {
  return lacuna_array_of(values.data(), LACUNA_FLOAT64, values.size() / channels, channels);
}

/// Two inputs on one set, and outputs on two levels. Twin is the same in C++.
Owned built(int scalar = LACUNA_FLOAT64) {
  lacuna_builder* builder = nullptr;
  ok(lacuna_new_builder(&builder));
  int v[12] = {};
  ok(lacuna_add_input(builder, 1, -1, &v[0]));
  ok(lacuna_add_input(builder, 2, v[0], &v[1]));
  ok(lacuna_add_combination(builder, v[0], v[1], LACUNA_CONCATENATE, &v[2]));
  ok(lacuna_add_convolution(builder, v[2], 8, size_3, nullptr, 0, &v[3]));
  ok(lacuna_add_norm(builder, v[3], LACUNA_BATCH_NORM, &v[4]));
  ok(lacuna_add_activation(builder, v[4], LACUNA_GELU, &v[5]));
  ok(lacuna_add_convolution(builder, v[5], 3, size_3, size_2, 1, &v[6]));
  ok(lacuna_add_transposed_convolution(builder, v[6], v[0], 8, size_3, 1, &v[7]));
  ok(lacuna_add_pooling(builder, v[5], LACUNA_MAX_POOLING, size_2, &v[8]));
  ok(lacuna_add_upsampling(builder, v[8], v[0], LACUNA_NEAREST, &v[9]));
  ok(lacuna_add_combination(builder, v[7], v[9], LACUNA_MULTIPLY, &v[10]));
  ok(lacuna_add_convolution(builder, v[10], 2, size_1, size_1, 1, &v[11]));
  ok(lacuna_add_output(builder, v[11]));
  ok(lacuna_add_output(builder, v[6]));
  lacuna_model* model = nullptr;
  ok(lacuna_build_model(builder, scalar, 3, &model));
  lacuna_free_builder(builder);
  return {model, lacuna_free_model};
}

struct Twin : nn::MultiModule<double> {
  using Layer = nn::Convolution<double>;
  const Geometry halving = Geometry::strided(3, 2, 1, 1, Support::floor);
  Layer& stem = add("layer3", Layer(3, 8, Geometry::submanifold(3), nn::no_bias));
  nn::BatchNorm<double>& norm = add("layer4", nn::BatchNorm<double>(8));
  Layer& down = add("layer6", Layer(8, 3, halving));
  Layer& up = add("layer7", Layer(3, 8, halving.inverse()));
  Layer& head = add("layer11", Layer(8, 2, Geometry::submanifold(1)));

  Twin() { reset_parameters(Instance(), 3); }
  Values forward_many(const Instance& exec, const Values& in) override {
    const Value x =
        activate(exec, norm(exec, stem(exec, concatenate(exec, in[0], in[1]))), Activation::gelu());
    const Value coarse = down(exec, x);
    const Value pooled = max_pool(exec, x, Geometry::strided(2, 2, 0, 1, Support::floor));
    const Value gate = upsample(exec, pooled, 2, x.coords());
    return {head(exec, multiply(exec, up.onto(exec, coarse, x.coords()), gate)), coarse};
  }
};

/// Two thirds of a box with odd and periodic axes.
struct Problem {
  static constexpr std::size_t rows = 140;
  static constexpr std::size_t coarse_rows = 36;
  Cells cells;
  Values a = waves(rows, 1);
  Values b = waves(2 * rows, 2);
  Values target = waves(2 * rows, 3);
  Values labels;
  std::vector<lacuna_array> inputs = {array_of(a, 1), array_of(b, 2)};
  std::vector<lacuna_array> targets;

  Problem() {
    for (int i = 0; i < 210; ++i) {
      if (i % 3 != 0) cells.push_back({0, i / 35, i / 7 % 5, i % 7});
    }
    for (std::size_t i = 0; i < coarse_rows; ++i) labels.push_back(static_cast<double>(i % 4) - 1);
    targets = {array_of(target, 2), array_of(labels, 1)};
  }
  void place(lacuna_model* model) const {
    const std::int32_t boundaries[] = {LACUNA_PERIODIC, LACUNA_BOUNDED, LACUNA_BOUNDED};
    const std::int32_t extents[] = {6, 5, 7};
    ok(lacuna_set_cells(model, cells.size(), 4, cells.front().data(), 1, boundaries, extents));
  }
  [[nodiscard]] std::vector<SparseTensor<double>> tensors() const {
    const auto x =
        make_tensor<double>(cells, a, {{Axis::periodic(6), Axis::bounded(5), Axis::bounded(7)}});
    return {x, x.with_features(upload<Matrix<double>>(b, rows, 2))};
  }
  Values infer(lacuna_model* model) const {
    Values y(2 * rows, NAN);
    const lacuna_array outputs[] = {array_of(y, 2), {}};
    ok(lacuna_infer(model, 2, inputs.data(), 2, outputs));
    return y;
  }
  double train(lacuna_model* model) const {
    double loss = NAN;
    ok(lacuna_train_step(model, 2, inputs.data(), 2, targets.data(), &loss));
    return loss;
  }
  [[nodiscard]] Owned prepared(int scalar = LACUNA_FLOAT64) const {
    Owned model = built(scalar);
    place(model.get());
    ok(lacuna_set_loss(model.get(), 0, LACUNA_MEAN_ABSOLUTE_ERROR, 1));
    ok(lacuna_set_loss(model.get(), 1, LACUNA_CROSS_ENTROPY, 0.5));
    ok(lacuna_use_adamw(model.get(), 0.01, 0.8, 0.9, 1e-6, 0.1, 0.25));
    return model;
  }
};

Variable<double> on_rows_of(const Variable<double>& y, const Values& values, int channels) {
  return {Instance(), y.tensor().with_features(
                          upload<Matrix<double>>(values, values.size() / channels, channels))};
}

int kernel_launches(const std::function<void()>& work) {
  static int launches = 0;
  launches = 0;
  Kokkos::Tools::Experimental::set_begin_parallel_for_callback(
      [](const char*, std::uint32_t, std::uint64_t*) { ++launches; });
  work();
  Kokkos::Tools::Experimental::set_begin_parallel_for_callback(nullptr);
  return launches;
}

}  // namespace

TEST_CASE("a network built from C trains and infers as the same module does") {
  const Instance exec;
  const Problem problem;
  const Owned model = problem.prepared();
  Twin twin;
  const nn::OptimizerConfig config{0.01, 0.1, {}, 0.25};
  nn::AdamW adamw(twin.parameters(), config, 0.8, 0.9, 1e-6);
  nn::SGD sgd(twin.parameters(), config, 0.7);
  for (int step = 0; step < 6; ++step) {
    if (step == 3) ok(lacuna_use_sgd(model.get(), 0.01, 0.7, 0.1, 0.25));
    twin.train();
    const auto y = twin(exec, problem.tensors());
    const auto loss =
        add(exec, l1_loss(exec, y[0], on_rows_of(y[0], problem.target, 2)),
            scale(exec, cross_entropy(exec, y[1], on_rows_of(y[1], problem.labels, 1)), 0.5));
    step < 3 ? adamw.minimize(exec, loss) : sgd.minimize(exec, loss);
    CHECK(std::abs(problem.train(model.get()) - item(exec, loss)) < 1e-12);
    twin.eval();
    CHECK_THAT(problem.infer(model.get()),
               is_within(1e-12, values_of(twin(exec, problem.tensors())[0].tensor())));
  }
}

TEST_CASE("C trains in every scalar") {
  const Problem problem;
  const Owned model = problem.prepared(GENERATE(LACUNA_FLOAT32, LACUNA_FLOAT16, LACUNA_BFLOAT16));
  const double first = problem.train(model.get());
  CHECK(std::abs(first / problem.train(problem.prepared().get()) - 1) < 0x1p-8);
  for (int step = 0; step < 20; ++step) problem.train(model.get());
  CHECK(problem.train(model.get()) < 0.7 * first);
}

TEST_CASE("vector-Jacobian products from C agree with differences, and with the module's step") {
  const Instance exec;
  Problem problem;
  const Owned model = problem.prepared();
  const Values coarse = waves(3 * Problem::coarse_rows, 4);
  const lacuna_array upstream[] = {problem.targets[0], array_of(coarse, 3)};
  const auto objective = [&] {
    const Values y = problem.infer(model.get());
    Values z(coarse.size());
    ok(lacuna_read_output(model.get(), 1, LACUNA_FLOAT64, z.size(), z.data()));
    return std::inner_product(y.begin(), y.end(), problem.target.begin(), 0.0) +
           std::inner_product(z.begin(), z.end(), coarse.begin(), 0.0);
  };
  Values da(problem.a.size(), NAN);
  Values db(problem.b.size(), NAN);
  const lacuna_array results[] = {array_of(da, 1), array_of(db, 2)};
  ok(lacuna_vjp(model.get(), 2, problem.inputs.data(), 2, upstream, 2, results));
  for (const std::size_t i : {0, 57, 139}) {
    for (const auto& [value, gradient] :
         {std::pair(&problem.a[i], da[i]), {&problem.b[2 * i + 1], db[2 * i + 1]}}) {
      const double before = std::exchange(*value, *value + 1e-6);
      const double ahead = objective();
      *value = before - 1e-6;
      CHECK(std::abs((ahead - objective()) / 2e-6 - gradient) < 1e-7);
      *value = before;
    }
  }
  refused(lacuna_optimizer_step(model.get()), "call lacuna_backward first");

  // Two passes add up.
  Values again(problem.a.size(), NAN);
  const lacuna_array first_only[] = {array_of(again, 1), {}};
  ok(lacuna_use_sgd(model.get(), 0.01, 0, 0, 0));
  ok(lacuna_backward(model.get(), 2, problem.inputs.data(), 2, upstream, 2, first_only));
  ok(lacuna_backward(model.get(), 2, problem.inputs.data(), 2, upstream, 0, nullptr));
  ok(lacuna_optimizer_step(model.get()));
  CHECK(again == da);
  Twin twin;
  twin.eval();
  const auto y = twin(exec, problem.tensors());
  nn::SGD(twin.parameters(), {0.02})
      .minimize(exec, add(exec, dot(exec, y[0], on_rows_of(y[0], problem.target, 2)),
                          dot(exec, y[1], on_rows_of(y[1], coarse, 3))));
  CHECK_THAT(problem.infer(model.get()),
             is_within(1e-12, values_of(twin(exec, problem.tensors())[0].tensor())));
}

TEST_CASE("C keeps the maps of cells that come again, and copies no array that it can use") {
  Problem problem;
  const Owned model = built();
  const auto x = problem.tensors();
  const Matrix<double> y("y", Problem::rows, 2);
  const lacuna_array inputs[] = {
      lacuna_array_of(x[0].features().data(), LACUNA_FLOAT64, Problem::rows, 1),
      lacuna_array_of(x[1].features().data(), LACUNA_FLOAT64, Problem::rows, 2)};
  const lacuna_array outputs[] = {lacuna_array_of(y.data(), LACUNA_FLOAT64, Problem::rows, 2), {}};
  const auto launches = [&](int output_count) {
    problem.place(model.get());
    return kernel_launches(
        [&] { ok(lacuna_infer(model.get(), 2, inputs, output_count, outputs)); });
  };
  const int with_maps = launches(2);
  const int warm = launches(2);
  CHECK(warm < with_maps);
  CHECK(launches(0) == warm);
  CHECK(download(y) == problem.infer(model.get()));

  std::swap(problem.cells.front(), problem.cells.back());
  CHECK(launches(2) > warm);
  Twin twin;
  twin.eval();
  CHECK_THAT(download(y),
             is_within(1e-12, values_of(twin(Instance(), problem.tensors())[0].tensor())));
}

TEST_CASE("C calibrates what it has trained, and runs that in int8") {
  const Scratch directory;
  const Problem problem;
  const Owned model = problem.prepared();
  for (int step = 0; step < 5; ++step) problem.train(model.get());
  const Values exact = problem.infer(model.get());
  ok(lacuna_calibrate(model.get(), 2, problem.inputs.data()));
  ok(lacuna_save_onnx(model.get(), directory.path("net").c_str()));
  const CModel plain(directory.path("net"), LACUNA_FLOAT64);
  problem.place(plain.model);
  CHECK_THAT(problem.infer(plain.model), is_within(1e-12, exact));

  lacuna_model* loaded = nullptr;
  ok(lacuna_load_model_with(directory.path("net").c_str(), LACUNA_FLOAT16, LACUNA_INT8, &loaded));
  const Owned quantized(loaded, lacuna_free_model);
  problem.place(loaded);
  // A few steps of int8, for values of about 1.
  CHECK_THAT(problem.infer(loaded), is_within(4.0 / 127, exact));
  refused(lacuna_use_sgd(loaded, 1, 0, 0, 0), "loaded in int8");
  problem.train(model.get());
  ok(lacuna_save_onnx(model.get(), directory.path("net").c_str()));
  CHECK_FALSE(load_onnx(directory.path("net")).has_ranges());
}

TEST_CASE("C refuses wrong handles, sizes and layers, and goes on working") {
  Problem problem;
  Owned gone = built();
  lacuna_model* const freed = gone.get();
  gone.reset();
  const Owned owned = built();
  lacuna_model* const model = owned.get();
  lacuna_builder* builder = nullptr;
  ok(lacuna_new_builder(&builder));
  int x = 0;
  int y = 0;
  refused(lacuna_run_inputs(freed), "a handle that was freed, expected a model");
  refused(lacuna_run_inputs(reinterpret_cast<lacuna_model*>(builder)), "got a builder");
  refused(lacuna_run_inputs(reinterpret_cast<lacuna_model*>(&problem)), "did not make");
  refused(lacuna_add_output(reinterpret_cast<lacuna_builder*>(model), 0), "got a model");
  refused(lacuna_add_output(nullptr, 0), "got NULL, expected a builder");
  lacuna_free_model(freed);
  CHECK_THAT(lacuna_last_error(), mentions("free_model: got a handle that was freed"));

  lacuna_model* none = model;
  refused(lacuna_add_input(builder, 0, -1, &x), "0 channels");
  ok(lacuna_add_input(builder, 2, -1, &x));
  ok(lacuna_add_pooling(builder, x, LACUNA_AVERAGE_POOLING, size_2, &y));
  refused(lacuna_build_model(builder, LACUNA_FLOAT32, 0, &none), "no output");
  CHECK(none == nullptr);
  refused(lacuna_add_input(builder, 2, y, &y), "is a layer");
  refused(lacuna_add_activation(builder, 2, LACUNA_RELU, &y), "got value 2");
  refused(lacuna_add_activation(builder, x, LACUNA_BATCH_NORM, &y), "lacuna_activation");
  refused(lacuna_add_combination(builder, x, y, LACUNA_ADD, &y), "add_combination");
  refused(lacuna_add_upsampling(builder, x, y, LACUNA_NEAREST, &y), "expected a multiple");
  refused(lacuna_add_convolution(builder, x, 2, nullptr, nullptr, 1, &y), "a kernel size");
  ok(lacuna_add_output(builder, x));
  ok(lacuna_add_output(builder, y));
  ok(lacuna_build_model(builder, LACUNA_FLOAT64, 0, &none));
  lacuna_free_builder(builder);
  // An output that is an input outlives the caller's array.
  problem.place(none);
  Values copy = problem.b;
  const lacuna_array input = array_of(copy, 2);
  ok(lacuna_infer(none, 1, &input, 0, nullptr));
  copy.assign(copy.size(), 0);
  ok(lacuna_read_output(none, 0, LACUNA_FLOAT64, copy.size(), copy.data()));
  CHECK(copy == problem.b);
  lacuna_free_model(none);

  problem.place(model);
  const Values before = problem.infer(model);
  const lacuna_array* const in = problem.inputs.data();
  const lacuna_array nothing[2] = {};
  const lacuna_array narrow[] = {in[0], {}};
  const lacuna_array fine[] = {problem.targets[0], {}};
  refused(lacuna_read_output(model, 0, LACUNA_FLOAT64, copy.size(), copy.data()), "was not kept");
  refused(lacuna_infer(model, 2, nullptr, 0, nullptr), "a list of 2 inputs");
  refused(lacuna_infer(model, 2, in, 1, fine), "got 1 outputs, expected 2");
  refused(lacuna_infer(model, 2, in, 2, narrow), "1 channels for output 0, expected 140 rows of 2");
  refused(lacuna_infer(model, 2, narrow, 0, nullptr), "input 1 has no features");
  refused(lacuna_train_step(model, 2, in, 2, fine, nullptr), "no optimiser");
  refused(lacuna_use_sgd(model, -1, 0, 0, 0), "learning rate -1");
  refused(lacuna_set_loss(model, 2, LACUNA_CROSS_ENTROPY, 1), "the model has 2");
  refused(lacuna_set_loss(model, 0, 3, 1), "loss 3");
  refused(lacuna_vjp(model, 2, in, 2, fine, 2, nothing), "all gradients are left out");
  refused(lacuna_vjp(model, 2, in, 2, fine, 2, fine), "for gradient 0");
  if (on_cpu) refused(lacuna_set_stream(model, &problem), "without a GPU");
  ok(lacuna_use_sgd(model, 1, 0, 0, 0));
  refused(lacuna_train_step(model, 2, in, 2, nothing, nullptr), "all targets are left out");
  refused(lacuna_train_step(model, 2, in, 2, narrow, nullptr), "for target 0");
  const double sound = std::exchange(problem.target[5], NAN);
  refused(lacuna_train_step(model, 2, in, 2, fine, nullptr), "not finite");
  problem.target[5] = sound;
  CHECK(problem.infer(model) == before);

  const Scratch directory;
  const OnnxModel dense{
      {{"SparseConvolution", {"0", "w"}, "1", {{"subm", 1}}}, {"ScatterDense", {"1"}, "2"}},
      {{"w", {{1, 3, 1, 1, 1}, {1, 1, 1}}}},
      {"2"}};
  refused(
      lacuna_use_sgd(CModel(directory.write("m", dense.bytes()), LACUNA_FLOAT32).model, 1, 0, 0, 0),
      "dense output");
}

#if defined(LACUNA_ENABLE_HDF5)
TEST_CASE("a run that C saves resumes with the same bits, also if the optimiser is chosen again") {
  const Scratch directory;
  const Problem problem;
  const Owned model = problem.prepared();
  for (int step = 0; step < 3; ++step) problem.train(model.get());
  ok(lacuna_save_checkpoint(model.get(), directory.path("run").c_str()));
  const CModel resumed(directory.path("run"), LACUNA_FLOAT64);
  problem.place(resumed.model);
  std::int64_t steps = 0;
  ok(lacuna_step_count(resumed.model, &steps));
  CHECK(steps == 3);
  CHECK(problem.infer(resumed.model) == problem.infer(model.get()));
  if (GENERATE(false, true)) ok(lacuna_use_adamw(resumed.model, 0.01, 0.8, 0.9, 1e-6, 0.1, 0.25));
  for (int step = 0; step < 3; ++step)
    CHECK(problem.train(resumed.model) == problem.train(model.get()));
}

TEST_CASE("C goes on with a ready-made network from C++, but asks what replaces a schedule") {
  const Instance exec;
  const Scratch directory;
  const Problem problem;
  const SparseTensor<double> x = problem.tensors()[1];
  nn::UNet<double> network({2, 2, {4, 4}, {4}, 1});
  nn::AdamW optimizer(network.parameters(), {0.01, 0, [](std::int64_t) { return 1.0; }});
  const auto step = [&] {
    const auto y = network(exec, x);
    const auto loss = mse_loss(exec, y, on_rows_of(y, problem.target, 2));
    optimizer.minimize(exec, loss);
    return item(exec, loss);
  };
  step();
  write_checkpoint(directory.path("run"), make_checkpoint(exec, network, optimizer));
  const CModel c(directory.path("run"), LACUNA_FLOAT64);
  problem.place(c.model);
  double loss = 0;
  const auto train = [&] {
    return lacuna_train_step(c.model, 1, &problem.inputs[1], 1, problem.targets.data(), &loss);
  };
  refused(train(), "another schedule); call lacuna_use_adamw");
  ok(lacuna_use_adamw(c.model, 0.01, 0.9, 0.999, 1e-8, 0, 0));
  for (int i = 0; i < 3; ++i) {
    ok(train());
    CHECK(std::abs(loss - step()) < 1e-12);
  }
  ok(lacuna_infer(c.model, 1, &problem.inputs[1], 0, nullptr));
  network.eval();
  CHECK_THAT(c.values(0).values, is_within(1e-12, values_of(network(exec, x).tensor())));
}

// CTest runs this after resume.f90, whose cells and fields these are.
TEST_CASE("Fortran's run on two and then three ranks matches one in C++", "[.resumed]") {
  const Instance exec;
  const auto network = to_module<double>(exec, load_onnx("two_inputs.onnx"));
  nn::AdamW optimizer(network->parameters(), {1e-2, 0.1, {}, 0.5});
  Values losses;
  for (int step = 1; step <= 12; ++step) {
    Cells cells;
    Values fields[3];
    for (int i = 0; i < 12 * 12 * 12; ++i) {
      const Cell cell = {0, i / 144, i / 12 % 12, i % 12};
      if ((cell[1] + 2 * cell[2] + 3 * cell[3] + step / 2) % 5 > 2) continue;
      cells.push_back(cell);
      for (int c = 1; c <= 6; ++c) {
        fields[(c + 1) / 3].push_back(
            std::sin(0.1 * c * cell[1] + 0.3 * cell[2] - 0.2 * cell[3] + step));
      }
    }
    const Variable<double> phi(
        exec, make_tensor<double>(cells, fields[0],
                                  {{Axis::periodic(12), Axis::bounded(12), Axis::bounded(12)}}));
    const auto y = (*network)(exec, {phi, on_rows_of(phi, fields[1], 3)}).front();
    const auto loss = scale(exec, mse_loss(exec, y, on_rows_of(y, fields[2], 2)), 3);
    optimizer.minimize(exec, loss);
    losses.push_back(item(exec, loss));
  }
  std::istringstream text(read_bytes("two_inputs_started.h5.losses") +
                          read_bytes("two_inputs_resumed.h5.losses"));
  CHECK_THAT(Values(std::istream_iterator<double>(text), {}), is_within(1e-12, losses));
  const Checkpoint resumed = read_checkpoint("two_inputs_resumed.h5");
  CHECK(resumed.model.size() == 10);
  for (const auto& [name, array] : network->state(exec)) {
    CAPTURE(name);
    CHECK_THAT(resumed.model.at(name).values<double>(), is_within(1e-12, array.values<double>()));
  }
}
#endif

}  // namespace lacuna::test

// Each case trains two equal networks on the same frames: one by a TrainingStep, and one by the
// ordinary calls, whose gradients the other tests hold to finite differences.

#include "support/fields.hpp"
#include "support/poison.hpp"

#include <cmath>
#include <random>
#include <set>

namespace lacuna::test {
namespace {

constexpr int inputs = 4;
constexpr int classes = 3;

template <class T>
struct Scan {
  Matrix<std::int32_t> cells;
  Matrix<T> features;
  Vector<std::int32_t> labels;
  Matrix<T> targets;

  /// Random cells of two samples in a cube.
  Scan(std::uint32_t seed, int rows, int side = 12, int axes = 3) {
    std::mt19937 random(seed);
    std::set<std::vector<int>> seen;
    std::vector<int> flat;
    std::vector<int> kinds;
    while (static_cast<int>(seen.size()) < rows) {
      std::vector<int> cell = {static_cast<int>(random() % 2)};
      for (int axis = 0; axis < axes; ++axis) cell.push_back(static_cast<int>(random() % side));
      if (!seen.insert(cell).second) continue;
      flat.insert(flat.end(), cell.begin(), cell.end());
      kinds.push_back(static_cast<int>(random() % (classes + 1)) - 1);
    }
    Values values(std::size_t{1} * rows * inputs);
    for (double& value : values) value = static_cast<int>(random() % 33) / 16.0 - 1;
    cells = upload<Matrix<std::int32_t>>(flat, rows, 1 + axes);
    features = upload<Matrix<T>>(values, rows, inputs);
    labels = upload<Vector<std::int32_t>>(kinds, rows);
    targets = upload<Matrix<T>>(values, rows, classes);
  }

  [[nodiscard]] nn::TrainingFrame<T> frame() const { return {cells, features, labels, targets}; }
};

template <class View>
void set_first(const View& view, double value) {
  using T = typename View::value_type;
  Kokkos::deep_copy(Vector<T>(view.data(), 1), static_cast<T>(value));
}

template <class T>
nn::UNet<T> small_unet() {
  return nn::UNet<T>({inputs, classes, {8, 16, 16}, {16, 8}, 1});
}

template <class T, class Network>
struct Twins {
  using Real = Accumulator<T>;
  using Step = nn::TrainingStep<T>;
  Instance exec;
  Network network;
  Network twin;
  nn::SGD<Real> optimizer;
  nn::SGD<Real> twin_optimizer;
  SetOptions grid;
  typename Step::Loss loss;
  Step step;

  explicit Twins(Network (*make)(), const nn::OptimizerConfig& config = {0.05},
                 typename Step::Loss own_loss = nullptr, const Domain& domain = {},
                 const nn::ReplayOptions& options = {/*own_code_is_fixed*/ true})
      : network(make()),
        twin(make()),
        optimizer(network.parameters(), config, 0.5),
        twin_optimizer(twin.parameters(), config, 0.5),
        grid{domain, 2},
        loss(own_loss),
        step(network, optimizer, grid, own_loss, options) {
    network.reset_parameters(exec, 7);
    twin.reset_parameters(exec, 7);
  }

  /// Both start from one state, so that rounding does not build up.
  nn::TrainingReport run(const Scan<T>& scan) {
    const nn::State before = network.state(exec);
    twin.load_state(exec, before);
    twin_optimizer.load_state(exec, optimizer.state(exec));
    const CoordinateSet<> set(exec, scan.cells, grid);
    const auto y = twin(exec, SparseTensor<T>(set, scan.features));
    const auto value = loss ? loss(exec, y, {scan.labels, SparseTensor<T>(set, scan.targets)})
                            : cross_entropy(exec, y, scan.labels);
    const nn::StepReport expected = twin_optimizer.minimize(exec, value);

    const nn::TrainingReport got = step.run(exec, scan.frame());
    CHECK(got.was_skipped == expected.was_skipped);
    CHECK(optimizer.steps() == twin_optimizer.steps());
    CHECK(optimizer.loss_scale() == twin_optimizer.loss_scale());
    if (!expected.was_skipped) {
      CHECK(std::abs(got.loss - item(exec, value)) <= tolerance * std::abs(got.loss));
      CHECK(std::abs(got.gradient_norm - expected.gradient_norm) <=
            tolerance * expected.gradient_norm);
    }
    check_changes(before);
    return got;
  }

  /// The parameters, the running statistics and the counters must each have moved alike.
  void check_changes(const nn::State& before) const {
    const nn::State got = network.state(exec);
    std::map<std::string, std::pair<double, double>> squares;
    for (const auto& [name, array] : twin.state(exec)) {
      const Values old = before.at(name).template values<double>();
      const Values own = got.at(name).template values<double>();
      const Values expected = array.template values<double>();
      auto& [error, change] = squares[name.substr(name.rfind('.') + 1)];
      for (std::size_t i = 0; i < old.size(); ++i) {
        error += std::pow(own[i] - expected[i], 2);
        change += std::pow(expected[i] - old[i], 2);
      }
    }
    for (const auto& [kind, sums] : squares) {
      CAPTURE(kind);
      CHECK(std::sqrt(sums.first) <= tolerance * std::sqrt(sums.second));
    }
  }

  void warm_up(int rows = 900) {
    CHECK(!run({1, rows}).was_replayed);
    CHECK(!run({2, rows}).was_replayed);
  }

  // Sums run in another order. In 16 bits that moves some values across a ReLU's corner.
  static constexpr double tolerance = sizeof(T) == 8 ? 1e-10 : (sizeof(T) == 4 ? 1e-3 : 0.05);
};

template <class T>
Variable<Accumulator<T>> squared_error(const Instance& exec, const Variable<T>& y,
                                       const nn::Truth<T>& truth) {
  const auto error = subtract(exec, y, Variable<T>(exec, truth.targets.value()));
  return dot(exec, error, error, Total::mean);
}

}  // namespace

FOR_EACH_TYPE("replayed steps equal ordinary ones on changing scans") {
  const PoisonedMemory poisoned;
  Twins<TestType, nn::UNet<TestType>> twins(small_unet, {0.05}, nullptr, {}, {});
  twins.warm_up();
  for (const int rows : {900, 1201, 333}) {
    CAPTURE(rows, twins.step.obstacle());
    CHECK(twins.run({static_cast<std::uint32_t>(rows), rows}).was_replayed);
  }
}

TEST_CASE("a frame that outgrows any level is trained once, and recorded anew") {
  Twins<double, nn::UNet<double>> twins(small_unet);
  twins.warm_up();
  const Scan<double> scattered(3, 900, 100);  // its coarse levels have far more rows
  const Scan<double> large(4, 1500);
  for (const auto* const scan : {&scattered, &large}) {
    CHECK(!twins.run(*scan).was_replayed);
    CHECK(twins.run(*scan).was_replayed);
  }
  CHECK(twins.run(scattered).was_replayed);
  CHECK(!twins.run({5, 0}).was_replayed);
  CHECK(twins.run({6, 2}).was_replayed);
}

TEST_CASE("a replayed step gives the same bits in every run") {
  const auto train = [] {
    Twins<half, nn::UNet<half>> twins(small_unet);
    const int rows = on_cpu ? 500 : 70'000;  // a GPU then sorts rows, and uses its second stream
    for (std::uint32_t seed = 0; seed < 5; ++seed) {
      CHECK(twins.run({seed, rows - static_cast<int>(seed), on_cpu ? 10 : 80}).was_replayed ==
            (seed > 1));
    }
    return download(twins.network.parameters().front().value.features());
  };
  CHECK(train() == train());
}

TEST_CASE("a bad frame throws from a replayed step as from an ordinary one") {
  Twins<double, nn::UNet<double>> twins(small_unet);
  twins.warm_up();
  const auto refuses = [&](const nn::TrainingFrame<double>& frame, const char* cause) {
    const nn::State before = twins.network.state(twins.exec);
    CHECK_THROWS_WITH(twins.step.run(twins.exec, frame), mentions(cause));
    for (const auto& [name, array] : twins.network.state(twins.exec))
      CHECK(array.values<double>() == before.at(name).values<double>());
    CHECK(twins.run({9, 800}).was_replayed);
  };
  const Scan<double> scan(3, 700);
  refuses({scan.cells, Scan<double>(4, 5).features}, "5 rows of features");
  refuses({Scan<double>(4, 700, 12, 4).cells, scan.features}, "5 columns");
  set_first(scan.cells, 2);
  refuses(scan.frame(), "batch index");
  const Scan<double> repeated(5, 2);
  Kokkos::deep_copy(repeated.cells, 1);
  refuses(repeated.frame(), "repeated");

  const Scan<double> mislabelled(6, 700);
  set_first(mislabelled.labels, classes);
  const auto counted = twins.network.state(twins.exec).at("stem.0.1.num_batches_tracked");
  CHECK_THROWS_WITH(twins.step.run(twins.exec, mislabelled.frame()), mentions("row 0 has label 3"));
  // As in an ordinary step, the norms have seen that frame once.
  CHECK(twins.network.state(twins.exec).at("stem.0.1.num_batches_tracked").values<int>().front() ==
        counted.values<int>().front() + 1);
}

TEST_CASE("a replayed step follows the optimiser's loss scale, schedule and clipping") {
  nn::OptimizerConfig config{
      0.05, 0.01, [](std::int64_t step) { return 1.0 / static_cast<double>(1 + step); }, 0.1};
  config.loss_scale = 256;
  config.scale_growth_steps = 3;
  Twins<half, nn::UNet<half>> twins(small_unet, config);
  twins.warm_up();
  for (const std::uint32_t seed : {3, 4}) CHECK(twins.run({seed, 900}).was_replayed);
  CHECK(twins.optimizer.loss_scale() == 512);
  const Scan<half> broken(5, 900);
  set_first(broken.features, INFINITY);
  const nn::TrainingReport report = twins.run(broken);
  CHECK((report.was_replayed && report.was_skipped));
}

TEST_CASE("a replayed step chooses a loss scale for each frame") {
  const SparseTensor<float> factor(row_list(Instance(), 1), upload<Matrix<float>>(Values{1}, 1, 1));
  const auto loss = [&](const Instance& exec, const Variable<half>& y,
                        const nn::Truth<half>& truth) {
    return multiply(exec, squared_error(exec, y, truth), Variable<float>(exec, factor));
  };
  Twins<half, nn::UNet<half>> twins(small_unet, {0}, loss);
  twins.warm_up();
  for (const double size : {1e-5, 100.0}) {
    set_first(factor.features(), size);
    CHECK(twins.run({3, 900}).was_replayed);
  }
  for (const double size : {1e-15, 1e9}) {  // beyond what the first trial can see
    set_first(factor.features(), size);
    const nn::TrainingReport report = twins.run({3, 900});
    CHECK((!report.was_replayed && !report.was_skipped && report.gradient_norm > 0));
  }
}

TEST_CASE("a replayed step follows changes to its network") {
  Twins<double, nn::UNet<double>> twins(small_unet);
  twins.warm_up();
  using Network = nn::UNet<double>;
  const std::function<void(Network&)> changes[] = {
      [](Network& network) { network.submodule("stem").eval(); },
      [](Network& network) { network.parameters().front().value.freeze(); },
      [](Network& network) { network.submodule("down1").checkpoint_activations(); },
      [](Network& network) { CHECK(network.prune_2_4(Instance()) > 0); },
  };
  for (const auto& change : changes) {
    change(twins.network);
    change(twins.twin);
    twins.warm_up();
    CAPTURE(twins.step.obstacle());
    CHECK(twins.run({3, 800}).was_replayed);
  }
}

TEST_CASE("new values and waiting gradients need no new recording") {
  Twins<double, nn::UNet<double>> twins(small_unet);
  twins.warm_up();
  twins.network.train();
  twins.network.reset_parameters(twins.exec, 8);
  CHECK(twins.run({3, 800}).was_replayed);
  const Variable<double> first = twins.network.parameters().front().value;
  backward(twins.exec, total(twins.exec, first));
  CHECK(!twins.run({4, 800}).was_replayed);
  CHECK(twins.run({5, 800}).was_replayed);
}

TEST_CASE("a regression on four axes with few channels is replayed") {
  const auto make = [] {
    nn::Sequential<float> network;
    network.append(nn::Convolution<float>(inputs, 2, Geometry::submanifold_4d(Index4(3, 3, 3, 3))));
    network.append(nn::Linear<float>(2, classes));
    return network;
  };
  Twins<float, nn::Sequential<float>> twins(make, {0.05}, squared_error<float>,
                                            Domain::unbounded_4d());
  for (std::uint32_t seed = 0; seed < 4; ++seed)
    CHECK(twins.run({seed, 600 - 50 * static_cast<int>(seed), 6, 4}).was_replayed == (seed > 1));
}

TEST_CASE("by default a step follows host numbers that the user's code reads") {
  static double weight = 1;
  const auto check = [](auto& twins, const char* reason) {
    for (std::uint32_t seed = 0; seed < 4; ++seed) {
      weight = 1.0 + seed;
      CHECK(!twins.run({seed, 300}).was_replayed);
    }
    CHECK_THAT(twins.step.obstacle(), mentions(reason));
  };
  const auto weighted = [](const Instance& exec, const Variable<double>& y, const auto& truth) {
    return scale(exec, squared_error(exec, y, truth), weight);
  };
  Twins<double, nn::UNet<double>> own_loss(small_unet, {0.05}, weighted, {}, {});
  check(own_loss, "the loss is your own code");

  const auto with_function = [] {
    nn::Sequential<double> network;
    network.append(nn::ConvBlock<double>(inputs, classes));
    network.append(nn::Function<double>(
        "weight", [](const Instance& exec, const auto& x) { return scale(exec, x, weight); }));
    return network;
  };
  Twins<double, nn::Sequential<double>> own_layer(with_function, {0.05}, nullptr, {}, {});
  check(own_layer, "the layer '1' is your own code");

  struct Weighted : nn::ConvBlock<double> {
    Weighted() : ConvBlock(inputs, classes) {}
    Variable<double> forward(const Instance& exec, const Variable<double>& x) override {
      return scale(exec, ConvBlock::forward(exec, x), weight);
    }
  };
  Twins<double, Weighted> own_class([] { return Weighted(); }, {0.05}, nullptr, {}, {});
  check(own_class, "the network is your own code");
}

TEST_CASE("what cannot be replayed runs as ordinary steps, with the reason") {
  const auto check = [](auto& twins, const char* reason) {
    twins.warm_up(300);
    CHECK(!twins.run({3, 300}).was_replayed);
    CHECK_THAT(twins.step.obstacle(), mentions(reason));
  };
  Twins<double, nn::Sequential<double>> dropping([] {
    nn::Sequential<double> network;
    network.append(nn::ConvBlock<double>(inputs, classes));
    network.append(nn::Dropout<double>(0.3));
    return network;
  });
  check(dropping, "counter");

  const auto counting = [](const Instance& exec, const Variable<double>& y, const auto& truth) {
    return scale(exec, squared_error(exec, y, truth), 300.0 / y.coords().rows(exec));
  };
  Twins<double, nn::UNet<double>> asking(small_unet, {0.05}, counting);
  check(asking, "number of rows");

  if (on_cpu) return;  // which has no graph, and so may wait
  const auto reading = [](const Instance& exec, const Variable<double>& y, const auto& truth) {
    const auto loss = squared_error(exec, y, truth);
    return scale(exec, loss, 1 / item(exec, loss));
  };
  Twins<double, nn::UNet<double>> waiting(small_unet, {0.05}, reading);
  check(waiting, "wait");
}

}  // namespace lacuna::test

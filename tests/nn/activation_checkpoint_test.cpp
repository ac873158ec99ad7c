// A module that runs again in the backward pass gives the bits that it gives without that.

#include "support/fields.hpp"

namespace lacuna::test {
namespace {

using Paths = std::vector<std::string>;
using Fields = std::vector<Field>;

/// It joins two sets, goes down and up again, and has an output that the other one is made from.
template <class T>
struct TwoHeads : nn::MultiModule<T> {
  using Values = typename nn::MultiModule<T>::Values;
  using Layer = nn::Module<T>;
  Layer& block = this->add("block", nn::ResidualBlock<T>(2, 4));
  Layer& down = this->add("down", nn::Sequential<T>(nn::SparseConv3D<T>(4, 4, 2, 2),
                                                    nn::BatchNorm<T>(4), nn::Dropout<T>(0.3)));
  Layer& up =
      this->add("up", nn::Sequential<T>(nn::GELU<T>(), nn::SparseInverseConv3D<T>(4, 4, 2)));
  Layer& head = this->add("head", nn::Linear<T>(4, 2));

  Values forward_many(const Instance& exec, const Values& inputs) override {
    const auto skipped = block(exec, inputs[0] + inputs[1]);
    const auto y = up(exec, down(exec, skipped)) * skipped;
    return {y, head(exec, y) + inputs[1]};
  }
};

template <class T>
struct Trial {
  Instance exec;
  TwoHeads<T> network;
  Variable<T> a = Variable<T>::leaf(exec, padded_tensor<T>(1, 60, 2, {Domain::bounded(6), 2}));
  Variable<T> b = Variable<T>::leaf(exec, padded_tensor<T>(2, 40, 2, {Domain::bounded(6), 2}));
  Fields results;

  [[nodiscard]] auto loss() {
    const auto y = network(exec, {a, b});
    return dot(exec, y[0], y[0], Total::mean) + dot(exec, y[1], y[1], Total::mean);
  }
  template <class U>
  void note(const Variable<U>& leaf) {
    results.push_back(leaf.gradient() ? field_of(leaf.gradient().value()) : Field());
  }
};

/// Holds the gradients and the state after `scenario` to those without checkpointing.
template <class T>
void check_scenario(const std::function<void(Trial<T>&)>& scenario) {
  const auto run = [&](const Paths& paths) {
    Trial<T> trial;
    trial.network.reset_parameters(trial.exec, 1);
    for (const std::string& path : paths)
      (path.empty() ? trial.network : trial.network.submodule(path)).checkpoint_activations();
    scenario(trial);
    trial.note(trial.a);
    trial.note(trial.b);
    for (const auto& parameter : trial.network.parameters()) trial.note(parameter.value);
    return std::tuple(trial.results, trial.network.state(trial.exec), trial.network.settings());
  };
  const auto expected = run({});
  const Fields& fields = std::get<0>(expected);
  CHECK(fields != Fields(fields.size()));
  for (const Paths& paths :
       {Paths{""}, Paths{"block", "down", "up"}, Paths{"", "block", "block.downsample", "up"}}) {
    CAPTURE(paths);
    CHECK(run(paths) == expected);
  }
}

/// It has second derivatives, and makes a new set in each call.
struct Smooth : nn::MultiModule<double> {
  Module& conv = add("conv", nn::SubMConv3D<double>(2, 2));
  Values forward_many(const Instance& exec, const Values& inputs) override {
    const Value y = activate(exec, conv(exec, inputs[0] + inputs[1]), Activation::tanh());
    return {y, y * y};
  }
};

struct Nested : nn::MultiModule<double> {
  Module& inner = add("inner", Smooth());
  Values forward_many(const Instance& exec, const Values& inputs) override {
    const Values y = inner(exec, inputs);
    return {y[0], y[0] * y[1]};
  }
};

/// Each call multiplies by the sum of all inputs so far.
struct Accumulating : nn::Module<double> {
  Master sum = add_buffer("sum", {1});
  Value forward(const Instance& exec, const Value& x) override {
    assign(exec, sum, lacuna::add(exec, sum.tensor(), total(exec, x.tensor())));
    return scale_by(exec, x, sum);
  }
};

nn::Sequential<float> deep_network(int stages, int layers) {
  nn::Sequential<float> network;
  for (int stage = 0; stage < stages; ++stage) {
    auto& added = network.append(nn::Sequential<float>());
    for (int layer = 0; layer < layers; ++layer) added.append(nn::GELU<float>());
  }
  return network;
}

}  // namespace

TEMPLATE_TEST_CASE("checkpointing changes no gradient, statistic or dropout mask", "", double,
                   half) {
  check_scenario<TestType>([](auto& trial) {
    nn::SGD optimizer(trial.network.parameters(), {0.01});
    optimizer.minimize(trial.exec, trial.loss());
    // Two calls are open at once, and the first repeats with its own seeds.
    const auto first = trial.loss();
    backward(trial.exec, first + trial.loss());
  });
}

TEST_CASE("checkpointing repeats with a pass whose loss scale overflows") {
  check_scenario<half>([](auto& trial) {
    int passes = 0;
    const auto y = trial.network(trial.exec, {trial.a, trial.b}).front();
    const auto counted =
        record(trial.exec, "count", y.tensor(), {y},
               [&passes](const auto& later, const auto& upstream, auto& gradients) {
                 ++passes;
                 gradients.set(0, scale(later, upstream, 4096));
               });
    backward(trial.exec, total(trial.exec, counted, Total::mean));
    CHECK(passes > 1);
  });
}

TEST_CASE("checkpointing serves gradients(), a kept tape and a single head") {
  check_scenario<double>([](auto& trial) {
    const auto y = trial.network(trial.exec, {trial.a, trial.b});
    const auto second = total(trial.exec, y[1]);
    for (const auto& one : gradients(trial.exec, second, std::vector{trial.b, y[0]}, Tape::keep))
      trial.results.push_back(field_of(one.tensor()));
    const NoGradient pause;
    backward(trial.exec, y[0], Tape::release, y[0]);
    CHECK_FAILS(InvalidArgument, "freed by an earlier pass", backward(trial.exec, second));
  });
}

TEST_CASE("checkpointing repeats a call as it was made") {
  SECTION("with constant inputs that are refilled") {
    check_scenario<double>([](auto& trial) {
      trial.a = trial.a.detached();
      trial.b = trial.b.detached();
      const auto loss = trial.loss();
      Kokkos::deep_copy(trial.a.features(), 9.0);
      backward(trial.exec, loss);
    });
  }
  SECTION("with parameters that were frozen then") {
    check_scenario<double>([](auto& trial) {
      trial.a.freeze();
      trial.b.freeze();
      for (const auto& parameter : trial.network.block.parameters()) parameter.value.freeze();
      const auto loss = trial.loss();
      for (const auto& parameter : trial.network.parameters()) parameter.value.freeze(false);
      trial.a.freeze(false);
      backward(trial.exec, loss);
    });
  }
  SECTION("in the mode and with the statistics that it had") {
    check_scenario<double>([](auto& trial) {
      trial.network.eval();
      const auto evaluated = trial.loss();
      trial.network.train();
      const auto trained = trial.loss();
      backward(trial.exec, evaluated);
      trial.network.eval();
      backward(trial.exec, trained);
    });
  }
}

TEST_CASE("checkpointing updates a user's buffer once, and repeats with its old values") {
  const Instance exec;
  Accumulating made;
  made.checkpoint_activations();
  const auto x = Variable<double>::leaf(exec, make_tensor<double>(on_x({0}), {3}));
  const auto first = made(exec, x);
  Accumulating layer = std::move(made);
  backward(exec, first + layer(exec, x));
  CHECK(values_of(x.gradient().value()) == Values{3 + 6});
  CHECK(item(exec, layer.sum) == 6);
}

TEST_CASE("checkpointing gives second derivatives") {
  const Instance exec;
  const auto run = [&](int levels) {
    Nested network;
    network.reset_parameters(exec, 1);
    network.checkpoint_activations(levels > 0);
    network.inner.checkpoint_activations(levels > 1);
    const auto a = Variable<double>::leaf(exec, padded_tensor<double>(1, 30, 2));
    const auto y = network(exec, {a, Variable<double>(exec, padded_tensor<double>(2, 30, 2))});
    const auto force = gradient(exec, total(exec, y[1]), a, Tape::extend);
    Fields fields;
    const std::vector wanted{a, y[0], network.parameters().front().value};
    for (const auto& one : gradients(exec, dot(exec, force, force), wanted))
      fields.push_back(field_of(one.tensor()));
    return fields;
  };
  CHECK(run(1) == run(0));
  CHECK(run(2) == run(0));
}

TEST_CASE("checkpointing serves a module that takes a gradient itself") {
  const Instance exec;
  nn::Function<double> slope("Slope", [](const auto& on, const auto& x) {
    return gradient(on, total(on, x * x * x), x, Tape::extend);
  });
  slope.checkpoint_activations();
  const auto x = Variable<double>::leaf(exec, make_tensor<double>(on_x({0}), {5}));
  backward(exec, slope(exec, x));
  CHECK(values_of(x.gradient().value()) == Values{30});
}

TEST_CASE("checkpointing keeps the set that a frozen inverse layer returns to") {
  const Instance exec;
  const auto run = [&](bool is_on) {
    nn::Sequential<double> network(nn::SparseInverseConv3D<double>(1, 1, 2),
                                   nn::GlobalSumPool<double>(), nn::Linear<double>(1, 1));
    network.reset_parameters(exec, 1);
    network.checkpoint_activations(is_on);
    for (const auto& parameter : network[0].parameters()) parameter.value.freeze();
    const auto y = [&] {
      const auto fine = make_tensor<double>(on_x({0, 1, 4}), {1, 2, 4});
      return network(exec, downsample(exec, fine, 2));
    }();
    backward(exec, y);
    return values_of(network[2].parameters().front().value.gradient().value());
  };
  CHECK(run(true) == run(false));
}

TEST_CASE("checkpointing the stages of a U-Net frees most of what it holds") {
  const Instance exec;
  const auto x = random_tensor<float>(exec, 2000, 2, {Domain::bounded(16)}, 1);
  nn::UNet<float> network({2, 2, {8, 8}, {8}, 2});
  const auto held_and_gradient = [&] {
    network.clear_gradients();
    const std::size_t before = memory_usage().live_bytes;
    const auto loss = total(exec, network(exec, x));
    const std::size_t held = memory_usage().live_bytes - before;
    backward(exec, loss);
    return std::pair(held, values_of(network.parameters().front().value.gradient().value()));
  };
  held_and_gradient();  // builds the maps
  const auto plain = held_and_gradient();
  for (auto* const stage : network.children()) stage->checkpoint_activations();
  const auto checkpointed = held_and_gradient();
  CHECK(checkpointed.first < plain.first / 2);
  CHECK(checkpointed.second == plain.second);
}

TEST_CASE("checkpointing lowers the memory that both passes need") {
  const Instance exec;
  const auto x =
      Variable<float>::leaf(exec, random_tensor<float>(exec, 4096, 16, {Domain::bounded(32)}, 1));
  const std::size_t layer_bytes = x.features().size() * sizeof(float);
  // The pool keeps what was freed, so all that it holds in the end is the peak.
  const auto held_and_peak = [&](nn::Module<float>& network) {
    x.clear_gradient();
    release_cached_memory();
    const std::size_t before = memory_usage().live_bytes;
    const auto loss = total(exec, network(exec, x));
    const std::size_t held = memory_usage().live_bytes - before;
    backward(exec, loss, Tape::keep);
    const MemoryUsage usage = memory_usage();
    return std::pair(held / layer_bytes,
                     (usage.live_bytes + usage.cached_bytes - before) / layer_bytes);
  };
  auto network = deep_network(8, 8);
  CHECK(held_and_peak(network).first >= 64);
  for (auto* const stage : network.children()) stage->checkpoint_activations();
  const auto [held, peak] = held_and_peak(network);
  CHECK(held <= 9);
  CHECK(peak <= 24);
  network.checkpoint_activations();
  const auto [nested_held, nested_peak] = held_and_peak(network);
  CHECK(nested_held <= 1);
  CHECK(nested_peak <= 24);
}

TEST_CASE("checkpointing refuses a call that it cannot repeat") {
  const Instance exec;
  const auto x = Variable<float>::leaf(exec, make_tensor(on_x({0}), {3}));
  auto layer = std::make_unique<nn::Linear<float>>(1, 1);
  layer->checkpoint_activations();
  const auto overwritten = (*layer)(exec, x);
  fill_random(exec, layer->weight().features(), 1);
  CHECK_FAILS(InvalidArgument, "of Linear(1 -> 1) was overwritten", backward(exec, overwritten));
  const auto orphan = (*layer)(exec, x);
  layer.reset();
  CHECK_FAILS(InvalidArgument, "no longer exists", backward(exec, orphan));

  int steps = 2;
  bool adds = false;
  nn::Function<float> changing("Changing", [&](const auto& /*on*/, const auto& input) {
    auto y = input;
    for (int step = 0; step < steps; ++step) y = adds ? y + y : y * 2.0;
    return y;
  });
  changing.checkpoint_activations();
  const auto y = changing(exec, x);
  steps = 3;
  CHECK_FAILS(InvalidArgument, "more operations", backward(exec, y));
  steps = 1;
  CHECK_FAILS(InvalidArgument, "fewer operations", backward(exec, y));
  steps = 2;
  adds = true;
  CHECK_FAILS(InvalidArgument, "where it first ran", backward(exec, y));
  CHECK(!x.gradient());
  adds = false;
  backward(exec, y);
  CHECK(values_of(x.gradient().value()) == Values{4});
}

}  // namespace lacuna::test

#include "deploy/checkpoint_model.hpp"
#include "support/fields.hpp"

#include <cmath>

namespace lacuna::test {
namespace {

/// Two inputs and two outputs, with every kind of state.
template <class T>
struct TwoHeads : nn::MultiModule<T> {
  using Layer = nn::Module<T>;
  Layer& stem = this->add("stem", nn::ConvBlock<T>(3, 4));
  Layer& down = this->add("down", nn::Sequential<T>(nn::SparseConv3D<T>(4, 4, 2, 2),
                                                    nn::BatchNorm<T>(4, {1e-3, 0.3, true, true}),
                                                    nn::GELU<T>(), nn::Dropout<T>(0.25)));
  Layer& up = this->add("up", nn::SparseInverseConv3D<T>(4, 4, 2));
  Layer& block = this->add("block", nn::ResidualBlock<T>(4, 4));
  Layer& norm = this->add("norm", nn::LayerNorm<T>(4));
  Layer& head = this->add("head", nn::Sequential<T>(nn::GlobalAvgPool<T>(), nn::Linear<T>(4, 2)));
  typename Layer::Master gain = this->add_parameter("gain", {4}, {1, 0.1});

  TwoHeads() { this->reset_parameters(Instance(), 1); }
  std::vector<Variable<T>> forward_many(const Instance& exec,
                                        const std::vector<Variable<T>>& inputs) override {
    const auto x = stem(exec, concatenate(exec, inputs.at(0), inputs.at(1)));
    const auto y = block(exec, x + up(exec, down(exec, x)));
    return {scale_by(exec, norm(exec, y), gain, Total::channel_sums), head(exec, y)};
  }
};

template <class T>
std::vector<SparseTensor<T>> frame(std::uint32_t seed, std::int32_t batch_size = 2) {
  const auto x = random_tensor<T>(Instance(), 40 + seed, 2, {Domain::bounded(6), batch_size}, seed);
  return {x, padded_like<T>(seed, x.coords(), 1)};
}

template <class T>
Values outputs_of(nn::Module<T>& network, const std::vector<SparseTensor<T>>& inputs) {
  Values all;
  for (const auto& y : network(Instance(), inputs)) {
    const Values values = values_of(y.tensor());
    all.insert(all.end(), values.begin(), values.end());
  }
  return all;
}

auto is_near(const Values& expected, double margin) {
  return Catch::Matchers::Approx(expected).epsilon(0).margin(margin);
}

void train(nn::Module<double>& network, nn::Optimizer<double>& optimizer, int steps) {
  const Instance exec;
  for (int step = 0; step < steps; ++step) {
    const auto y = network(exec, frame<double>(optimizer.steps()));
    optimizer.minimize(exec, dot(exec, y[0], y[0], Total::mean) + total(exec, y[1]));
  }
}

/// A layer, and a forward pass that the test supplies.
struct Custom : nn::Module<double> {
  using Body = std::function<Value(Custom&, const Value&)>;
  using Module::assign;

  nn::Linear<double>& layer = add("layer", nn::Linear<double>(2, 2));
  Master level = add_buffer("level", {2});
  std::int64_t& calls = add_counter("calls");
  Body body;

  explicit Custom(Body forward_pass) : body(std::move(forward_pass)) {}
  Value forward(const Instance& exec, const Value& x) override {
    return body(*this, layer(exec, x));
  }
};

/// After one call in training mode. Saving has to leave the state as it is.
Checkpoint saved_after_a_call(Custom& network) {
  const Instance exec;
  network(exec, frame<double>(1).front());
  const Checkpoint saved = make_checkpoint(exec, network);
  CHECK((network.state(exec) == saved.model));
  CHECK((network.settings() == saved.settings));
  return saved;
}

}  // namespace

TEST_CASE("any network comes back from its checkpoint, in any scalar type") {
  const Instance exec;
  TwoHeads<double> network;
  network(exec, frame<double>(1, 1));
  network.eval();
  const Checkpoint saved = make_checkpoint(exec, network);
  REQUIRE(saved.graph.reason.empty());
  const auto rebuilt = rebuild<double>(exec, saved);
  CHECK(rebuilt->summary() == network.summary());
  CHECK((rebuilt->state(exec) == saved.model));
  CHECK((rebuilt->settings() == saved.settings));
  const Values expected = outputs_of(network, frame<double>(2, 3));
  CHECK(outputs_of(*rebuilt, frame<double>(2, 3)) == expected);
  CHECK_THAT(outputs_of(*rebuild<float>(exec, saved), frame<float>(2, 3)), is_near(expected, 1e-4));

  TwoHeads<half> narrow;
  restore(exec, saved, narrow);
  const Values rounded = outputs_of(narrow, frame<half>(2));
  CHECK(outputs_of(*rebuild<half>(exec, saved), frame<half>(2)) == rounded);
  const auto from_half = rebuild<half>(exec, make_checkpoint(exec, narrow));
  CHECK(outputs_of(*from_half, frame<half>(2)) == rounded);

  const auto again = rebuild<double>(exec, make_checkpoint(exec, *rebuild<double>(exec, saved)));
  CHECK(outputs_of(*again, frame<double>(2, 3)) == expected);
  const auto x = frame<double>(2);
  CHECK_FAILS(InvalidArgument, "got 1 inputs, expected 2", (*again)(exec, x[0]));
  CHECK_FAILS(InvalidArgument, "2 channels in input 1, expected 1", (*again)(exec, {x[0], x[0]}));
}

TEST_CASE("a rebuilt network goes on training as the original does") {
  const Instance exec;
  TwoHeads<double> network;
  nn::SGD optimizer(network.parameters(), {0.05}, 0.9);
  network.stem.parameters().back().value.freeze();
  network.submodule("block.bn1").eval();
  REQUIRE(network.prune_2_4(exec, 4) == 4);
  train(network, optimizer, 2);
  const nn::State state = network.state(exec);
  const Checkpoint saved = make_checkpoint(exec, network, optimizer);
  CHECK((network.state(exec) == state));
  CHECK((network.settings() == saved.settings));
  // Neither weights nor masks are in the graph.
  CHECK_THAT(saved.graph.text, !mentions("values=f0,1") && !mentions("values=f1,0"));

  const auto rebuilt = rebuild<double>(exec, make_checkpoint(exec, *rebuild<double>(exec, saved)));
  nn::SGD resumed(rebuilt->parameters(), {0.05}, 0.9);
  restore(exec, saved, *rebuilt, resumed);
  train(network, optimizer, 3);
  train(*rebuilt, resumed, 3);

  TwoHeads<double> back;
  nn::SGD last(back.parameters(), {0.05}, 0.9);
  restore(exec, make_checkpoint(exec, *rebuilt, resumed), back, last);
  const nn::State got = back.state(exec);
  for (const auto& [name, expected] : network.state(exec)) {
    CAPTURE(name);
    if (expected.has_integers()) CHECK((got.at(name) == expected));
    CHECK_THAT(got.at(name).values<double>(), is_near(expected.values<double>(), 1e-12));
  }
  for (const char* name : {"stem.0.weight", "down.1.running_var", "down.3.seed", "gain"})
    CHECK((got.at(name) != state.at(name)));
}

TEST_CASE("saving between a forward and a backward pass changes no gradient") {
  const Instance exec;
  const auto gradient = [&](bool saves) {
    TwoHeads<double> network;
    const auto loss = total(exec, network(exec, frame<double>(1))[1]);
    if (saves) CHECK(!make_checkpoint(exec, network).graph.text.empty());
    backward(exec, loss);
    return values_of(network.stem.parameters().front().value.gradient().value());
  };
  CHECK(gradient(true) == gradient(false));
}

TEST_CASE("a rebuilt network folds its batch norms, and follows later writes") {
  const Instance exec;
  TwoHeads<double> network;
  network.prune_2_4(exec, 4);
  network(exec, frame<double>(1));
  network.eval();
  const auto rebuilt = rebuild<double>(exec, make_checkpoint(exec, network));
  rebuilt->fold_batch_norms(exec);
  const auto x = frame<double>(2);
  CHECK(!(*rebuilt)(exec, x).front().needs_gradient());
  CHECK_THAT(outputs_of(*rebuilt, x), is_near(outputs_of(network, x), 1e-12));
  network.reset_parameters(exec, 2);
  rebuilt->load_state(exec, network.state(exec));
  CHECK_THAT(outputs_of(*rebuilt, x), is_near(outputs_of(network, x), 1e-12));

  network.fold_batch_norms(exec);
  const std::string text = make_checkpoint(exec, network).graph.text;
  CHECK_THAT(text, mentions("BatchNormLayer"));
  CHECK_THAT(make_checkpoint(exec, *rebuilt).graph.text, mentions("BatchNormLayer"));
  rebuilt->train();
  CHECK((*rebuilt)(exec, x).front().needs_gradient());
}

TEST_CASE("a rebuilt network refuses to train if the original may have done something else") {
  const Instance exec;
  const Custom::Body bodies[] = {
      [](Custom& self, const auto& x) { return self.is_training() ? x * 2.0 : x; },
      [](Custom& self, const auto& x) { return ++self.calls, x; },
      [](Custom& self, const auto& x) { return self.layer.eval(), x; }};
  const auto x = frame<double>(2).front();
  for (const auto& body : bodies) {
    Custom network(body);
    const auto first = rebuild<double>(exec, saved_after_a_call(network));
    const auto second = rebuild<double>(exec, make_checkpoint(exec, *first));
    network.eval();
    for (const auto& rebuilt : {first.get(), second.get()}) {
      rebuilt->train();
      CHECK_FAILS(InvalidArgument, "only what it does in evaluation", (*rebuilt)(exec, x));
      rebuilt->eval();
      CHECK(outputs_of(*rebuilt, {x}) == outputs_of<double>(network, {x}));
    }
  }
}

TEST_CASE("a detached parameter takes no gradient in a rebuilt network") {
  const Instance exec;
  Custom network(
      [&](Custom& self, const auto& x) { return linear(exec, x, self.layer.weight().detached()); });
  const auto rebuilt = rebuild<double>(exec, saved_after_a_call(network));
  const auto gradient = [&](nn::Module<double>& module) {
    backward(exec, total(exec, module(exec, frame<double>(2).front())));
    return values_of(module.parameters().front().value.gradient().value());
  };
  CHECK(gradient(*rebuilt) == gradient(network));
}

TEST_CASE("a network that no graph can hold is saved with the reason") {
  const Instance exec;
  nn::BatchNorm<double> outside(2);
  const auto rule = [](const auto&, const auto& upstream, auto& inputs) {
    inputs.set(0, upstream);
  };
  const std::pair<const char*, Custom::Body> cases[] = {
      {"'mine'",
       [&](Custom&, const auto& x) { return record(exec, "mine", x.tensor(), {x}, rule); }},
      {"rows()", [&](Custom&, const auto& x) { return x * (1.0 / x.tensor().rows(exec)); }},
      {"rows()", [](Custom&, const auto& x) { return x * (1.0 / x.coords().batch_size()); }},
      {"rows()", [](Custom&, const auto& x) { return Kokkos::deep_copy(x.features(), 1.0), x; }},
      {"calls rows()",
       [&](Custom&, const auto& x) { return x.tensor().rows(exec) > 100000 ? x : x * 2.0; }},
      {"did not add()", [&](Custom&, const auto& x) { return outside(exec, x); }},
      {"calls train()", [](Custom& self, const auto& x) { return self.layer.train(), x; }},
      {"assign()",
       [&](Custom& self, const auto& x) {
         Custom::assign(exec, self.level, total(exec, x.tensor(), Total::channel_means));
         return x;
       }},
      {"writes to its parameters or buffers",
       [&](Custom& self, const auto& x) {
         Kokkos::deep_copy(self.level.features(), 1.0 * x.tensor().rows(exec));
         return x;
       }},
      {"too few", [&](Custom&, const auto& x) {
         return x.tensor().rows(exec) > 50 ? x : throw std::logic_error("too few");
       }}};
  for (const auto& [reason, body] : cases) {
    Custom network(body);
    const Checkpoint saved = saved_after_a_call(network);
    CHECK_FAILS(FileError, reason, rebuild<double>(exec, saved));
    CHECK_NOTHROW(restore(exec, saved, network));
  }
  CHECK(outside.state(exec).at("num_batches_tracked").values<int>() == std::vector{1});
}

TEST_CASE("a network that was never called needs examples, unless its first layer tells") {
  const Instance exec;
  const TwoHeads<float> network;
  CHECK_FAILS(FileError, "never been called", rebuild<float>(exec, make_checkpoint(exec, network)));
  const auto x = frame<float>(1);
  TwoHeads<float> restored;
  restore(exec, make_checkpoint(exec, network, {x[0], x[1]}), restored);
  CHECK_NOTHROW(rebuild<float>(exec, make_checkpoint(exec, restored)));
  CHECK_NOTHROW(rebuild<float>(exec, make_checkpoint(exec, network.stem)));
  CHECK_FAILS(FileError, "SaveGraph::no",
              rebuild<float>(exec, make_checkpoint(exec, network.stem, SaveGraph::no)));

  nn::Sequential<float> in_time(nn::SubMConv4D<float>(2, 3), nn::BatchNorm<float>(3));
  in_time.eval();
  const auto rebuilt = rebuild<float>(exec, make_checkpoint(exec, in_time));
  const auto y = random_tensor<float>(exec, 30, 2, {Domain::bounded_4d(3)}, 1);
  const Values expected = outputs_of<float>(in_time, {y});
  CHECK(outputs_of(*rebuilt, {y}) == expected);
  in_time.fold_batch_norms(exec);
  CHECK_THAT(outputs_of<float>(in_time, {y}), is_near(expected, 1e-5));
}

TEST_CASE("a network on points, with a background and a part in half, comes back") {
  struct OnPoints : nn::MultiModule<float> {
    Module& convolution = add("conv", nn::SubMConv3D<float>(2, 2, 3, {true, 1, 1, 0, {}, 0.5}));
    nn::Module<half>& narrow = add("narrow", nn::ConvBlock<half>(2, 2));

    Values forward_many(const Instance& exec, const Values& inputs) override {
      const auto cloud = point_cloud(exec, inputs.at(0), VoxelGrid{{0.5, 0.5, 0.5}});
      const auto y = convolution(exec, voxelize(exec, inputs.at(1), cloud));
      return {devoxelize(exec, convert<float>(exec, narrow(exec, convert<half>(exec, y))), cloud)};
    }
  } network;
  const Instance exec;
  const auto points = row_list(exec, 100);
  const std::vector x{padded_like<float>(1, points, 3), padded_like<float>(2, points, 2)};
  network(exec, x);
  const Checkpoint saved = make_checkpoint(exec, network);
  const auto rebuilt = rebuild<float>(exec, saved);
  CHECK(outputs_of(*rebuilt, x) == outputs_of<float>(network, x));
  CHECK((rebuilt->state(exec) == network.state(exec)));
  network.eval();
  rebuilt->fold_batch_norms(exec);
  CHECK_THAT(outputs_of(*rebuilt, x), is_near(outputs_of<float>(network, x), 4e-3));
}

TEST_CASE("only a ready-made network itself comes back as its class") {
  struct Doubled : nn::UNet<double> {
    using UNet::UNet;
    Value forward(const Instance& exec, const Value& x) override {
      return UNet::forward(exec, x) * 2.0;
    }
  };
  const Instance exec;
  const nn::UNetConfig config{2, 1, {2, 2}, {2}, 1};
  const Checkpoint plain = make_checkpoint(exec, nn::UNet<double>(config));
  CHECK(!plain.graph.text.empty());
  CHECK(dynamic_cast<nn::UNet<double>*>(rebuild<double>(exec, plain).get()) != nullptr);
  Doubled doubled(config);
  doubled.eval();
  const auto x = frame<double>(1).front();
  CHECK(outputs_of(*rebuild<double>(exec, make_checkpoint(exec, doubled)), {x}) ==
        outputs_of<double>(doubled, {x}));
  nn::ResNet<double> longer({2, 3, {2}, 1});
  longer.append(nn::Sigmoid<double>());
  longer.eval();
  CHECK(outputs_of(*rebuild<double>(exec, make_checkpoint(exec, longer)), {x}) ==
        outputs_of<double>(longer, {x}));
}

TEST_CASE("a damaged graph is refused, and names stay text") {
  const Instance exec;
  nn::Sequential<float> network;
  network.append("a \"b\"\n\\", nn::ConvBlock<float>(2, 2));
  Checkpoint saved = make_checkpoint(exec, network);
  CHECK(rebuild<float>(exec, saved)->summary() == network.summary());
  const std::string text = saved.graph.text;
  const auto with = [&](const std::string& old, const std::string& changed) {
    saved.graph.text = std::string(text).replace(text.rfind(old), old.size(), changed);
    return rebuild<float>(exec, saved);
  };
  CHECK_FAILS(FileError, "newer Lacuna, at line 1, in /graph", with("version=i1", "version=i2"));
  CHECK_FAILS(FileError, "'Levitate' is unknown", with("\nActivate ", "\nLevitate "));
  CHECK_FAILS(FileError, "got node 9", with("node.inputs=i", "node.inputs=i9"));
  CHECK_FAILS(FileError, "no parent", with("depth=i2", "depth=i7"));
  CHECK_FAILS(FileError, "is used as 2 rows", with("rows=i1", "rows=i2"));
  CHECK_FAILS(FileError, "which no layer has", with("num_batches_tracked", "other"));
  CHECK_FAILS(FileError, "is missing", with("running_var", "other"));
  for (std::size_t size = 1; size + 3 < text.size(); size += 17) {
    saved.graph.text = text.substr(0, size);
    CHECK_FAILS(FileError, "in /graph", rebuild<float>(exec, saved));
  }
}

TEST_CASE("a checkpoint of any network becomes a model") {
  const Instance exec;
  TwoHeads<double> network;
  network.prune_2_4(exec, 4);
  Kokkos::deep_copy(network.up.parameters().front().value.features(), 0.25);  // under the mask too
  network(exec, frame<double>(1));
  const Checkpoint saved = make_checkpoint(exec, network);
  const Model model = detail::checkpoint_model(exec, saved);
  REQUIRE(model.inputs().size() == 2);
  CHECK(model.inputs()[0].grid == Index3(6));
  CHECK(model.inputs()[1].cells_of == 0);
  CHECK(detail::checkpoint_model(exec, saved, Domain::bounded(8)).inputs()[0].grid == Index3(8));
  network.eval();
  const auto x = frame<double>(2);
  CHECK_THAT(outputs_of(*to_module<double>(exec, model), x),
             is_near(outputs_of(network, x), 1e-12));
}

TEST_CASE("a model is a module that can be differentiated, trained, traced and saved") {
  const Instance exec;
  TwoHeads<double> network;
  network.eval();
  const auto module = to_module<double>(exec, trace(exec, network, frame<double>(1)));
  const auto x = frame<double>(2);
  CHECK_THAT(outputs_of(*module, x), is_near(outputs_of(network, x), 1e-12));
  const nn::State state = module->state(exec);
  CHECK(state.at("stem.0.weight").shape() == nn::Shape{4, 3, 3, 3, 3});

  const auto loss = [&] {
    const auto y = (*module)(exec, x);
    return dot(exec, y[0], y[0], Total::mean) + total(exec, y[1]);
  };
  backward(exec, loss());
  for (const auto& parameter : module->parameters()) {
    CAPTURE(parameter.name);
    const auto loss_at = [&](double step) {
      nn::State moved = state;
      *static_cast<double*>(moved.at(parameter.name).data()) += step;
      module->load_state(exec, moved);
      return item(exec, loss());
    };
    const double slope = (loss_at(1e-6) - loss_at(-1e-6)) / 2e-6;
    CHECK(std::abs(values_of(parameter.value.gradient().value()).front() - slope) < 1e-7);
  }

  const double before = item(exec, loss());
  nn::SGD optimizer(module->parameters(), {0.05});
  CHECK(module->prune_2_4(exec, 4) == 4);
  train(*module, optimizer, 5);
  CHECK(item(exec, loss()) < before);
  const Values trained = outputs_of(*module, x);
  CHECK(outputs_of(*rebuild<double>(exec, make_checkpoint(exec, *module)), x) == trained);
  module->eval();
  const auto again = to_module<double>(exec, trace(exec, *module, x));
  CHECK_THAT(outputs_of(*again, x), is_near(trained, 1e-12));
  CHECK(again->state(exec).count("stem.0.weight") == 1);
}

}  // namespace lacuna::test

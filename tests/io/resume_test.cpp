#include "support/fields.hpp"
#include "support/files.hpp"

namespace lacuna::test {
namespace {

Checkpoint through_file(const Checkpoint& checkpoint) {
  const Scratch directory;
  write_checkpoint(directory.path("run.h5"), checkpoint);
  return read_checkpoint(directory.path("run.h5"));
}

Variable<double> loss_of(nn::Module<double>& network, const SparseTensor<double>& x) {
  const auto y = network(Instance(), x);
  return global_average_pool(Instance(), channel_range(Instance(), y * y, 0, 1));
}

nn::OptimizerConfig usual_config() { return {1e-2, 0.1, nn::cosine_schedule(12, 2)}; }

struct Run {
  nn::Sequential<double> network{nn::ConvBlock<double>(2, 3), nn::Linear<double>(3, 2)};
  nn::AdamW<double> optimizer;
  SparseTensor<double> x = random_tensor<double>(Instance(), 20, 2, {Domain::bounded(4)}, 1);

  explicit Run(const nn::OptimizerConfig& config = usual_config())
      : optimizer(network.parameters(), config) {}

  void train(int steps) {
    while (steps-- > 0) optimizer.minimize(Instance(), loss_of(network, x));
  }
  [[nodiscard]] Checkpoint saved() const {
    return through_file(make_checkpoint(Instance(), network, optimizer));
  }
};

/// Three steps on, the network must give what the release that wrote the file gave.
void check_resumed(const std::string& file, nn::Module<double>& network,
                   nn::Optimizer<double>& optimizer) {
  const Instance exec;
  const Checkpoint stored = read_checkpoint(beside_tests(file));
  restore(exec, stored, network, optimizer);
  const auto x = restore_tensor<double>(exec, stored, "input");
  for (int step = 0; step < 3; ++step) optimizer.minimize(exec, loss_of(network, x));
  CHECK(optimizer.steps() == 7);
  CHECK(Values{optimizer.loss_scale()} == stored.extras.at("loss_scale").values<double>());
  check_field(network(exec, x).tensor(), field_of(restore_tensor<double>(exec, stored, "output")),
              1000);
}

}  // namespace

TEST_CASE("checkpoints that hold no settings resume as they did") {
  using T = double;
  nn::Sequential<T> pruned(nn::SubMConv3D<T>(4, 4, {3, 1, 1}, {false, 1, 2}), nn::BatchNorm<T>(4),
                           nn::Dropout<T>(0.25),
                           nn::SparseConvTransposed3D<T>(4, 2, {2, 1, 1}, {2, 1, 1}));
  nn::AdamW adamw(pruned.parameters(), {0.01, 0.1, nn::cosine_schedule(12, 2), 1, 1024, 3});
  check_resumed("checkpoint_v1_adamw.h5", pruned, adamw);

  nn::Sequential<T> plain(nn::Linear<T>(2, 4), nn::GroupNorm<T>(2, 4));
  nn::SGD sgd(plain.parameters(), {0.05, 0.01}, 0.9, true);
  check_resumed("checkpoint_v1_sgd.h5", plain, sgd);
}

TEST_CASE("a resumed run keeps what was changed on its way") {
  const std::function<void(Run&)> changes[] = {
      [](Run& run) { run.optimizer.set_learning_rate(0.3); },
      [](Run& run) { run.network.parameters()[0].value.freeze(); },
      [](Run& run) { run.network[0].eval(); },
      [](Run& run) { run.optimizer.backward(Instance(), loss_of(run.network, run.x)); }};
  for (const auto& change : changes) {
    Run unbroken;
    unbroken.train(2);
    change(unbroken);
    Run resumed;
    resumed.network.eval();
    resumed.network.parameters()[1].value.freeze();
    restore(Instance(), unbroken.saved(), resumed.network, resumed.optimizer);
    unbroken.train(2);
    resumed.train(2);
    CHECK((resumed.network.state(Instance()) == unbroken.network.state(Instance())));
  }
}

TEST_CASE("an optimiser with another config is refused") {
  const Instance exec;
  Run first;
  first.train(3);
  const Checkpoint saved = first.saved();
  const auto resume = [&](const std::function<void(nn::OptimizerConfig&)>& change) {
    nn::OptimizerConfig config = usual_config();
    change(config);
    Run run(config);
    restore(exec, saved, run.network, run.optimizer);
  };
  CHECK_FAILS(FileError, "saved with config.learning_rate 0.01, but has 0.5 here",
              resume([](auto& config) { config.learning_rate = 0.5; }));
  CHECK_FAILS(FileError, "weight_decay", resume([](auto& config) { config.weight_decay = 0; }));
  CHECK_FAILS(FileError, "max_gradient_norm",
              resume([](auto& config) { config.max_gradient_norm = 1; }));
  CHECK_FAILS(FileError, "another schedule",
              resume([](auto& config) { config.schedule = nn::cosine_schedule(13, 2); }));
  nn::AdamW beta(first.network.parameters(), usual_config(), 0.8);
  CHECK_FAILS(FileError, "beta1 0.9", restore(exec, saved, first.network, beta));
  auto parameters = first.network.parameters();
  parameters[0].rate_factor = 2;
  nn::AdamW groups(parameters, usual_config());
  CHECK_FAILS(FileError, "factors.0.0.weight (1, 1)", restore(exec, saved, first.network, groups));
  CHECK_FAILS(
      FileError, "factors.0.0.weight (2, 1)",
      restore(exec, make_checkpoint(exec, first.network, groups), first.network, first.optimizer));

  // A schedule of the user's is asked only about steps that it has seen.
  const auto listed = [](const Values& factors) {
    return nn::OptimizerConfig{1, 0, [=](std::int64_t step) { return factors.at(step); }};
  };
  Run own(listed({0.1, 0.2}));
  own.train(2);
  Run longer(listed({0.1, 0.2, 0.3}));
  restore(exec, own.saved(), longer.network, longer.optimizer);
  CHECK(longer.optimizer.step(exec).learning_rate == 0.3);
  Run other(listed({0.1, 0.3}));
  CHECK_FAILS(FileError, "another schedule",
              restore(exec, own.saved(), other.network, other.optimizer));
}

TEST_CASE("weights are refused by a layer that would compute something else") {
  using T = float;
  const Instance exec;
  const auto load = [&](auto from, auto into) {
    const nn::Sequential<T> saved(std::move(from));
    nn::Sequential<T> network(std::move(into));
    restore(exec, through_file(make_checkpoint(exec, saved)), network);
  };
  CHECK_FAILS(FileError, "layer '0' was saved with dilation (2, 2, 2), but has (1, 1, 1) here",
              load(nn::SubMConv3D<T>(1, 1, 3, {true, 1, 2}), nn::SubMConv3D<T>(1, 1)));
  CHECK_FAILS(FileError, "stride",
              load(nn::SparseConv3D<T>(1, 1, 3, 2), nn::SparseConv3D<T>(1, 1, 3, 1)));
  CHECK_FAILS(FileError, "is_transposed",
              load(nn::SparseConv3D<T>(1, 1, 2, 2), nn::SparseConvTransposed3D<T>(1, 1, 2, 2)));
  CHECK_FAILS(FileError, "epsilon 0.001", load(nn::BatchNorm<T>(2, {1e-3}), nn::BatchNorm<T>(2)));
  CHECK_FAILS(FileError, "groups 2", load(nn::GroupNorm<T>(2, 4), nn::GroupNorm<T>(4, 4)));
  CHECK_FAILS(FileError, "saved as GroupNorm", load(nn::GroupNorm<T>(2, 4), nn::LayerNorm<T>(4)));
  CHECK_FAILS(FileError, "saved as ReLU, but is GELU", load(nn::ReLU<T>(), nn::GELU<T>()));
  CHECK_FAILS(FileError, "saved as GlobalMaxPool",
              load(nn::GlobalMaxPool<T>(), nn::GlobalAvgPool<T>()));
  CHECK_NOTHROW(load(nn::Dropout<T>(0.5), nn::Dropout<T>(0)));
}

TEST_CASE("a network comes back in the mode in which it was saved") {
  const Instance exec;
  nn::UNet<double> network({1, 1, {2}, {}, 1});
  const Checkpoint training = through_file(make_checkpoint(exec, network));
  network.eval();
  const auto rebuilt = rebuild<double>(exec, through_file(make_checkpoint(exec, network)));
  const auto x = padded_tensor<double>(1, 20, 1);
  CHECK(field_of((*rebuilt)(exec, x).tensor()) == field_of(network(exec, x).tensor()));
  CHECK(rebuild<double>(exec, training)->is_training());
  // Loading weights for inference does not undo eval().
  restore(exec, training, network);
  CHECK(!network.is_training());
}

TEST_CASE("saved settings can be ignored on purpose") {
  const Instance exec;
  Run first;
  first.train(3);
  first.network.eval();
  Run second({0.5});
  restore(exec, first.saved(), second.network, second.optimizer, nn::SavedSettings::ignore);
  CHECK((second.network.state(exec) == first.network.state(exec)));
  CHECK(second.network.is_training());
  CHECK(second.optimizer.steps() == 3);
  CHECK(second.optimizer.step(exec).learning_rate == 0.5);

  const nn::SubMConv3D<float> wide(1, 1, 3, {true, 1, 2});
  nn::SubMConv3D<float> narrow(1, 1);
  restore(exec, make_checkpoint(exec, wide), narrow, nn::SavedSettings::ignore);
  CHECK((narrow.state(exec) == wide.state(exec)));
}

}  // namespace lacuna::test

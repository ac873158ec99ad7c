// Every rank has its own copy of a network and of its optimiser, and those must not drift apart.

#include "distributed/ranks.hpp"

#include "distributed/shared_scratch.hpp"
#include "support/files.hpp"

#include <cmath>

namespace lacuna::test {
namespace {

template <class Action>
void check_refused(const std::string& cause, const Action& action) {
  CHECK_THAT(error_of<InvalidArgument>([&] { world().together(action); }),
             mentions(world().is_distributed() ? cause : "nothing was thrown"));
}

void build_one_more_on_the_last_rank() {
  if (unless_last(false, true)) static_cast<void>(nn::Linear<double>(1, 1));
}

Variable<double> loss_of(nn::Module<double>& network, const SparseTensor<double>& x) {
  const auto y = network(Instance(), x);
  return dot(Instance(), y, y, Total::mean);
}

}  // namespace

TEST_CASE("ranks whose seeds differ are refused until they share a state", "[replicas]") {
  const Instance exec;
  const auto x = make_twins<double>({}, 2);
  build_one_more_on_the_last_rank();
  nn::Sequential<double> network(nn::SubMConv3D<double>(2, 2), nn::Dropout<double>());
  auto& layer = static_cast<nn::SubMConv3D<double>&>(network[0]);
  check_refused("values of their parameters", [&] { network(exec, x.part); });
  check_refused("broadcast_state", [&] { layer.onto(exec, {exec, x.part}, x.part.coords()); });
  layer.reset_parameters(exec, 1);
  check_refused("dropout's seed", [&] { network(exec, x.part); });

  nn::broadcast_state(exec, world(), network);
  const nn::State shared = network.state(exec);
  const auto y = network(exec, x.part);
  network.load_state(exec, shared);
  check_match(y.tensor(), network(exec, x.whole).tensor(), Match::bits);

  Kokkos::deep_copy(layer.bias().value().features(), unless_last(0.0, 1e-9));
  check_refused("values of their parameters", [&] { network(exec, x.part); });
}

TEST_CASE("ranks whose layers or modes differ are refused", "[replicas]") {
  const Instance exec;
  const auto x = make_twins<double>({}, 2).part;
  nn::BatchNorm<double> momentum(2, {1e-5, unless_last(0.1, 0.2)});
  check_refused("the settings of a layer", [&] { momentum(exec, x); });
  nn::Dropout<double> dropout;
  dropout.reset_parameters(exec, 1);
  dropout.train(unless_last(true, false));
  check_refused("training mode", [&] { dropout(exec, x); });
  nn::Linear<double> pruned(4, 4);
  pruned.prune_2_4(exec, unless_last(4, 8));
  check_refused("which layers are pruned", [&] { nn::broadcast_state(exec, world(), pruned); });
}

TEST_CASE("optimisers that differ between ranks take no step", "[replicas]") {
  const Instance exec;
  const auto x = make_twins<double>({}, 2);
  nn::Linear<double> layer(2, 2);
  for (const bool is_data_parallel : {false, true}) {
    const auto step = [&](nn::Optimizer<double>&& optimizer) {
      layer.reset_parameters(exec, 1);
      const nn::State before = layer.state(exec);
      check_refused("the optimiser's config", [&] {
        optimizer.backward(exec, loss_of(layer, is_data_parallel ? x.whole : x.part));
        if (is_data_parallel) nn::average_gradients(exec, world(), layer.parameters());
        optimizer.step(exec);
      });
      CHECK((layer.state(exec) == before) == world().is_distributed());
    };
    step(nn::SGD(layer.parameters(), {unless_last(0.1, 0.2)}));
    step(nn::SGD(layer.parameters(), {0.1, 0, nn::cosine_schedule(9, unless_last(2, 3))}));
    step(nn::AdamW(layer.parameters(), {}, unless_last(0.9, 0.8)));
  }
}

TEST_CASE("data parallelism refuses ranks that start from other weights", "[replicas]") {
  const Instance exec;
  build_one_more_on_the_last_rank();
  nn::Linear<double> layer(2, 2);
  backward(exec, loss_of(layer, make_twins<double>({}, 2).whole));
  check_refused("values of their parameters",
                [&] { nn::average_gradients(exec, world(), layer.parameters()); });
}

#if defined(LACUNA_ENABLE_HDF5)
TEST_CASE("a checkpoint does not keep one rank's gradients for all", "[replicas]") {
  const Instance exec;
  nn::Linear<double> layer(2, 2);
  layer.reset_parameters(exec, 1);
  nn::SGD optimizer(layer.parameters(), {});
  optimizer.backward(exec, unless_last(1, 2) * loss_of(layer, make_twins<double>({}, 2).whole));
  const Scratch directory;
  check_refused("save after the step", [&] {
    write_checkpoint(directory.path("run.h5"), make_checkpoint(exec, layer, optimizer), world());
  });
}
#endif

TEST_CASE("a parameter with a row for each cell trains as on one rank", "[replicas]") {
  const Instance exec;
  const auto x = make_twins<double>({2}, 2);
  const SharedScratch directory;
  const auto train = [&](const SparseTensor<double>& start, bool restarts) {
    nn::SubMConv3D<double> layer(2, 2);
    layer.reset_parameters(exec, 1);
    auto field = Variable<double>::leaf(exec, scale(exec, start, 1));
    const auto new_optimizer = [&] {
      auto parameters = layer.parameters();
      parameters.push_back({"field", {field.coords().capacity(), 2}, field, {}, {}});
      return nn::AdamW<double>(parameters, {0.05, 0, {}, 0.01});
    };
    auto optimizer = new_optimizer();
    for (int step = 0; step < 4; ++step) {
      const auto y = layer(exec, field);
      optimizer.minimize(exec, dot(exec, y, y, Total::mean));
      if (step != 1 || !restarts) continue;
#if defined(LACUNA_ENABLE_HDF5)
      Checkpoint bare;
      bare.optimizer = optimizer.state(exec);
      const std::string path = directory.path("run.h5");
      check_refused("pass the optimiser", [&] { write_checkpoint(path, bare, world()); });
      write_checkpoint(path, make_checkpoint(exec, layer, optimizer), world());
      field = Variable<double>::leaf(exec, balance(exec, field.tensor()));
      optimizer = new_optimizer();
      restore(exec, read_checkpoint(path, world()), layer, optimizer);
#endif
    }
    return reindex(exec, field.tensor(), start.coords());
  };
  const auto expected = train(x.whole, false);
  CHECK(values_of(expected) != values_of(x.whole));
  check_match(train(x.part, false), expected, Match::rounding);
  check_match(train(x.part, true), expected, Match::rounding);
}

TEST_CASE("ranks choose one loss scale", "[replicas]") {
  const Instance exec;
  for (const Ownership ownership : {Ownership::interleaved, Ownership::last_rank}) {
    const auto x = make_twins<half>({1, ownership}, 2);
    const auto size_of_gradient = [&](auto scalar, const auto& input) {
      nn::SubMConv3D<decltype(scalar)> layer(2, 2);
      layer.reset_parameters(exec, 1);
      // The factors make the first pass overflow.
      const auto y = 1024 * (0x1p-10 * (1024 * layer(exec, input)));
      nn::SGD optimizer(layer.parameters(), {});
      return optimizer.minimize(exec, 0x1p-50 * dot(exec, y, y, Total::mean)).gradient_norm;
    };
    const double expected = size_of_gradient(double{}, convert<double>(exec, x.whole));
    CHECK(std::abs(size_of_gradient(half{}, x.part) / expected - 1) < 0x1p-8);
  }
}

}  // namespace lacuna::test

#include "support/fields.hpp"

namespace lacuna::test {
namespace {

/// With first statistics and no epsilon, it multiplies by 2.
struct Doubling {
  nn::Sequential<double> network;
  nn::Linear<double>& layer = network.append(nn::Linear<double>(1, 1));
  nn::BatchNorm<double>& norm = network.append(nn::BatchNorm<double>(1, {0}));

  Doubling() { load(2); }
  void load(double weight) {
    layer.load_state(Instance(),
                     {{"weight", {Values{weight}, {1, 1}}}, {"bias", nn::Array(Values{0})}});
  }
  double of_three() {
    return item(Instance(), network(Instance(), make_tensor<double>(on_x({0}), {3})));
  }
};

}  // namespace

TEST_CASE("a folded network follows a write through any of its handles") {
  using Handle = std::function<Matrix<double>(Doubling&)>;
  const std::pair<Handle, double> cases[] = {
      {[](Doubling& d) { return d.network.parameters()[0].value.features(); }, 12},
      {[](Doubling& d) { return d.network.buffers()[0].value.features(); }, 2},
      {[](Doubling& d) { return d.layer.weight().features(); }, 12},
      {[](Doubling& d) { return d.layer.bias().value().features(); }, 10},
      {[](Doubling& d) { return d.norm.weight().value().features(); }, 24},
      {[](Doubling& d) { return d.norm.bias().value().features(); }, 10},
      {[](Doubling& d) { return d.norm.running().variance; }, 3}};
  for (const auto& [handle, expected] : cases) {
    for (const bool is_taken_first : {true, false}) {
      Doubling doubling;
      Matrix<double> values;
      if (is_taken_first) values = handle(doubling);
      doubling.network.fold_batch_norms(Instance());
      CHECK(doubling.of_three() == 6);
      if (!is_taken_first) values = handle(doubling);
      Kokkos::deep_copy(values, 4.0);
      CHECK(doubling.of_three() == expected);
    }
  }
}

TEST_CASE("a folded network follows loading and its layers' modes") {
  const Instance exec;
  Doubling doubling;
  doubling.network.fold_batch_norms(exec);
  doubling.load(5);
  CHECK(doubling.of_three() == 15);
  doubling.layer.train();
  CHECK(doubling.network(exec, make_tensor<double>(on_x({0}), {3})).needs_gradient());
}

TEST_CASE("a Sequential that is only a list of layers can be folded") {
  const Instance exec;
  nn::Sequential<float> heads(nn::Linear<float>(2, 3), nn::Linear<float>(2, 1),
                              nn::BatchNorm<float>(2));
  const auto x = padded_tensor<float>(1, 10, 2);
  const Values plain = values_of(heads[1](exec, x).tensor());
  heads.fold_batch_norms(exec);
  CHECK(values_of(heads[1](exec, x).tensor()) == plain);
  CHECK_FAILS(InvalidArgument, "in layer '1'", heads(exec, x));
}

TEST_CASE("a folded and pruned layer follows a write under its mask") {
  const Instance exec;
  nn::Sequential<float> network(nn::Linear<float>(4, 4, nn::no_bias));
  REQUIRE(network.prune_2_4(exec, 4) == 1);
  network.fold_batch_norms(exec);
  Kokkos::deep_copy(network.parameters()[0].value.features(), 3.0F);
  const auto x = make_tensor(on_x({0}), {1, 1, 1, 1}, {}, 4);
  CHECK(values_of(network(exec, x).tensor()) == Values(4, 6));
}

}  // namespace lacuna::test

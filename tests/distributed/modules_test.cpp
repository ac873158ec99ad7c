#include "distributed/ranks.hpp"

namespace lacuna::test {
namespace {

template <class T>
struct Joining : nn::MultiModule<T> {
  using Values = typename nn::MultiModule<T>::Values;
  nn::Module<T>& body = this->add(
      "body", nn::Sequential<T>(nn::SparseConv3D<T>(2, 4, 2, 2), nn::Dropout<T>(0.2),
                                nn::ResidualBlock<T>(4, 4), nn::SparseInverseConv3D<T>(4, 2, 2)));

  Values forward_many(const Instance& exec, const Values& inputs) override {
    const auto sum = inputs[0] + inputs[1];
    return {body(exec, sum) * sum};
  }
};

}  // namespace

TEMPLATE_TEST_CASE("checkpointing changes no bits on any rank", "[modules]", double, half) {
  using T = TestType;
  const Instance exec;
  for (const Ownership ownership : {Ownership::interleaved, Ownership::odd_ranks_empty}) {
    const auto a = make_twins<T>({1, ownership}, 2).part;
    const auto b = make_twins<T>({2, Ownership::slabs}, 2).part;
    const auto run = [&](bool is_on) {
      Joining<T> network;
      network.reset_parameters(exec, 1);
      network.checkpoint_activations(is_on);
      network.submodule("body.2").checkpoint_activations(is_on);
      const auto x = Variable<T>::leaf(exec, a);
      const auto y = network(exec, {x, Variable<T>(exec, b)}).front();
      backward(exec, dot(exec, y, y, Total::mean));
      std::vector<Values> gradients = {values_of(x.gradient().value())};
      for (const auto& parameter : network.parameters())
        gradients.push_back(values_of(parameter.value.gradient().value()));
      return std::pair(gradients, network.state(exec));
    };
    const auto expected = run(false);
    CHECK(run(true) == expected);
  }
}

TEST_CASE("all ranks name the layer in which one has failed", "[modules]") {
  const Instance exec;
  nn::Sequential<double> network;
  network.append("odd", nn::Function<double>("Step", [](const auto& on, const auto& x) {
                   if (unless_last(false, true)) throw FileError("no");
                   return scale(on, x, 2);
                 }));
  network.append("conv", nn::SubMConv3D<double>(2, 2));
  network.reset_parameters(exec, 1);
  const auto x = make_twins<double>({}, 2).part;
  const std::string origin = " (on rank " + std::to_string(world().size() - 1) + ")";
  CHECK(error_of<FileError>([&] { network(exec, x); }) ==
        "no, in layer 'odd' (Step)" + unless_last(origin, std::string()));
}

}  // namespace lacuna::test

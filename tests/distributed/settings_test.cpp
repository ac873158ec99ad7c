// Ranks that make different calls are all refused, even where no message would have shown it.

#include "distributed/ranks.hpp"

namespace lacuna::test {
namespace {

SparseTensor<float> line(int length = 2) {
  std::vector<std::int32_t> xs(length);
  for (int i = 0; i < length; ++i) xs[i] = length * world().rank() + i;
  return make_tensor(on_x(xs), Values(length, 1), {{}, 1, 1, false, world()});
}

template <class Action>
void check_refused(const char* what, const Action& action) {
  INFO(what);
  const std::string error = error_of<InvalidArgument>([&] {
    action();
    line();
  });
  CHECK_THAT(error, mentions(world().size() > 1 ? "the ranks differ" : "nothing was thrown"));
  const std::string within = error_of<InvalidArgument>([&] { world().together(action); });
  CHECK_THAT(within, mentions(world().size() > 1 ? "the ranks differ" : "nothing was thrown"));
}

}  // namespace

TEST_CASE("ranks that differ in an operation or its settings are all refused", "[errors]") {
  const Instance exec;
  const auto x = line();
  const auto longer = line(3);
  const Geometry cube = Geometry::submanifold(3);
  const Activation activation = unless_last(Activation::relu(), Activation::sigmoid());
  check_refused("output channels",
                [&] { convolve(exec, x, unit_weights(3, unless_last(2, 4)), cube); });
  check_refused("a fused activation", [&] {
    ConvOptions<float> options;
    options.activation = activation;
    convolve(exec, x, unit_weights(3), cube, options);
  });
  check_refused("activation", [&] { activate(exec, x, activation); });
  check_refused("recorded", [&] { activate(exec, Variable<float>::leaf(exec, x), activation); });
  check_refused("operation",
                [&] { unless_last(false, true) ? add(exec, x, x) : multiply(exec, x, x); });
  check_refused("factor", [&] { scale(exec, x, unless_last(1.0, 1.5)); });
  check_refused("top k", [&] { top_k(exec, x, x, unless_last(1, 2)); });
  check_refused("seed", [&] { dropout(exec, x, 0.5, unless_last(1, 2)); });
  check_refused("set", [&] { scale(exec, unless_last(x, longer), 2); });
  check_refused("box", [&] { crop(exec, x, 0, unless_last(1, 2)); });
  check_refused("total", [&] { total(exec, x, unless_last(Total::sum, Total::mean)); });
  check_refused("epsilon", [&] { norm_statistics(exec, x, Norm::batch(unless_last(0.1, 0.2))); });
  check_refused("divisor", [&] {
    average_pool(exec, x, cube, unless_last(Divisor::active, Divisor::window));
  });
  if (world().size() > 1) {
    CHECK_FAILS(InvalidArgument, "top_k(channels 1, k " + unless_last<std::string>("1", "2"),
                top_k(exec, x, x, unless_last(1, 2)));
  }
  CHECK(item(exec, total(exec, convolve(exec, x, unit_weights(3), cube))) ==
        6 * world().size() - 2);
}

TEST_CASE("ranks may let go of a long chain of sets at different times", "[errors]") {
  const Instance exec;
  const auto first = line();
  const auto descend = [&] {
    auto x = first;
    for (int step = 0; step < 16; ++step)
      x = downsample(exec, upsample(exec, x, {2, 1, 1}), {2, 1, 1});
    return x;
  };
  std::optional kept = descend();
  if (unless_last(true, false)) kept.reset();
  CHECK(item(exec, total(exec, add(exec, first, descend()))) == 4 * world().size());
}

}  // namespace lacuna::test

#include "support/fields.hpp"

#include <cmath>

namespace lacuna::test {
namespace {

/// Sizes on both sides of a kernel's pieces.
template <class Real>
struct Bowl : nn::ModuleTree<Real> {
  std::vector<Variable<Real>> parts = {this->add_parameter("a", {1}, {0, 1}),
                                       this->add_parameter("b", {7, 3}, {0, 1}),
                                       this->add_parameter("c", {2051}, {0, 1})};

  /// Its gradient is twice the values.
  [[nodiscard]] Variable<Real> loss() const {
    const auto square = [&](int i) { return dot(Instance(), parts[i], parts[i]); };
    return square(0) + square(1) + square(2);
  }

  [[nodiscard]] Values values() const {
    Values all;
    for (const auto& part : parts) {
      for (const double value : download(part.features())) all.push_back(value);
    }
    return all;
  }
};

double distance(const Values& a, const Values& b) {
  double sum = 0;
  for (std::size_t i = 0; i < a.size(); ++i) sum += (a[i] - b[i]) * (a[i] - b[i]);
  return std::sqrt(sum);
}

/// `update(step, gradient, value, first, second)` is the reference.
template <class Real, class Update>
void check_steps(Bowl<Real>& bowl, nn::Optimizer<Real>& optimizer, const Update& update) {
  Values expected = bowl.values();
  Values first(expected.size());
  Values second(expected.size());
  for (int step = 1; step <= 5; ++step) {
    optimizer.minimize(Instance(), bowl.loss());
    for (std::size_t i = 0; i < expected.size(); ++i)
      update(step, 2 * expected[i], expected[i], first[i], second[i]);
    CHECK(distance(bowl.values(), expected) < 200 * std::numeric_limits<Real>::epsilon());
  }
}

}  // namespace

TEMPLATE_TEST_CASE("SGD follows PyTorch's formulas", "", double, float) {
  for (const auto& form : {std::pair{0.0, false}, {0.9, false}, {0.9, true}}) {
    Bowl<TestType> bowl;
    nn::SGD optimizer(bowl.parameters(), {0.1, 0.01}, form.first, form.second);
    check_steps(bowl, optimizer,
                [&](int, double gradient, double& value, double& velocity, double&) {
                  gradient += 0.01 * value;
                  velocity = form.first * velocity + gradient;
                  value -= 0.1 * (form.second ? gradient + form.first * velocity : velocity);
                });
  }
}

TEMPLATE_TEST_CASE("AdamW follows PyTorch's formulas under a schedule and a loss scale", "", double,
                   float) {
  Bowl<TestType> bowl;
  nn::AdamW optimizer(bowl.parameters(), {0.01, 0.1, nn::step_schedule(2, 0.5), 0, 1024, 2}, 0.8,
                      0.99, 1e-2);
  check_steps(bowl, optimizer,
              [](int step, double gradient, double& value, double& first, double& second) {
                const double rate = step <= 2 ? 0.01 : (step <= 4 ? 0.005 : 0.0025);
                value *= 1 - rate * 0.1;
                first = 0.8 * first + 0.2 * gradient;
                second = 0.99 * second + 0.01 * gradient * gradient;
                value -= rate * first / (1 - std::pow(0.8, step)) /
                         (std::sqrt(second / (1 - std::pow(0.99, step))) + 1e-2);
              });
  CHECK(optimizer.loss_scale() == 4096);
}

TEST_CASE("clipping limits the joint norm of the gradients") {
  Bowl<double> bowl;
  const Values start = bowl.values();
  nn::SGD optimizer(bowl.parameters(), {1, 0, {}, 0.5, 8});
  const nn::StepReport report = optimizer.minimize(Instance(), bowl.loss());
  CHECK(std::abs(report.gradient_norm - 2 * distance(start, Values(start.size()))) < 1e-11);
  CHECK(std::abs(distance(bowl.values(), start) - 0.5) < 1e-12);
}

TEST_CASE("an overflow skips the step and halves the loss scale") {
  const Instance exec;
  Bowl<float> bowl;
  nn::AdamW optimizer(bowl.parameters(), {0.1, 0.1, {}, 0, 1024});
  const Values start = bowl.values();
  CHECK(optimizer.minimize(exec, 1e38 * bowl.loss()).was_skipped);
  CHECK(bowl.values() == start);
  CHECK(optimizer.loss_scale() == 512);
  CHECK(!optimizer.minimize(exec, bowl.loss()).was_skipped);
  CHECK(optimizer.steps() == 2);
  CHECK(optimizer.state(exec).at("updates.a").values<int>() == std::vector{1});
}

TEST_CASE("a loss scale saves half gradients that would vanish") {
  const Instance exec;
  const auto norm_with = [&](double loss_scale) {
    nn::Linear<half> layer(1, 1, nn::no_bias);
    nn::SGD optimizer(layer.parameters(), {0.1, 0, {}, 0, loss_scale});
    const auto y = layer(exec, make_tensor<half>(on_x({0}), {3}));
    return optimizer.minimize(exec, 0x1p-28 * total(exec, y)).gradient_norm;
  };
  CHECK(norm_with(1) == 0);
  CHECK(norm_with(0) == 3 * 0x1p-28);
  CHECK(norm_with(65536) == 3 * 0x1p-28);
}

TEST_CASE("parameters without a gradient are left alone and a stale record is refused") {
  const Instance exec;
  Bowl<float> bowl;
  nn::AdamW optimizer(bowl.parameters(), {0.1, 0.1});
  bowl.parts[1].freeze();
  const Values frozen = download(bowl.parts[1].features());
  const auto stale = bowl.loss();
  optimizer.minimize(exec, bowl.loss());
  CHECK(download(bowl.parts[1].features()) == frozen);
  CHECK(optimizer.step(exec).gradient_norm == 0);
  CHECK_FAILS(InvalidArgument, "a parameter was updated after dot",
              optimizer.backward(exec, stale));
  CHECK_FAILS(InvalidArgument, "learning rate -1", nn::SGD(bowl.parameters(), {-1}));
  CHECK_FAILS(InvalidArgument, "'a' twice",
              nn::AdamW<float>({bowl.parameters()[0], bowl.parameters()[0]}));
}

TEST_CASE("parameters can have rates of their own and must bear the loss scale") {
  const Instance exec;
  Bowl<double> bowl;
  auto parameters = bowl.parameters();
  parameters[0].rate_factor = 0.5;
  parameters[1].decay_factor = 0;
  nn::SGD optimizer(parameters, {0.125, 2, {}, 0, 4});
  const Values start = bowl.values();
  optimizer.minimize(exec, bowl.loss());
  CHECK(distance({bowl.values()[0], bowl.values()[1], bowl.values().back()},
                 {0.75 * start[0], 0.75 * start[1], 0.5 * start.back()}) < 1e-15);
  backward(exec, bowl.loss());
  CHECK_FAILS(InvalidArgument, "without the loss scale", optimizer.step(exec));
  CHECK_FAILS(InvalidArgument, "no instance", bowl.parts[0] * bowl.parts[0]);
}

TEST_CASE("schedules warm up and decay") {
  const nn::Schedule cosine = nn::cosine_schedule(104, 4, 0.5);
  CHECK(Values{cosine(0), cosine(3), cosine(4), cosine(54), cosine(104), cosine(999)} ==
        Values{0.25, 1, 1, 0.75, 0.5, 0.5});
  const nn::Schedule halving = nn::halving_schedule(10, 2, 0.2);
  CHECK(Values{halving(0), halving(12), halving(22), halving(99)} == Values{0.5, 0.5, 0.25, 0.2});
  CHECK_FAILS(InvalidArgument, "more than the warm-up", nn::cosine_schedule(4, 4));
}

}  // namespace lacuna::test

// Writes between the forward and the backward pass give the right gradient, or an error.

#include "support/fields.hpp"

namespace lacuna::test {
namespace {

const SetOptions box{Domain::bounded(6)};
const Geometry cube = Geometry::submanifold(3);

template <class T = float>
SparseTensor<T> random_rows(int rows, int columns, std::uint64_t seed) {
  const Matrix<T> values("values", rows, columns);
  fill_random(Instance(), values, seed, 0.5);
  return make_row_tensor(Instance(), values);
}

template <class View>
void scribble(const View& view) {
  Kokkos::deep_copy(view, static_cast<typename View::value_type>(2));
}

/// `gradient_after(writes)` makes its inputs afresh, and overwrites them before the backward pass
/// if `writes` says so. The other tests hold the undisturbed gradients to finite differences.
template <class Run>
void check_undisturbed(const Run& gradient_after) {
  const Values expected = gradient_after(false);
  CHECK(std::any_of(expected.begin(), expected.end(), [](double value) { return value != 0; }));
  CHECK(gradient_after(true) == expected);
}

}  // namespace

TEMPLATE_TEST_CASE("a convolution's inputs may be refilled before the backward pass", "", float,
                   half) {
  const Instance exec;
  const bool is_extended = GENERATE(false, true);
  check_undisturbed([&](bool writes) {
    const auto x = Variable<TestType>::leaf(exec, random_tensor<TestType>(exec, 50, 4, box, 1));
    const auto weights = Variable<float>::leaf(exec, random_rows(27 * 4, 4, 2));
    const auto y = convolve(exec, x, weights, cube);
    auto loss = dot(exec, y, y);
    if (writes) {
      scribble(x.features());
      scribble(weights.features());
    }
    if (is_extended) {
      const auto force = gradient(exec, loss, x, Tape::extend);
      loss = dot(exec, force, force, Total::mean);
    }
    backward(exec, loss);
    Values both = values_of(*x.gradient());
    for (const double value : values_of(*weights.gradient())) both.push_back(value);
    return both;
  });
}

TEST_CASE("the inputs of every other operation may be refilled too") {
  using Value = Variable<float>;
  const Instance exec;
  using Operation = std::function<Value(const Value&, const Value&, const Value&)>;
  const std::vector<std::pair<const char*, Operation>> operations = {
      {"multiply", [](auto& a, auto& b, auto&) { return a * b; }},
      {"maximum", [&](auto& a, auto& b, auto&) { return maximum(exec, a, b); }},
      {"tanh", [&](auto& a, auto&, auto&) { return activate(exec, a, Activation::tanh()); }},
      {"dot", [&](auto& a, auto& b, auto&) { return dot(exec, a, b); }},
      {"scale_by",
       [&](auto& a, auto&, auto& row) { return scale_by(exec, a, row, Total::channel_sums); }},
      {"normalize",
       [&](auto& a, auto&, auto& row) { return normalize(exec, a, Norm::layer(), row); }},
      {"with_coords",
       [&](auto& a, auto&, auto&) {
         const Value same = with_coords(exec, a, a.coords());
         return same * same;
       }},
      {"detached", [](auto& a, auto& b, auto&) { return a * b.detached(); }},
      {"a rule that captures a tensor",
       [&](const Value& a, const Value& b, auto&) {
         return record(
             exec, "product", multiply(exec, a.tensor(), b.tensor()), {a},
             [factor = b.tensor()](const auto& later, const auto& upstream, auto& gradients) {
               gradients.set(0, multiply(later, upstream, Value(later, factor)));
             });
       }},
      {"a rule of the caller's",
       [&](const Value& a, const Value& b, auto&) {
         return record(exec, "product", multiply(exec, a.tensor(), b.tensor()), {a},
                       [b](const auto& later, const auto& upstream, auto& gradients) {
                         gradients.set(0, multiply(later, upstream, b));
                       });
       }},
  };
  for (const auto& entry : operations) {
    INFO(entry.first);
    check_undisturbed([&](bool writes) {
      const auto a = Value::leaf(exec, random_tensor<float>(exec, 50, 3, box, 1));
      const Value b(exec, a.tensor().with_features(random_rows(50, 3, 2).features()));
      const Value row(exec, random_rows(1, 3, 3));
      const Value y = entry.second(a, b, row);
      const Value loss = dot(exec, y, y);
      for (const Value& input : {a, b, row}) {
        if (writes) scribble(input.features());
      }
      return values_of(gradient(exec, loss, a).tensor());
    });
  }
}

TEST_CASE("labels, class weights and fixed statistics may be refilled") {
  const Instance exec;
  check_undisturbed([&](bool writes) {
    const auto x = Variable<float>::leaf(exec, random_rows(4, 3, 1));
    const NormStatistics<float> statistics{random_rows(1, 3, 2).features(),
                                           upload<Matrix<float>>(Values{1, 4, 9}, 1, 3), true};
    const auto labels = upload<Vector<std::int32_t>>(Values{0, 1, -1, 1}, 4);
    const auto weights = upload<Vector<float>>(Values{1, 5, 3}, 3);
    const auto loss = cross_entropy(
        exec, normalize(exec, x, Norm::batch(), std::nullopt, std::nullopt, statistics), labels,
        weights);
    if (writes) {
      scribble(labels);
      scribble(weights);
      scribble(statistics.mean);
      scribble(statistics.variance);
    }
    return values_of(gradient(exec, loss, x).tensor());
  });
}

TEST_CASE("a batched matrix's values may be refilled") {
  const Instance exec;
  check_undisturbed([&](bool writes) {
    const auto set = random_tensor<float>(exec, 50, 1, box, 1).coords();
    const auto a = assemble_convolution(exec, KernelMap(exec, set, cube), unit_weights(3));
    const auto x = Variable<float>::leaf(exec, random_rows(50, 1, 2));
    const auto loss = total(exec, batched::multiply(exec, batched::VariableMatrices(exec, a), x));
    if (writes) scribble(a.values());
    return values_of(gradient(exec, loss, x).tensor());
  });
}

TEST_CASE("one Variable follows its buffer through a time loop") {
  const Instance exec;
  const auto buffer = upload<Matrix<float>>(Values{0}, 1, 1);
  const Variable<float> source(exec, make_row_tensor(exec, buffer));
  const auto factor = Variable<float>::leaf(exec, random_rows(1, 1, 1));
  Variable<float> sum = factor * source;
  for (const float value : {1.0F, 10.0F, 100.0F}) {
    Kokkos::deep_copy(buffer, value);
    sum = sum + factor * source;
  }
  CHECK(values_of(gradient(exec, sum, factor).tensor()) == Values{111});
}

TEST_CASE("a frozen layer may change before the backward pass") {
  const Instance exec;
  check_undisturbed([&](bool writes) {
    nn::Sequential<float> network;
    network.append("conv", nn::SubMConv3D<float>(3, 3));
    network.append("norm", nn::BatchNorm<float>(3));
    network.reset_parameters(exec, 2);
    const nn::State other = network.state(exec);
    network.reset_parameters(exec, 1);
    network.eval();
    for (const auto& parameter : network.parameters()) parameter.value.freeze();
    const auto x = Variable<float>::leaf(exec, random_tensor<float>(exec, 50, 3, box, 1));
    const auto loss = total(exec, network(exec, x));
    if (writes) {
      network.load_state(exec, other);
      network.train();
      for (const auto& parameter : network.parameters()) parameter.value.freeze(false);
      nn::AdamW(network.parameters()).minimize(exec, total(exec, network(exec, x.detached())));
    }
    return values_of(gradient(exec, loss, x).tensor());
  });
}

TEST_CASE("convolving into a recorded value gives its gradient or an error") {
  const Instance exec;
  const auto source = random_tensor<float>(exec, 50, 1, box, 1);
  const auto overwrite = [&](const Variable<float>& y) {
    convolve_into(exec, source, unit_weights(3), cube, source.with_features(y.features()));
  };
  check_undisturbed([&](bool writes) {
    const auto x = Variable<float>::leaf(exec, scale(exec, source, 3));
    const auto loss = dot(exec, x, x);
    if (writes) overwrite(x);
    return values_of(gradient(exec, loss, x).tensor());
  });

  const auto x = Variable<float>::leaf(exec, scale(exec, source, 3), Memory::share);
  const auto hidden = 2 * x;
  const auto of_hidden = dot(exec, hidden, hidden);
  const auto of_shared = dot(exec, x, x);
  overwrite(hidden);
  CHECK_FAILS(InvalidArgument, "a value that dot saved", backward(exec, of_hidden));
  backward(exec, of_shared, Tape::keep);
  fill_random(exec, x.features(), 1);
  CHECK_FAILS(InvalidArgument, "a value that dot saved", backward(exec, of_shared));
}

TEST_CASE("the tape copies only what the caller can write to, and nothing that is shared") {
  const Instance exec;
  const auto values = random_tensor<float>(exec, 200, 64, box, 1);
  const std::size_t bytes = values.features().size() * sizeof(float);
  const auto held_by = [&](Memory memory) {
    const auto x = Variable<float>::leaf(exec, values, memory);
    const std::size_t before = memory_usage().live_bytes;
    const auto y = activate(exec, activate(exec, x, Activation::tanh()), Activation::tanh());
    return (memory_usage().live_bytes - before) / bytes;
  };
  release_cached_memory();
  CHECK(held_by(Memory::share) == 2);
  CHECK(held_by(Memory::copy) == 3);
}

TEST_CASE("a leaf's gradient shares its memory with nothing") {
  const Instance exec;
  const auto a = Variable<float>::leaf(exec, random_rows(2, 1, 1));
  const auto b = Variable<float>::leaf(exec, random_rows(2, 1, 2));
  const auto upstream = upload<Matrix<float>>(Values{5, 7}, 2, 1);
  backward(exec, a + b, Tape::release, Variable<float>(exec, make_row_tensor(exec, upstream)));
  scribble(upstream);
  CHECK(values_of(*a.gradient()) == Values{5, 7});
  scribble(a.gradient()->features());
  CHECK(values_of(*b.gradient()) == Values{5, 7});
}

}  // namespace lacuna::test

#include "support/conv_case.hpp"

#include "kernels/gradient_dispatch.hpp"
#include "ops/weight_gradient.hpp"
#include "support/guarded.hpp"

#include <numeric>

namespace lacuna::test {
namespace {

struct Triple {
  std::size_t input;
  std::size_t output;
  std::size_t tap;
};

/// Has the dense reference convolve row numbers with one output channel for each tap.
std::vector<Triple> find_triples(const ConvCase& test, const Cells& outputs, std::size_t taps) {
  reference::Layer probe = test.layer;
  probe.groups = probe.inputs = 1;
  probe.outputs = static_cast<int>(taps);
  probe.weights.assign(taps * taps, 0);
  for (std::size_t tap = 0; tap < taps; ++tap) probe.weights[tap * taps + tap] = 1;
  Values numbers(test.cells.size());
  std::iota(numbers.begin(), numbers.end(), 1);
  const auto reached = reference::convolve(probe, test.cells, numbers);

  std::vector<Triple> triples;
  for (std::size_t row = 0; row < outputs.size(); ++row) {
    for (std::size_t tap = 0; tap < taps && reached.count(outputs[row]) != 0; ++tap) {
      const auto number = static_cast<std::size_t>(reached.at(outputs[row]).values[tap]);
      if (number > 0) triples.push_back({number - 1, row, tap});
    }
  }
  return triples;
}

struct Sums {
  Values values;
  Values magnitudes;
  Values terms;

  explicit Sums(std::size_t count) : values(count), magnitudes(count), terms(count) {}

  void add(std::size_t at, double term) {
    values[at] += term;
    magnitudes[at] += std::abs(term);
    ++terms[at];
  }

  /// As for the forward pass.
  [[nodiscard]] Expected within(double spacing, double operand, double output) const {
    Expected expected{values, {}};
    for (std::size_t i = 0; i < values.size(); ++i) {
      expected.tolerances.push_back(((4 + std::sqrt(terms[i])) * spacing + operand) *
                                        magnitudes[i] +
                                    output * (std::abs(values[i]) + 0x1p-14));
    }
    return expected;
  }
};

template <class T>
void check(const ConvCase& test, bool tf32) {
  using Sum = Accumulator<T>;
  const Instance exec;
  const Geometry geometry = geometry_of(test);
  const Index3 k = geometry.kernel();
  const std::size_t taps = geometry.taps();
  const std::size_t inputs = test.layer.inputs;
  const std::size_t outputs = test.layer.outputs;
  const std::size_t group_inputs = inputs / test.layer.groups;
  const std::size_t group_outputs = outputs / test.layer.groups;
  CAPTURE(test.seed, test.cells.size(), inputs, outputs, test.layer.groups, k[0], k[1], k[2]);

  const auto input_set = make_set(test.cells, options_of(test, false));
  const auto output_set = test.output == ConvCase::Output::target
                              ? make_set(test.target, options_of(test, true))
                              : output_coords(exec, input_set, geometry);
  const Cells output_cells = cells_of(output_set);
  std::mt19937 random(test.seed);
  const Values weights = draw<T>(random, outputs * taps * group_inputs);
  const Values features = draw<T>(random, test.cells.size() * inputs);
  const Values upstream = draw<T>(random, output_cells.size() * outputs);
  Sums by_input(features.size());
  Sums by_weight(weights.size());
  for (const auto& [from, to, tap] : find_triples(test, output_cells, taps)) {
    for (std::size_t o = 0; o < outputs; ++o) {
      for (std::size_t c = 0; c < group_inputs; ++c) {
        const std::size_t feature = from * inputs + o / group_outputs * group_inputs + c;
        const std::size_t weight = (o * taps + tap) * group_inputs + c;
        by_input.add(feature, upstream[to * outputs + o] * weights[weight]);
        by_weight.add(weight, upstream[to * outputs + o] * features[feature]);
      }
    }
  }

  const Guarded<T> stored_features(features, test.is_misaligned);
  const Guarded<T> stored_upstream(upstream, test.is_misaligned);
  const Guarded<T> stored_weights(weights, test.is_misaligned);
  const SparseTensor<T> x(input_set, Matrix<T>(stored_features.data(), test.cells.size(), inputs));
  const SparseTensor<T> dy(output_set,
                           Matrix<T>(stored_upstream.data(), output_cells.size(), outputs));
  const Weights<T> w(stored_weights.data(), outputs, k[0], k[1], k[2], group_inputs);
  KernelChoice choice;
  ConvSettings settings{test.layer.groups, tf32, Algorithm::precomputed, Kernel::automatic,
                        &choice};

  for (const Kernel kernel : available_kernels<T>(exec, tf32)) {
    settings.kernel = kernel;
    const double spacing = std::numeric_limits<Sum>::epsilon();
    const double operand =
        tf32 && (kernel == Kernel::mma_sync || kernel == Kernel::wgmma) ? 2 * 0x1p-10 : 0;
    const double rounding = sizeof(T) == 2 ? std::numeric_limits<T>::epsilon() / 2.0 : 0;
    // Both algorithms must give the same bits.
    const auto check_both = [&](const Expected& expected, int width, const auto& compute) {
      settings.algorithm = Algorithm::precomputed;
      const Values first = compute();
      INFO(to_string(choice));
      compare(first, expected, width);
      settings.algorithm = Algorithm::on_the_fly;
      compare(compute(), {first, Values(first.size(), 0)}, width);
      REQUIRE(choice.algorithm == Algorithm::on_the_fly);
    };
    check_both(by_input.within(spacing, operand, rounding), inputs, [&] {
      return values_of(convolve_input_gradient(exec, dy, w, geometry, input_set, settings));
    });
    const Expected expected = by_weight.within(spacing, operand, 0);
    const std::size_t tiles = detail::gradient_tiles_of(kernel, detail::scalar_type_of<T>).size();
    for (std::size_t tile = 0; tile <= tiles; ++tile) {
      check_both(expected, group_inputs, [&] {
        const Guarded<Sum> gradient(Values(weights.size(), NAN), false);
        detail::write_weight_gradient(exec, x, dy, geometry, settings, gradient.data(),
                                      tile < tiles ? std::optional(tile) : std::nullopt);
        return gradient.read();
      });
    }
  }
}

}  // namespace

template <class T>
void check_every_gradient_kernel(const ConvCase& test) {
  constexpr bool is_tf32 = std::is_same_v<T, Tf32>;
  check<std::conditional_t<is_tf32, float, T>>(test, is_tf32);
}

template void check_every_gradient_kernel<double>(const ConvCase&);
template void check_every_gradient_kernel<float>(const ConvCase&);
template void check_every_gradient_kernel<Tf32>(const ConvCase&);
template void check_every_gradient_kernel<half>(const ConvCase&);
template void check_every_gradient_kernel<bfloat16>(const ConvCase&);

}  // namespace lacuna::test

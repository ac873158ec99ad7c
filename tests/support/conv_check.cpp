#include "support/conv_case.hpp"

#include "kernels/dispatch.hpp"
#include "ops/convolve_with_tile.hpp"
#include "support/guarded.hpp"

#include <cmath>
#include <limits>
#include <set>

namespace lacuna::test {
namespace {

using Output = ConvCase::Output;
using Reached = std::map<Cell, reference::Sums>;

Cells expected_cells(const ConvCase& test, const Reached& reached) {
  std::set<Cell> cells;
  if (test.output == Output::reached) {
    const Domain domain = options_of(test, true).domain;
    for (const auto& [cell, sums] : reached) {
      if (domain.contains({cell[1], cell[2], cell[3]})) cells.insert(cell);
    }
  } else {
    for (Cell cell : test.cells) {
      for (int a = 0; a < 3; ++a) {
        cell[a + 1] = static_cast<int>(std::floor(1.0 * cell[a + 1] / test.layer.axes[a].stride));
      }
      cells.insert(cell);
    }
  }
  return {cells.begin(), cells.end()};
}

CoordinateSet<> checked_output_set(const ConvCase& test, const CoordinateSet<>& input,
                                   const Reached& reached) {
  if (test.output == Output::target) return make_set(test.target, options_of(test, true));
  const auto output = output_coords(Instance(), input, geometry_of(test));
  Cells cells = cells_of(output);
  std::sort(cells.begin(), cells.end());
  REQUIRE(cells == expected_cells(test, reached));
  REQUIRE(output.domain() == options_of(test, true).domain);
  return output;
}

double apply(const Activation& activation, double x) {
  if (activation.kind == Activation::Kind::sigmoid) return 1 / (1 + std::exp(-x));
  if (activation.kind == Activation::Kind::none || x >= 0) return x;
  return activation.kind == Activation::Kind::relu ? 0 : x * activation.slope;
}

struct Precision {
  double sum;      ///< the spacing of the type in which sums are kept
  double operand;  ///< how much of a product may be lost before it is added
  double output;   ///< the unit roundoff of the stored type
};

/// Rounding errors of a sum of n terms grow like sqrt(n). No activation magnifies them.
Expected expect(const ConvCase& test, const Cells& cells, const Reached& reached,
                const Values& bias, const Values& residual, const Precision& precision) {
  const int channels = test.layer.outputs;
  const reference::Sums none{Values(channels), Values(channels), 0};
  Expected expected;
  for (const Cell& cell : cells) {
    const reference::Sums& sums = reached.count(cell) != 0 ? reached.at(cell) : none;
    const double terms = 1.0 * sums.pairs * test.layer.inputs / test.layer.groups;
    for (int o = 0; o < channels; ++o) {
      const double b = test.has_bias ? bias[o] : 0;
      const double r = test.has_residual ? residual[expected.values.size()] : 0;
      const double value = apply(test.activation, sums.values[o] + b + r);
      const double magnitude = sums.magnitudes[o] + std::abs(b) + std::abs(r) + std::abs(value);
      const double smallest_normal_half = 0x1p-14;
      expected.values.push_back(value);
      expected.tolerances.push_back((4 + std::sqrt(terms)) * precision.sum * magnitude +
                                    precision.operand * sums.magnitudes[o] +
                                    precision.output * (std::abs(value) + smallest_normal_half));
    }
  }
  return expected;
}

/// Without a tile first, for the dispatcher's own choice.
std::vector<std::optional<std::size_t>> tiles_to_try(Kernel kernel, detail::ScalarType scalar) {
  std::vector<std::optional<std::size_t>> tiles = {std::nullopt};
  for (std::size_t i = 0; i < detail::tiles_of(kernel, scalar).size(); ++i) tiles.emplace_back(i);
  return tiles;
}

template <class T>
void check(ConvCase test, bool tf32) {
  const Instance exec;
  const Geometry geometry = geometry_of(test);
  const Index3 k = geometry.kernel();
  reference::Layer& layer = test.layer;
  const int group_inputs = layer.inputs / layer.groups;
  CAPTURE(test.seed, test.cells.size(), layer.inputs, layer.outputs, layer.groups, k[0], k[1],
          k[2]);

  std::mt19937 random(test.seed);
  layer.weights = draw<T>(random, std::size_t{1} * layer.outputs * geometry.taps() * group_inputs);
  const Values features = draw<T>(random, test.cells.size() * layer.inputs);
  const Reached reached = reference::convolve(layer, test.cells, features);
  const auto input_set = make_set(test.cells, options_of(test, false));
  const auto output_set = checked_output_set(test, input_set, reached);
  const std::size_t rows = output_set.capacity();
  const Values bias = draw<T>(random, layer.outputs);
  const Values residual = draw<T>(random, rows * layer.outputs);

  const Guarded<T> stored_features(features, test.is_misaligned);
  const Guarded<T> stored_weights(layer.weights, test.is_misaligned);
  const Guarded<T> stored_bias(bias, test.is_misaligned);
  const Guarded<T> stored_residual(residual, test.is_misaligned);
  const SparseTensor<T> x(input_set,
                          Matrix<T>(stored_features.data(), test.cells.size(), layer.inputs));
  const Weights<T> weights(stored_weights.data(), layer.outputs, k[0], k[1], k[2], group_inputs);
  const auto on_output = [&](const Guarded<T>& values) {
    return SparseTensor<T>(output_set, Matrix<T>(values.data(), rows, layer.outputs));
  };
  KernelChoice choice;
  ConvOptions<T> options;
  if (test.has_bias) options.bias = Vector<T>(stored_bias.data(), layer.outputs);
  if (test.has_residual) options.residual = on_output(stored_residual);
  options.activation = test.activation;
  options.groups = layer.groups;
  options.allow_tf32 = tf32;
  options.report = &choice;

  for (const Kernel kernel : available_kernels<T>(exec, tf32)) {
    const bool truncates = tf32 && (kernel == Kernel::mma_sync || kernel == Kernel::wgmma);
    const Precision precision{
        std::numeric_limits<Accumulator<T>>::epsilon(), truncates ? 2 * 0x1p-10 : 0,
        std::is_same_v<T, half> ? 0x1p-11 : (std::is_same_v<T, bfloat16> ? 0x1p-8 : 0)};
    options.kernel = kernel;
    std::optional<Values> first;
    for (const Algorithm algorithm : {Algorithm::precomputed, Algorithm::on_the_fly}) {
      options.algorithm = algorithm;
      for (const auto& tile : tiles_to_try(kernel, detail::scalar_type_of<T>)) {
        const Guarded<T> output(Values(residual.size(), NAN), test.is_misaligned);
        detail::convolve_with_tile(exec, x, weights, geometry, on_output(output), options, tile);
        INFO(to_string(choice));
        REQUIRE(choice.kernel == kernel);
        REQUIRE(choice.algorithm == algorithm);
        const Values got = output.read();
        if (!first) {
          compare(got, expect(test, cells_of(output_set), reached, bias, residual, precision),
                  layer.outputs);
          first = got;
        }
        compare(got, {*first, Values(got.size(), 0)}, layer.outputs);
      }
    }
  }
}

}  // namespace

template <class T>
void check_every_kernel(const ConvCase& test) {
  constexpr bool is_tf32 = std::is_same_v<T, Tf32>;
  check<std::conditional_t<is_tf32, float, T>>(test, is_tf32);
}

template void check_every_kernel<double>(const ConvCase&);
template void check_every_kernel<float>(const ConvCase&);
template void check_every_kernel<Tf32>(const ConvCase&);
template void check_every_kernel<half>(const ConvCase&);
template void check_every_kernel<bfloat16>(const ConvCase&);

}  // namespace lacuna::test

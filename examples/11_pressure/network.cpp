#include "network.hpp"

#include <algorithm>
#include <string>

namespace pressure {

using namespace lacuna;

namespace {

// The *shape* of a cell has a channel for each tap, and one more. At a face, it holds the share of
// that face which joins water to water. At the centre, it holds the area on which the cell's water
// touches air, in faces. The last channel is the share of the cell that is water.
constexpr int fill = taps;
constexpr int shape_channels = taps + 1;
constexpr int octants = 8;

constexpr int heads = 3;
constexpr int hidden_channels = 16;
enum Factor { smoother_centre, smoother_faces, matrix_air, matrix_faces, factor_count };

Geometry halving() { return Geometry::strided(2, 2, 0, 1, Support::floor); }

/// Weights of [outputs, `window`, inputs] that are `value(output, tap, input)`.
template <class Function>
Signal constant(const Instance& exec, int outputs, int window, int inputs, const Function& value) {
  const auto table = tabulate<float>(outputs * window, inputs, [&](int row, int input) {
    return value(row / window, row % window, input);
  });
  return {exec, make_row_tensor(exec, table), Memory::share};
}

double finest_shape_weight(int output, int tap, int input) {
  if (output == fill) return tap == centre && input == 0 ? 1 : 0;
  return tap == output && input == (output == centre ? 1 : 0) ? 1 : 0;
}

/// A coarse face is the mean of the four fine faces that it is made of.
double coarser_shape_weight(int output, int octant, int input) {
  if (input != output) return 0;
  if (output == fill) return 1.0 / octants;
  if (output == centre) return 0.25;
  const int axis = output < centre ? output : taps - 1 - output;
  const bool is_high = (octant >> (2 - axis) & 1) == 1;
  return is_high == (output > centre) ? 0.25 : 0;
}

Signal apply(const Instance& exec, const Signal& stencils, const Signal& x) {
  return convolve_per_cell(exec, x, stencils, Geometry::cross());
}

/// A stencil with `value` at its centre, and zeros elsewhere.
Signal at_centre(const Instance& exec, const Signal& value) {
  return channel_range(exec, value, -centre, taps);
}

bool is_single_cell(const Domain& domain) { return domain.extents() == Index3(1); }

}  // namespace

Network::Network(const Instance& exec)
    : finest_shape_(constant(exec, shape_channels, taps, 2, finest_shape_weight)),
      coarser_shape_(constant(exec, shape_channels, octants, shape_channels, coarser_shape_weight)),
      neighbors_(constant(exec, taps, taps, 1,
                          [](int output, int tap, int) { return tap == output && tap != centre; })),
      // A source scales with the square of the cell size: 4 times the mean of 8 octants.
      restriction_(constant(exec, 1, octants, 1, [](int, int, int) { return 0.5; })),
      prolongation_(constant(exec, 1, octants, 1, [](int, int, int) { return 1; })) {
  for (int head = 0; head < heads; ++head) {
    const std::string name = "level" + std::to_string(head) + "_";
    heads_.push_back(
        {add_parameter(name + "hidden_weights", {hidden_channels, shape_channels}, {0, 0.5}),
         add_parameter(name + "hidden_bias", {hidden_channels}, {0, 0.5}),
         add_parameter(name + "output_weights", {factor_count, hidden_channels}, {}),
         add_parameter(name + "output_bias", {factor_count}, {})});
  }
  reset_parameters(exec, 1);
}

Level Network::make_level(const Instance& exec, const Signal& shape, std::size_t depth) const {
  const Head& head = heads_[std::min(depth, heads_.size() - 1)];
  RecordedConvOptions<float> first;
  first.bias = head.hidden_bias;
  first.activation = Activation::relu();
  RecordedConvOptions<float> second;
  second.bias = head.output_bias;
  const Signal factors = exp(
      linear(exec, linear(exec, shape, head.hidden_weights, first), head.output_weights, second));
  const auto factor = [&](Factor which) { return channel_range(exec, factors, which, 1); };

  // Both cells at a face scale it alike, which keeps a stencil symmetric. The centre becomes zero.
  const auto scale_faces = [&](const Signal& faces, const Signal& by) {
    return faces * convolve(exec, by, neighbors_, Geometry::cross()) * by;
  };
  Signal faces = channel_range(exec, shape, 0, taps);
  Signal air = channel_range(exec, shape, centre, 1);
  if (depth == 0) {  // the equation itself
    faces = faces - at_centre(exec, air);
  } else {
    faces = scale_faces(faces, factor(matrix_faces));
    air = air * factor(matrix_air);
  }
  const Signal diagonal = sum_over_channels(faces) + air;

  // With factors of 1, these are two Jacobi sweeps. A cell may have no open face at all.
  constexpr double damping = 6.0 / 7;
  const Signal sweep = damping / (diagonal + 1e-6);
  return {at_centre(exec, diagonal) - faces,
          at_centre(exec, (2 - damping) * sweep * factor(smoother_centre)) +
              scale_faces(faces, sweep * factor(smoother_faces))};
}

Levels Network::levels(const Instance& exec, const Field& description) {
  return as_layer(exec, description.coords().communicator(), [&] {
    Signal shape = convolve(exec, Signal(exec, convert<float>(exec, description)), finest_shape_,
                            Geometry::cross());
    Levels levels{make_level(exec, shape, 0)};
    while (!is_single_cell(shape.coords().domain())) {
      shape = convolve(exec, shape, coarser_shape_, halving());
      levels.push_back(make_level(exec, shape, levels.size()));
    }
    return levels;
  });
}

Signal Network::descend(const Instance& exec, const Levels& levels, std::size_t depth,
                        const Signal& residual) const {
  const Level& level = levels[depth];
  const Signal smoothed = apply(exec, level.smoother, residual);
  if (depth + 1 == levels.size()) return smoothed;

  const Signal rest = residual - apply(exec, level.matrix, smoothed);
  const Signal coarse =
      descend(exec, levels, depth + 1, convolve(exec, rest, restriction_, halving()));
  RecordedConvOptions<float> added;
  added.residual = smoothed;
  const Signal corrected =
      convolve(exec, coarse, prolongation_, halving().inverse(), residual.coords(), added);
  return corrected + apply(exec, level.smoother, residual - apply(exec, level.matrix, corrected));
}

Signal Network::cycle(const Instance& exec, const Levels& levels, const Signal& residual) const {
  return residual.coords().communicator().together(
      [&] { return descend(exec, levels, 0, residual); });
}

Signal Network::loss(const Instance& exec, const Field& description, const Field& noise) {
  constexpr int cycles = 4;
  const Levels all = levels(exec, description);
  const Signal& matrix = all.front().matrix;
  // Noise lacks the smooth errors, which are the hard ones. The pressure that it causes has them.
  Signal error = cycle(exec, all, {exec, convert<float>(exec, noise)}).detached();
  Signal residual = apply(exec, matrix, error);
  const Signal first_energy = dot(exec, error, residual);
  for (int i = 0; i < cycles; ++i) {
    error = error - cycle(exec, all, residual);
    residual = apply(exec, matrix, error);
  }
  return log(dot(exec, error, residual) / first_energy) / (2.0 * cycles);
}

}  // namespace pressure

#include "coords/level.hpp"

#include "coords/describe.hpp"
#include "core/arithmetic.hpp"
#include "core/fail.hpp"

#include <numeric>

namespace lacuna::detail {

Level::Level(Index3 numerator, Index3 denominator) {
  for (int axis = 0; axis < 3; ++axis) {
    const std::int32_t common = std::gcd(numerator[axis], denominator[axis]);
    stride[axis] = numerator[axis] / common;
    refinement[axis] = denominator[axis] / common;
  }
}

Level Level::after(const char* operation, const Geometry& geometry) const {
  Level output = *this;
  Index3& grows = geometry.is_transposed() ? output.refinement : output.stride;
  Index3& shrinks = geometry.is_transposed() ? output.stride : output.refinement;
  for (int axis = 0; axis < 3; ++axis) {
    const std::int32_t factor = geometry.stride()[axis];
    if (factor == 1) continue;
    const std::int32_t common = std::gcd(factor, shrinks[axis]);
    const std::int64_t grown = std::int64_t{grows[axis]} * (factor / common);
    if (!fits_int32(grown)) fail(operation, "the stride tag on axis ", axis, " overflows int32");
    grows[axis] = static_cast<std::int32_t>(grown);
    shrinks[axis] /= common;
  }
  return output;
}

SetOptions Level::applied_to(SetOptions options) const {
  options.stride = stride;
  options.refinement = refinement;
  return options;
}

std::string describe(const Level& level) {
  std::string text;
  for (int axis = 0; axis < 3; ++axis) {
    text += (axis == 0 ? "(" : ", ") + std::to_string(level.stride[axis]);
    if (level.refinement[axis] != 1) text += "/" + std::to_string(level.refinement[axis]);
  }
  return text + ")";
}

void check_levels(const char* operation, const Level& input, const Geometry& geometry,
                  const Level& target) {
  const Level expected = input.after(operation, geometry);
  if (target == expected) return;
  fail(operation, "got a target of stride ", describe(target), ", expected ", describe(expected),
       ": the input's ", describe(input), geometry.is_transposed() ? " divided by " : " times ",
       describe(geometry.stride()),
       ". A set of your own gets its stride from SetOptions::stride and refinement");
}

}  // namespace lacuna::detail

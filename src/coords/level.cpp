#include "coords/level.hpp"

#include "coords/describe.hpp"
#include "core/arithmetic.hpp"
#include "core/fail.hpp"

#include <numeric>

namespace lacuna::detail {

Level::Level(const SetOptions& options)
    : stride(options.stride, options.fourth_stride),
      refinement(options.refinement, options.fourth_refinement),
      axes(options.domain.axes()) {
  for (int axis = 0; axis < axes; ++axis) {
    const std::int32_t common = std::gcd(stride[axis], refinement[axis]);
    stride[axis] /= common;
    refinement[axis] /= common;
  }
}

Level Level::after(const char* operation, const Geometry& geometry) const {
  Level output = *this;
  Index4& grows = geometry.is_transposed() ? output.refinement : output.stride;
  Index4& shrinks = geometry.is_transposed() ? output.stride : output.refinement;
  for (int axis = 0; axis < axes; ++axis) {
    const std::int32_t factor = geometry.stride_4d()[axis];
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
  options.stride = stride.first_three();
  options.refinement = refinement.first_three();
  options.fourth_stride = stride[3];
  options.fourth_refinement = refinement[3];
  return options;
}

std::string describe(const Level& level) {
  std::string text;
  for (int axis = 0; axis < level.axes; ++axis) {
    text += (axis == 0 ? "(" : ", ") + std::to_string(level.stride[axis]);
    if (level.refinement[axis] != 1) text += "/" + std::to_string(level.refinement[axis]);
  }
  return text + ")";
}

void check_axes(const char* operation, const Geometry& geometry, int axes) {
  if (geometry.axes() == axes || (geometry.axes() == 3 && geometry.is_pointwise())) return;
  fail(operation, "got a geometry with ", geometry.axes(), " axes for a grid with ", axes,
       axes == 3 ? "; a 4D set needs a domain with four axes"
                 : "; use a 4D layer, or Geometry::submanifold_4d, strided_4d or transposed_4d, "
                   "with a kernel size and stride of 1 on any axis that is to stay as it is");
}

void check_levels(const char* operation, const Level& input, const Geometry& geometry,
                  const Level& target) {
  const Level expected = input.after(operation, geometry);
  if (target == expected) return;
  fail(operation, "got a target of stride ", describe(target), ", expected ", describe(expected),
       ": the input's ", describe(input), geometry.is_transposed() ? " divided by " : " times ",
       describe(geometry.stride_4d(), input.axes),
       ". A set of your own gets its stride from SetOptions::stride and refinement",
       input.axes == 4 ? ", and on the fourth axis from fourth_stride and fourth_refinement" : "");
}

}  // namespace lacuna::detail

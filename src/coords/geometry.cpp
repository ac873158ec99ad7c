#include <lacuna/coords/geometry.hpp>

#include "coords/describe.hpp"
#include "coords/level.hpp"
#include "core/fail.hpp"

#include <algorithm>
#include <cstdlib>
#include <limits>

namespace lacuna {
namespace {

using detail::describe;
using detail::fail;

constexpr std::int64_t int32_max = std::numeric_limits<std::int32_t>::max();

void require_at_least(const char* name, const Index4& values, const Index4& least) {
  for (int axis = 0; axis < 4; ++axis) {
    if (values[axis] < least[axis]) {
      fail("Geometry", "got ", name, " ", values[axis], " on axis ", axis, ", expected at least ",
           least[axis]);
    }
  }
}

std::int64_t output_extent(const Geometry& geometry, int axis, const Axis& input) {
  const std::int64_t extent = input.extent;
  const std::int64_t stride = geometry.stride_4d()[axis];
  if (input.boundary == Boundary::periodic) {
    if (geometry.is_transposed()) return extent * stride;
    if (extent % stride != 0) {
      fail("Geometry", "got stride ", stride, " on axis ", axis,
           ", expected one that divides its periodic extent ", extent);
    }
    return extent / stride;
  }
  if (geometry.support() == Support::floor) return (extent + stride - 1) / stride;

  const std::int64_t window =
      std::int64_t{geometry.dilation_4d()[axis]} * (geometry.kernel_4d()[axis] - 1) + 1;
  const std::int64_t padding = 2 * std::int64_t{geometry.padding_4d()[axis]};
  if (geometry.is_transposed()) {
    return (extent - 1) * stride - padding + window + geometry.output_padding_4d()[axis];
  }
  return extent + padding < window ? 0 : (extent + padding - window) / stride + 1;
}

Support checked_for_striding(Support support) {
  if (support != Support::reached && support != Support::floor) {
    fail("Geometry::strided", "expected Support::reached or Support::floor; ",
         "for the input's own set use Geometry::submanifold");
  }
  return support;
}

}  // namespace

Geometry::Geometry(Index4 kernel, Index4 stride, Index4 padding, Index4 dilation, Support support,
                   int axes)
    : kernel_(kernel),
      stride_(stride),
      padding_(padding),
      dilation_(dilation),
      support_(support),
      axes_(axes) {
  require_at_least("kernel size", kernel, 1);
  require_at_least("stride", stride, 1);
  require_at_least("padding", padding, 0);
  require_at_least("dilation", dilation, 1);
  if (1.0 * kernel[0] * kernel[1] * kernel[2] * kernel[3] > max_taps) {
    fail("Geometry", "got kernel size ", describe(kernel, axes), ", expected at most ", max_taps,
         " taps");
  }
  for (int axis = 0; axis < axes; ++axis) {
    if (std::int64_t{dilation[axis]} * (kernel[axis] - 1) > int32_max) {
      fail("Geometry", "kernel size ", kernel[axis], " with dilation ", dilation[axis], " on axis ",
           axis, " overflows int32");
    }
    if (support == Support::submanifold) padding_[axis] = kernel[axis] / 2 * dilation[axis];
  }
}

Geometry Geometry::as_transposed(Index4 output_padding) const {
  Index4 least;
  for (int axis = 0; axis < 4; ++axis) least[axis] = (1 - dilation_[axis]) * (kernel_[axis] - 1);
  require_at_least("output padding", output_padding, least);
  Geometry geometry = inverse();
  geometry.output_padding_ = output_padding;
  return geometry;
}

Geometry Geometry::submanifold(Index3 kernel, Index3 dilation) {
  return {Index4(kernel, 1), 1, 0, Index4(dilation, 1), Support::submanifold, 3};
}

Geometry Geometry::strided(Index3 kernel, Index3 stride, Index3 padding, Index3 dilation,
                           Support support) {
  return {Index4(kernel, 1),
          Index4(stride, 1),
          Index4(padding, 0),
          Index4(dilation, 1),
          checked_for_striding(support),
          3};
}

Geometry Geometry::transposed(Index3 kernel, Index3 stride, Index3 padding, Index3 output_padding,
                              Index3 dilation) {
  return strided(kernel, stride, padding, dilation).as_transposed(Index4(output_padding, 0));
}

Geometry Geometry::stencil(const std::vector<Index3>& offsets) {
  Index3 radius;
  for (const Index3& offset : offsets) {
    for (int axis = 0; axis < 3; ++axis) {
      if (std::abs(std::int64_t{offset[axis]}) >= max_taps) {
        fail("Geometry", "got the offset ", describe(offset), ", expected a window of at most ",
             max_taps, " cells");
      }
      radius[axis] = std::max(radius[axis], std::abs(offset[axis]));
    }
  }
  std::vector<Index3> taps = offsets;
  for (Index3& tap : taps) tap = {tap[0] + radius[0], tap[1] + radius[1], tap[2] + radius[2]};
  return submanifold({2 * radius[0] + 1, 2 * radius[1] + 1, 2 * radius[2] + 1}).with_taps(taps);
}

Geometry Geometry::cross(Index3 radius) {
  require_at_least("radius", Index4(radius, 0), 0);
  const Geometry window = stencil({radius}).whole_window();
  std::vector<Index3> taps;
  for (std::int32_t index = 0; index < window.taps(); ++index) {
    const Index3 tap = window.tap(index);
    int axes_off_centre = 0;
    for (int axis = 0; axis < 3; ++axis) axes_off_centre += tap[axis] != radius[axis] ? 1 : 0;
    if (axes_off_centre <= 1) taps.push_back(tap);
  }
  return window.with_taps(taps);
}

Geometry Geometry::with_taps(const std::vector<Index3>& taps) const {
  if (axes_ != 3) fail("Geometry", "got a tap set for 4 axes, expected a geometry with 3");
  if (taps.empty()) fail("Geometry", "got an empty tap set, expected at least one tap");
  Geometry chosen = whole_window();
  std::vector<bool> is_taken(chosen.taps());
  bool is_whole = taps.size() == is_taken.size();
  for (std::size_t index = 0; index < taps.size(); ++index) {
    const Index3& tap = taps[index];
    if (!Domain::bounded(kernel()).contains(tap)) {
      fail("Geometry", "got the tap ", describe(tap), ", expected one from 0 to below the kernel ",
           "size ", describe(kernel()));
    }
    const std::size_t place = (tap[0] * kernel_[1] + tap[1]) * kernel_[2] + tap[2];
    if (is_taken[place]) {
      fail("Geometry", "entry ", index, " of the tap set repeats an earlier one, expected ",
           "distinct taps");
    }
    is_taken[place] = true;
    is_whole = is_whole && place == index;
  }
  if (!is_whole) chosen.tap_set_ = std::make_shared<const std::vector<Index3>>(taps);
  return chosen;
}

Geometry Geometry::whole_window() const {
  Geometry whole = *this;
  whole.tap_set_ = nullptr;
  return whole;
}

Index3 Geometry::tap(std::int32_t index) const {
  if (index < 0 || index >= taps()) fail("Geometry", "got tap ", index, " of ", taps());
  if (tap_set_) return (*tap_set_)[index];
  const std::int32_t place = index / kernel_[3];
  return {place / kernel_[2] / kernel_[1], place / kernel_[2] % kernel_[1], place % kernel_[2]};
}

Geometry Geometry::submanifold_4d(Index4 kernel, Index4 dilation) {
  return {kernel, 1, 0, dilation, Support::submanifold, 4};
}

Geometry Geometry::strided_4d(Index4 kernel, Index4 stride, Index4 padding, Index4 dilation,
                              Support support) {
  return {kernel, stride, padding, dilation, checked_for_striding(support), 4};
}

Geometry Geometry::transposed_4d(Index4 kernel, Index4 stride, Index4 padding,
                                 Index4 output_padding, Index4 dilation) {
  return strided_4d(kernel, stride, padding, dilation).as_transposed(output_padding);
}

Geometry Geometry::inverse() const {
  Geometry swapped = *this;
  swapped.is_transposed_ = !is_transposed_;

  return swapped;
}

Domain Geometry::output_domain(const Domain& input) const {
  detail::check_axes("Geometry", *this, input.axes());
  Domain output = input;
  if (support_ == Support::submanifold) return output;
  for (int axis = 0; axis < input.axes(); ++axis) {
    if (input[axis].boundary == Boundary::unbounded) continue;
    const std::int64_t extent = output_extent(*this, axis, input[axis]);
    if (extent < 1 || extent > int32_max) {
      fail("Geometry", "the output extent on axis ", axis, " is ", extent,
           extent < 1 ? ", expected at least 1" : ", which overflows int32", " (input extent ",
           input[axis].extent, ", kernel size ", kernel_[axis], ", stride ", stride_[axis],
           ", padding ", padding_[axis], ", dilation ", dilation_[axis], ")");
    }
    output[axis].extent = static_cast<std::int32_t>(extent);
  }
  return output;
}

bool operator==(const Geometry& a, const Geometry& b) {
  return a.kernel_ == b.kernel_ && a.stride_ == b.stride_ && a.padding_ == b.padding_ &&
         a.dilation_ == b.dilation_ && a.output_padding_4d() == b.output_padding_4d() &&
         a.support() == b.support() && a.is_transposed_ == b.is_transposed_ && a.axes_ == b.axes_ &&
         (a.tap_set_ && b.tap_set_ ? *a.tap_set_ == *b.tap_set_ : a.tap_set_ == b.tap_set_);
}

}  // namespace lacuna

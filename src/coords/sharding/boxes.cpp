#include "coords/sharding/boxes.hpp"

#include "core/arithmetic.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

namespace lacuna::detail {

std::optional<Box> overlap(Box a, const Box& b) {
  for (int i = 0; i < Box::places; ++i) {
    a.low[i] = std::max(a.low[i], b.low[i]);
    a.high[i] = std::min(a.high[i], b.high[i]);
    if (a.low[i] > a.high[i]) return std::nullopt;
  }
  return a;
}

std::int64_t overhang(const Box& inner, const Box& outer) {
  std::int64_t most = 0;
  for (int axis = 0; axis < 4; ++axis) {
    most = std::max({most, outer.low[axis] - inner.low[axis], inner.high[axis] - outer.high[axis]});
  }
  return most;
}

Topology::Topology(const Domain& domain) : axes(domain.axes()) {
  for (int axis = 0; axis < axes; ++axis) {
    if (domain[axis].boundary == Boundary::periodic) periods[axis] = domain[axis].extent;
  }
}

Box Topology::widened(Box box, std::int64_t margin) const {
  for (int axis = 0; axis < axes; ++axis) {
    box.low[axis] -= margin;
    box.high[axis] += margin;
  }
  return box;
}

std::optional<unsigned> Topology::wrap(Box& box) const {
  using Limits = std::numeric_limits<std::int32_t>;
  unsigned cut_axes = 0;
  for (int axis = 0; axis < axes; ++axis) {
    std::int64_t& low = box.low[axis];
    std::int64_t& high = box.high[axis];
    if (const std::int64_t period = periods[axis]; period != 0) {
      const std::int64_t length = high - low + 1;
      low = length >= period ? 0 : (low % period + period) % period;
      high = low + std::min(length, period) - 1;
      if (high >= period) cut_axes |= 1U << axis;
    } else {
      low = std::max<std::int64_t>(low, Limits::min());
      high = std::min<std::int64_t>(high, Limits::max());
    }
    if (low > high) return std::nullopt;
  }
  return cut_axes;
}

Box Topology::piece_of(Box box, unsigned beyond) const {
  for (int axis = 0; axis < axes; ++axis) {
    if ((beyond >> axis & 1) != 0) {
      box.low[axis] = 0;
      box.high[axis] -= periods[axis];
    } else if (periods[axis] != 0) {
      box.high[axis] = std::min(box.high[axis], periods[axis] - 1);
    }
  }
  return box;
}

std::int64_t Topology::gap(const Box& a, const Box& b) const {
  std::int64_t largest = 0;
  for (int axis = 0; axis < axes; ++axis) {
    const std::int64_t up = b.low[axis] - a.high[axis];
    const std::int64_t down = a.low[axis] - b.high[axis];
    const std::int64_t direct = std::max(up, down);
    const std::int64_t round = std::min(up, down) + periods[axis];
    largest = std::max(largest, periods[axis] != 0 ? std::min(direct, round) : direct);
  }
  return largest;
}

Box read_by(Box outputs, const Geometry& geometry, int axes) {
  const Index4 kernel = geometry.kernel_4d();
  const Index4 stride = geometry.stride_4d();
  const Index4 padding = geometry.padding_4d();
  const Index4 dilation = geometry.dilation_4d();
  for (int axis = 0; axis < axes; ++axis) {
    const std::int64_t span = std::int64_t{kernel[axis] - 1} * dilation[axis];
    std::int64_t& low = outputs.low[axis];
    std::int64_t& high = outputs.high[axis];
    if (geometry.is_transposed()) {
      low = -floor_divide(span - padding[axis] - low, stride[axis]);
      high = floor_divide(high + padding[axis], stride[axis]);
    } else {
      low = low * stride[axis] - padding[axis];
      high = high * stride[axis] - padding[axis] + span;
    }
  }
  return outputs;
}

BoxTree::BoxTree(std::vector<Box> boxes, Order order) : boxes_(std::move(boxes)) {
  std::vector<std::size_t> indices(boxes_.size());
  std::iota(indices.begin(), indices.end(), 0);
  nodes_.reserve(2 * indices.size());
  if (!indices.empty()) add_nodes(indices.begin(), indices.end(), order, Box::sample - 1);
}

int BoxTree::halve(Indices first, Indices last, int last_axis) const {
  // The axes take turns, as far as the boxes differ along them.
  int axis = last_axis;
  const auto differs = [&](std::size_t i) {
    return boxes_[i].low[axis] != boxes_[*first].low[axis];
  };
  do {
    axis = (axis + 1) % Box::places;
  } while (axis != last_axis && std::none_of(first, last, differs));
  std::nth_element(first, first + (last - first) / 2, last, [&](std::size_t a, std::size_t b) {
    return boxes_[a].low[axis] < boxes_[b].low[axis];
  });
  return axis;
}

// NOLINTNEXTLINE(misc-no-recursion): each call halves the boxes
std::size_t BoxTree::add_nodes(Indices first, Indices last, Order order, int last_axis) {
  const std::size_t own = nodes_.size();
  nodes_.push_back({boxes_[*first], own + 1, *first});
  if (last - first == 1) return own;
  const int axis = order == Order::sorted ? last_axis : halve(first, last, last_axis);
  const auto middle = first + (last - first) / 2;
  const std::size_t left = add_nodes(first, middle, order, axis);
  const std::size_t right = add_nodes(middle, last, order, axis);
  nodes_[own].bounds = hull(nodes_[left].bounds, nodes_[right].bounds);
  nodes_[own].end = nodes_.size();
  return own;
}

}  // namespace lacuna::detail

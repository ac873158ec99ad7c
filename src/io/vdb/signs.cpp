#include "io/vdb/signs.hpp"

#include <algorithm>

namespace lacuna::detail::vdb {
namespace {

constexpr double most_root_slots = 1 << 21;

Point rounded_down(Point voxel, int bits) {
  for (std::int64_t& index : voxel) index &= -(std::int64_t{1} << bits);
  return voxel;
}

}  // namespace

Signs::Node::Node(int own_level, const Point& own_origin, const Point& own_extents)
    : level(own_level),
      origin(own_origin),
      extents(own_extents),
      slots(extents[0] * extents[1] * extents[2]) {}

std::int64_t Signs::Node::index_of(const Point& voxel) const {
  std::int64_t index = 0;
  for (int axis = 0; axis < 3; ++axis) {
    const std::int64_t place = (voxel[axis] - origin[axis]) >> tile_bits[level];
    if (place < 0 || place >= extents[axis]) return -1;
    index = index * extents[axis] + place;
  }
  return index;
}

Point Signs::Node::origin_of(std::int64_t index) const {
  Point voxel = origin;
  for (int axis = 2; axis >= 0; --axis) {
    voxel[axis] += (index % extents[axis]) << tile_bits[level];
    index /= extents[axis];
  }
  return voxel;
}

Signs::Node& Signs::node_at(int level, const Point& voxel) {
  const Point origin = rounded_down(voxel, tile_bits[level + 1]);
  const std::int64_t edge = 1 << (tile_bits[level + 1] - tile_bits[level]);
  return nodes_[level].try_emplace(origin, level, origin, Point{edge, edge, edge}).first->second;
}

void Signs::add_active(const Point& voxel, bool is_negative) {
  const std::int8_t sign = is_negative ? -1 : 1;
  for (int side = 0; side < 6; ++side) {
    const std::pair<std::int64_t, int> reach = {voxel[side / 2] * (side % 2 == 0 ? -1 : 1), sign};
    farthest_[side] = nodes_[0].empty() ? reach : std::max(farthest_[side], reach);
  }
  Node& leaf = node_at(0, voxel);
  leaf.slots[leaf.index_of(voxel)] = {sign, true};
}

/// It covers the domain on a bounded axis, and the active voxels on any other.
void Signs::add_root() {
  constexpr int bits = tile_bits[root_level];
  Point low;
  Point extents;
  double slots = 1;
  for (int axis = 0; axis < 3; ++axis) {
    const bool is_bounded = domain_[axis].boundary != Boundary::unbounded;
    low[axis] = is_bounded ? 0 : -farthest_[2 * axis].first;
    const std::int64_t high = is_bounded ? domain_[axis].extent - 1 : farthest_[2 * axis + 1].first;
    extents[axis] = (high >> bits) - (low[axis] >> bits) + 1;
    slots *= static_cast<double>(extents[axis]);
  }
  if (slots > most_root_slots) {
    throw Failure(
        "a grid with a signed background spans more than 2^57 voxels; write its distant parts as "
        "separate grids");
  }
  nodes_[root_level].try_emplace({}, root_level, rounded_down(low, bits), extents);
}

int Signs::sign_at(int level, const Point& voxel) const {
  const Node& node = nodes_[level].at(rounded_down(voxel, tile_bits[level + 1]));
  const Slot slot = node.slots[node.index_of(voxel)];
  return level > 0 && slot.is_taken ? sign_at(level - 1, voxel) : slot.sign;
}

/// Breadth first. A tile beside a child takes the sign of a voxel that it touches.
void Signs::spread_in(Node& node) const {
  const std::int64_t edge = std::int64_t{1} << tile_bits[node.level];
  std::vector<std::int64_t> queue;
  for (std::size_t index = 0; index < node.slots.size(); ++index) {
    if (node.slots[index].is_taken) queue.push_back(static_cast<std::int64_t>(index));
  }
  for (std::size_t next = 0; next < queue.size(); ++next) {
    const Slot from = node.slots[queue[next]];
    const Point origin = node.origin_of(queue[next]);
    for (int side = 0; side < 6; ++side) {
      const int axis = side / 2;
      Point beside = origin;
      beside[axis] += side % 2 == 0 ? -edge : edge;
      const std::int64_t index = node.index_of(beside);
      if (index < 0 || !domain_[axis].contains(beside[axis])) continue;
      Slot& slot = node.slots[index];
      if (slot.is_taken || slot.sign != 0) continue;
      Point touched = origin;
      if (side % 2 == 1) touched[axis] += edge - 1;
      slot.sign =
          from.sign != 0 ? from.sign : static_cast<std::int8_t>(sign_at(node.level - 1, touched));
      queue.push_back(index);
    }
  }
}

void Signs::spread() {
  if (nodes_[0].empty()) return;
  add_root();
  for (int level = 0; level <= root_level; ++level) {
    for (auto& [origin, node] : nodes_[level]) {
      spread_in(node);
      if (level == root_level) continue;
      Node& parent =
          level + 1 == root_level ? nodes_[root_level].begin()->second : node_at(level + 1, origin);
      parent.slots[parent.index_of(origin)].is_taken = true;
    }
  }
  const auto is_negative = [](const auto& reach) { return reach.second < 0; };
  if (domain_ == Domain() && std::all_of(farthest_.begin(), farthest_.end(), is_negative))
    far_sign_ = -1;
}

void Signs::for_each_opposite(
    const std::function<void(const Point& origin, int level)>& visit) const {
  for (const auto& level : nodes_) {
    for (const auto& [origin, node] : level) {
      for (std::size_t index = 0; index < node.slots.size(); ++index) {
        const Slot slot = node.slots[index];
        if (slot.is_taken || slot.sign != -far_sign_) continue;
        visit(node.origin_of(static_cast<std::int64_t>(index)), node.level);
      }
    }
  }
}

}  // namespace lacuna::detail::vdb

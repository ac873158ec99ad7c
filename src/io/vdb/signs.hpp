#pragma once

#include <lacuna/coords/domain.hpp>

#include "io/vdb/layout.hpp"

#include <functional>

namespace lacuna::detail::vdb {

/// The signs of the inactive voxels and tiles of a level set. They spread from the active voxels
/// within each node of the tree, and never leave the domain. OpenVDB's own flood fill follows scan
/// lines, which go round the edge of a surface that ends at a wall.
class Signs {
 public:
  explicit Signs(const Domain& domain) : domain_(domain) {}

  void add_active(const Point& voxel, bool is_negative);
  /// Call it once, after the last add_active(). Throws Failure if the voxels lie too far apart.
  void spread();

  /// The sign beyond all nodes, which is negative only for a surface that is turned inside out.
  [[nodiscard]] int far_sign() const { return far_sign_; }
  /// Visits the inactive voxels and tiles that have the other sign.
  void for_each_opposite(const std::function<void(const Point& origin, int level)>& visit) const;

 private:
  struct Slot {
    std::int8_t sign = 0;   ///< 0 until it is known, and for a child
    bool is_taken = false;  ///< by an active voxel or a child
  };
  struct Node {
    int level;
    Point origin;
    Point extents;  ///< in slots
    std::vector<Slot> slots;

    Node(int own_level, const Point& own_origin, const Point& own_extents);
    /// Of the slot that holds a voxel, or -1.
    [[nodiscard]] std::int64_t index_of(const Point& voxel) const;
    [[nodiscard]] Point origin_of(std::int64_t index) const;
  };

  Node& node_at(int level, const Point& voxel);
  void add_root();
  [[nodiscard]] int sign_at(int level, const Point& voxel) const;
  void spread_in(Node& node) const;

  Domain domain_;
  std::array<std::map<Point, Node>, root_level + 1> nodes_;
  /// For each of the six directions, how far the active voxels reach, and the sign of one there.
  std::array<std::pair<std::int64_t, int>, 6> farthest_ = {};
  int far_sign_ = 1;
};

}  // namespace lacuna::detail::vdb

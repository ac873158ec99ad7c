#pragma once

#include <lacuna/coords/domain.hpp>
#include <lacuna/coords/geometry.hpp>

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <vector>

/// To find out which ranks need each other, the host looks only at boxes around their cells.
namespace lacuna::detail {

/// The cells from `low` to `high`, both included. A 3D grid has 0 on the fourth axis.
struct Box {
  static constexpr int sample = 4;  ///< comes after the axes
  static constexpr int places = 5;

  std::array<std::int64_t, places> low = {};
  std::array<std::int64_t, places> high = {};
};

inline Box hull(Box a, const Box& b) {
  for (int i = 0; i < Box::places; ++i) {
    a.low[i] = std::min(a.low[i], b.low[i]);
    a.high[i] = std::max(a.high[i], b.high[i]);
  }
  return a;
}
std::optional<Box> overlap(Box a, const Box& b);
/// The least by which `outer` would have to grow on each side to hold `inner`.
std::int64_t overhang(const Box& inner, const Box& outer);

/// The axes of a grid, and which of them wrap.
struct Topology {
  explicit Topology(const Domain& domain);

  [[nodiscard]] Box widened(Box box, std::int64_t margin) const;
  /// Visits the boxes that hold the same cells within the periods, and within int32.
  template <class Visit>
  void for_each_wrapped(Box box, const Visit& visit) const {
    const std::optional<unsigned> cut_axes = wrap(box);
    for (unsigned beyond = 0; cut_axes && beyond <= *cut_axes; ++beyond) {
      if ((beyond & ~*cut_axes) == 0) visit(piece_of(box, beyond));
    }
  }
  /// The largest distance along an axis between the nearest cells of two wrapped boxes.
  [[nodiscard]] std::int64_t gap(const Box& a, const Box& b) const;

  friend bool operator==(const Topology& a, const Topology& b) {
    return a.axes == b.axes && a.periods == b.periods;
  }

  int axes;
  std::array<std::int64_t, 4> periods = {};  ///< 0 if an axis does not wrap

 private:
  /// Moves a box to start within the periods. Gives a bit for each axis on which it then passes the
  /// period's end, or nothing if no cell is left.
  std::optional<unsigned> wrap(Box& box) const;
  /// The part of such a box that is past the end on the axes of `beyond`, and on no other.
  [[nodiscard]] Box piece_of(Box box, unsigned beyond) const;
};

/// Holds every input cell that outputs in a box read. It is not wrapped.
Box read_by(Box outputs, const Geometry& geometry, int axes);

/// Finds the boxes that overlap another in logarithmic time.
class BoxTree {
 public:
  /// Boxes that are sorted by their places, in any order of the axes, need no sorting here.
  enum class Order { any, sorted };

  BoxTree() = default;
  explicit BoxTree(std::vector<Box> boxes, Order order = Order::any);

  [[nodiscard]] const std::vector<Box>& boxes() const { return boxes_; }

  /// Calls `visit` with the index of each box that passes a test. Any box around such a box must
  /// pass too.
  template <class Test, class Visit>
  void for_each_if(const Test& test, const Visit& visit) const {
    for (std::size_t at = 0; at < nodes_.size();) {
      const Node& node = nodes_[at];
      const bool passes = test(node.bounds);
      if (passes && node.end == at + 1) visit(node.box);
      at = passes ? at + 1 : node.end;
    }
  }

  template <class Visit>
  void for_each_overlap(const Box& box, const Visit& visit) const {
    const auto meets = [&box](const Box& other) {
      bool all = true;
      for (int i = 0; i < Box::places; ++i)
        all = all && other.low[i] <= box.high[i] && box.low[i] <= other.high[i];
      return all;
    };
    for_each_if(meets, visit);
  }

 private:
  /// Each is followed by those below it.
  struct Node {
    Box bounds;
    std::size_t end;  ///< of those
    std::size_t box;  ///< if there are none
  };
  using Indices = std::vector<std::size_t>::iterator;

  /// Puts the lower half of the boxes along the next axis first, and returns that axis.
  [[nodiscard]] int halve(Indices first, Indices last, int last_axis) const;
  std::size_t add_nodes(Indices first, Indices last, Order order, int last_axis);

  std::vector<Box> boxes_;
  std::vector<Node> nodes_;
};

}  // namespace lacuna::detail

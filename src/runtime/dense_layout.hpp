#pragma once

#include "core/arithmetic.hpp"
#include "graph/markers.hpp"

namespace lacuna::detail {

/// Where each value of a sparse tensor lands in a dense one, after any reshapes and transposes.
struct DenseLayout {
  static constexpr int most_rank = RearrangeDenseOp::most_rank;
  static constexpr int most_shuffles = 3;

  /// A transpose that follows a reshape.
  struct Shuffle {
    int rank = 0;
    std::int64_t extents[most_rank] = {};
    std::int64_t strides[most_rank] = {};
  };

  std::int32_t batch_size = 0;
  Index3 extents;
  /// The stretch of values that is held, which is all of them unless ranks share them.
  std::int64_t first = 0;
  std::int64_t size = 0;
  std::int64_t strides[5] = {};  ///< of batch, channel and the axes
  int shuffle_count = 0;
  Shuffle shuffles[most_shuffles] = {};

  [[nodiscard]] LACUNA_INLINE bool contains(const Coordinate& cell) const {
    bool is_inside = cell.batch >= 0 && cell.batch < batch_size;
    for (int axis = 0; axis < 3; ++axis) {
      is_inside = is_inside && cell.position[axis] >= 0 && cell.position[axis] < extents[axis];
    }
    return is_inside;
  }

  /// From `first`, and so outside [0, size) for a value that is not held.
  [[nodiscard]] LACUNA_INLINE std::int64_t offset(const Coordinate& cell, int channel) const {
    std::int64_t at = cell.batch * strides[0] + channel * strides[1];
    for (int axis = 0; axis < 3; ++axis) at += cell.position[axis] * strides[2 + axis];
    for (int i = 0; i < shuffle_count; ++i) {
      std::int64_t rest = at;
      at = 0;
      for (int axis = shuffles[i].rank - 1; axis >= 0; --axis) {
        at += rest % shuffles[i].extents[axis] * shuffles[i].strides[axis];
        rest /= shuffles[i].extents[axis];
      }
    }
    return at - first;
  }
};

struct DenseForm {
  std::vector<std::int64_t> shape;
  DenseLayout layout;
};

struct Graph;

/// Of a dense value whose sparse source lies on this domain. `axes` is 2 for a 2D model. Whatever
/// does not fit throws InvalidArgument, naming the node.
DenseForm dense_form(const Graph& graph, int value, int axes, std::int32_t batch_size,
                     const Domain& domain);

}  // namespace lacuna::detail

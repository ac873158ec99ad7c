#pragma once

#include "graph/graph.hpp"
#include "segment/tiling.hpp"

namespace lacuna::segment {

/// Which cells of each value of a graph its output depends on, within a tile's core.
class ReceptiveField {
 public:
  /// Nothing unless the graph has only convolutions and operations on single rows. Any other, such
  /// as a mean over the whole scan, might read everything.
  static std::optional<ReceptiveField> of(const detail::Graph& graph);

  /// That of the input.
  [[nodiscard]] Reach reach() const;
  /// In the value's own cells. The faces of the core are multiples of the alignment.
  [[nodiscard]] Box needed(int value, const Box& core) const;

 private:
  /// One axis of one value. A core from 0 to below the alignment needs its cells `first` to `last`.
  struct Span {
    std::int64_t stride = 1;  ///< in voxels
    std::int64_t first = Box::far;
    std::int64_t last = -Box::far;
  };

  bool find_strides(const detail::Graph& graph, int axis);
  void find_spans(const detail::Graph& graph, int axis);

  std::array<std::int64_t, 3> alignment_ = {1, 1, 1};
  std::array<std::vector<Span>, 3> spans_;
};

}  // namespace lacuna::segment

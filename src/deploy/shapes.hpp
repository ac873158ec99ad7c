#pragma once

#include "core/arithmetic.hpp"
#include "deploy/graph.hpp"

/// What follows from a Graph and the shapes of its inputs. Whatever does not fit throws
/// InvalidArgument, naming the node.
namespace lacuna::detail {

/// Sets each input's channels from the first convolution that reads them.
void infer_input_channels(Graph& graph);

/// For each value. 0 stands for unknown, and `given` may be empty.
std::vector<std::int32_t> value_channels(const Graph& graph,
                                         const std::vector<std::int32_t>& given);

/// For each set, from those of the inputs.
std::vector<Domain> set_domains(const Graph& graph, std::vector<Domain> domains);

/// The grids that the model was exported for, or none unless it has them all.
std::vector<Domain> exported_grids(const Graph& graph);

/// Where each value of a sparse tensor lands in a dense one, after any reshapes and transposes.
struct DenseLayout {
  static constexpr int most_rank = 8;
  static constexpr int most_shuffles = 3;

  /// A transpose that follows a reshape.
  struct Shuffle {
    int rank = 0;
    std::int64_t extents[most_rank] = {};
    std::int64_t strides[most_rank] = {};
  };

  std::int32_t batch_size = 0;
  Index3 extents;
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
    return at;
  }
};

struct DenseForm {
  std::vector<std::int64_t> shape;
  DenseLayout layout;
};

/// The nodes that make a dense value, from its ScatterDense on.
std::vector<const Node*> dense_chain(const Graph& graph, int value);

/// Of a dense value, whose sparse source has these channels on this domain.
DenseForm dense_form(const Graph& graph, int value, std::int32_t batch_size, std::int32_t channels,
                     const Domain& domain);

/// For example "[1, 256, 180, 180]".
std::string describe(const std::vector<std::int64_t>& shape);

}  // namespace lacuna::detail

// What the ranks of a distributed set must know of each other.

#include "coords/set_state.hpp"
#include "core/draw.hpp"
#include "distributed/collectives.hpp"

namespace lacuna::detail {
namespace {

std::int64_t digest_of(std::initializer_list<Index4> indices) {
  std::uint64_t digest = 0;
  for (const Index4& index : indices) {
    for (int axis = 0; axis < 4; ++axis) digest = draw(digest, index[axis]);
  }
  return static_cast<std::int64_t>(digest);
}

}  // namespace

RowsOfRanks count_rows(const Communicator& ranks, std::int32_t rows, std::int32_t capacity) {
  const Tally counted = tally(ranks, "CoordinateSet", rows, rows < capacity ? 1 : 0);
  return {counted.before, counted.total, counted.digest, counted.most != 0};
}

void agree_on(const char* operation, const SetOptions& options) {
  Index4 boundaries;
  Index4 extents;
  for (int axis = 0; axis < options.domain.axes(); ++axis) {
    const Axis& along = options.domain[axis];
    boundaries[axis] = static_cast<std::int32_t>(along.boundary);
    extents[axis] = along.boundary == Boundary::unbounded ? 0 : along.extent;
  }
  compare(options.communicator, operation, "the domain, batch size or stride",
          {digest_of({boundaries, extents, Index4(options.stride, options.fourth_stride),
                      Index4(options.refinement, options.fourth_refinement), options.batch_size,
                      options.domain.axes()})});
}

void agree_on(const Communicator& ranks, const char* operation, const Geometry& geometry) {
  compare(ranks, operation, "the geometry", {setting_of(geometry).integer});
}

}  // namespace lacuna::detail

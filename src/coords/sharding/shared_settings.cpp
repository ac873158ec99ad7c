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
  RowsOfRanks counted;
  const auto all =
      all_gather(ranks, "CoordinateSet", std::int64_t{rows} * 2 + (rows < capacity ? 1 : 0));
  for (int rank = 0; rank < ranks.size(); ++rank) {
    if (rank == ranks.rank()) counted.first = counted.total;
    counted.total += all[rank] / 2;
    counted.digest = draw(counted.digest, all[rank]);
    counted.has_spare_rows = counted.has_spare_rows || all[rank] % 2 != 0;
  }
  return counted;
}

void agree_on(const char* operation, const SetOptions& options) {
  Index4 boundaries;
  Index4 extents;
  for (int axis = 0; axis < options.domain.axes(); ++axis) {
    const Axis& along = options.domain[axis];
    boundaries[axis] = static_cast<std::int32_t>(along.boundary);
    extents[axis] = along.boundary == Boundary::unbounded ? 0 : along.extent;
  }
  agree(options.communicator, operation, "the domain, batch size or stride",
        {digest_of({boundaries, extents, Index4(options.stride, options.fourth_stride),
                    Index4(options.refinement, options.fourth_refinement), options.batch_size,
                    options.domain.axes()})});
}

void agree_on(const Communicator& ranks, const char* operation, const Geometry& geometry) {
  agree(ranks, operation, "the geometry", {setting_of(geometry).integer});
}

}  // namespace lacuna::detail

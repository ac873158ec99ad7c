#pragma once

#include "coords/bricks.hpp"
#include "coords/fold.hpp"
#include "coords/sharding/neighborhood.hpp"
#include "core/buffer.hpp"
#include "core/origin.hpp"

#include <functional>

/// One rank's cells, in the forms in which it tells others of them. All of these wait for `exec`.
namespace lacuna::detail {

/// A *region* is a cube of 32 cells a side, at one place on any fourth axis.
constexpr int region_shift = 5;

template <class Device>
struct Territory {
  OwnedBricks<Device> owned;  ///< settled
  Fold fold;
  BoxTree boxes;  ///< around the cells of each region, in the order of the regions
  std::vector<std::int64_t> cell_counts;  ///< beside those
  Origin origin;

  [[nodiscard]] const Bricks& bricks() const { return owned.bricks; }
};

/// `cells` must outlive it. They may repeat, and those with a negative batch index are left out.
/// If `before_waiting` waits for `exec` too, the two share one turn on the device.
template <class Device>
std::shared_ptr<const Territory<Device>> survey(const Exec<Device>& exec, const Coordinate* cells,
                                                std::int32_t rows, const Fold& fold,
                                                const std::function<void()>& before_waiting = {});

/// Of a brick along an axis: how far apart its layers of bits are, and the first of them.
LACUNA_INLINE int layer_step(int axis) { return 16 >> 2 * axis; }
LACUNA_INLINE std::uint64_t first_layer(int axis) {
  return axis == 0 ? 0xffffU : (axis == 1 ? 0x000f000f000f000fU : 0x1111111111111111U);
}

/// A Box for kernels, with one value of the batch column. It is not empty.
struct CellBox {
  std::int32_t batch;
  Index3 low;
  Index3 high;

  [[nodiscard]] LACUNA_INLINE int bricks_along(int axis) const {
    return (high[axis] >> 2) - (low[axis] >> 2) + 1;
  }
  /// In row-major order.
  template <class Visit>
  LACUNA_INLINE void for_each_brick(const Visit& visit) const {
    for (std::int32_t x = low[0] >> 2; x <= high[0] >> 2; ++x) {
      for (std::int32_t y = low[1] >> 2; y <= high[1] >> 2; ++y) {
        for (std::int32_t z = low[2] >> 2; z <= high[2] >> 2; ++z)
          visit(Coordinate{batch, {x, y, z}});
      }
    }
  }
  /// For one of those.
  [[nodiscard]] LACUNA_INLINE std::uint64_t cells_in(const Coordinate& brick) const {
    std::uint64_t cells = ~std::uint64_t{0};
    LACUNA_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      std::uint64_t inside = 0;
      LACUNA_UNROLL
      for (int layer = 0; layer < 4; ++layer) {
        const std::int32_t at = brick.position[axis] * 4 + layer;
        const bool is_inside = at >= low[axis] && at <= high[axis];
        inside |= is_inside ? first_layer(axis) << layer * layer_step(axis) : 0;
      }
      cells &= inside;
    }
    return cells;
  }
};

/// Ranks tell each other about cells in bricks. On a surface that is a sixteenth of the records.
struct BrickCells {
  Coordinate brick;
  std::uint64_t cells = 0;  ///< row-major bits
  std::int64_t tag = 0;
};

/// The cells of a territory within boxes, each of which lies in one region. They come box after
/// box, with the tag beside their box if `tags` has any, and else with the rank.
template <class Device>
ByRank<BrickCells> list_within(const Exec<Device>& exec, const char* operation,
                               const Territory<Device>& territory, const ByRank<Box>& boxes,
                               const ByRank<std::int64_t>& tags = {});

/// Bricks on the device, and a launch of 64 indices for each.
struct ListedBricks {
  const BrickCells* bricks;

  [[nodiscard]] LACUNA_INLINE const BrickCells& at(std::int64_t i) const { return bricks[i / 64]; }
  [[nodiscard]] static LACUNA_INLINE std::uint64_t bit(std::int64_t i) {
    return std::uint64_t{1} << i % 64;
  }
  [[nodiscard]] LACUNA_INLINE bool has_cell(std::int64_t i) const {
    return (at(i).cells & bit(i)) != 0;
  }
  /// Within its brick.
  [[nodiscard]] LACUNA_INLINE int cells_before(std::int64_t i) const {
    return count_bits(at(i).cells & (bit(i) - 1));
  }
  [[nodiscard]] LACUNA_INLINE Coordinate cell(std::int64_t i) const {
    const Coordinate& brick = at(i).brick;
    const auto place = static_cast<int>(i % 64);
    return {brick.batch,
            {brick.position[0] * 4 + place / 16, brick.position[1] * 4 + place / 4 % 4,
             brick.position[2] * 4 + place % 4}};
  }
};

}  // namespace lacuna::detail

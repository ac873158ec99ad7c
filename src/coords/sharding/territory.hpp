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

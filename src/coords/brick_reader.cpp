// Reading row by row, a CPU would mispredict a branch at most taps, and wait for each brick in
// turn. So a group of rows goes through three flat loops: list the bricks that the kernels overlap,
// find them, and write an entry for each cell that is there.

#include "coords/brick_reader.hpp"

#include "core/uneven_work.hpp"

#include <algorithm>
#include <array>

namespace lacuna::detail {
namespace {

constexpr int group = Neighbors::group;
constexpr int taps = 27;
constexpr int most_requests = 8 * group;

/// The part of a kernel that lies in one of the 2x2x2 bricks around it.
struct Overlap {
  std::uint64_t cells;
  std::int8_t step[3];    ///< from the first brick to this one
  std::int8_t first_tap;  ///< that the brick's first cell would be
};

struct Overlaps {
  Overlap list[8];
  int count;
};

constexpr int tap_distance(int cell) { return cell / 16 * 9 + cell / 4 % 4 * 3 + cell % 4; }

/// For a kernel that starts at this cell of its first brick.
constexpr Overlaps overlaps_from(int start) {
  Overlap by_brick[8] = {};
  for (int tap = 0; tap < taps; ++tap) {
    const int at[3] = {start / 16 + tap / 9, start / 4 % 4 + tap / 3 % 3, start % 4 + tap % 3};
    const int cell = at[0] % 4 * 16 + at[1] % 4 * 4 + at[2] % 4;
    Overlap& overlap = by_brick[at[0] / 4 * 4 + at[1] / 4 * 2 + at[2] / 4];
    overlap.cells |= std::uint64_t{1} << cell;
    for (int axis = 0; axis < 3; ++axis)
      overlap.step[axis] = static_cast<std::int8_t>(at[axis] / 4);
    overlap.first_tap = static_cast<std::int8_t>(tap - tap_distance(cell));
  }
  Overlaps overlaps{};
  for (const Overlap& overlap : by_brick) {
    if (overlap.cells != 0) overlaps.list[overlaps.count++] = overlap;
  }
  return overlaps;
}

template <class Entry>
constexpr auto for_each_cell(const Entry& entry) {
  std::array<decltype(entry(0)), 64> entries{};
  for (int cell = 0; cell < 64; ++cell) entries[cell] = entry(cell);
  return entries;
}

constexpr auto overlaps_by_start = for_each_cell(overlaps_from);
constexpr auto tap_distances = for_each_cell(tap_distance);

class GroupReader {
 public:
  explicit GroupReader(const Bricks& bricks) : bricks_(bricks) {}

  /// `table` starts at the group's first slot. Returns the taps in use.
  std::uint32_t read(std::int32_t first_row, int rows, std::int32_t* table, std::int64_t pitch) {
    // The hardware's prefetcher cannot follow a line for each tap.
    for (int i = 0; i < 2 * taps; ++i)
      __builtin_prefetch(table + i / 2 * pitch + i % 2 * group / 2, 1);
    const int hits = find(list(first_row, rows));
    for (int tap = 0; tap < taps; ++tap) std::fill_n(table + tap * pitch, group, not_found);
    return write(hits, table, pitch);
  }

 private:
  struct Request {
    std::uint8_t row;  ///< in the group
    std::uint8_t overlap;
  };
  struct Hit {
    Bricks::Brick brick;
    std::uint64_t wanted;
    int row;
    int first_tap;
  };

  int list(std::int32_t first_row, int rows) {
    int count = 0;
    for (int row = 0; row < rows; ++row) {
      int start[3];
      corners_[row] = bricks_.first_brick(first_row + row, start);
      overlaps_[row] = &overlaps_by_start[start[0] * 16 + start[1] * 4 + start[2]];
      for (int i = 0; i < 8; ++i)
        requests_[count + i] = {static_cast<std::uint8_t>(row), static_cast<std::uint8_t>(i)};
      count += overlaps_[row]->count;
    }
    return count;
  }

  int find(int requests) {
    int count = 0;
    for (int i = 0; i < requests; ++i) {
      const int row = requests_[i].row;
      const Overlap& overlap = overlaps_[row]->list[requests_[i].overlap];
      Coordinate key = corners_[row];
      for (int axis = 0; axis < 3; ++axis) key.position[axis] += overlap.step[axis];
      const Bricks::Brick brick = bricks_.find(key);
      hits_[count] = {brick, brick.cells & overlap.cells, row, overlap.first_tap};
      count += hits_[count].wanted != 0 ? 1 : 0;
    }
    return count;
  }

  std::uint32_t write(int hits, std::int32_t* table, std::int64_t pitch) {
    std::uint32_t mask = 0;
    for (int i = 0; i < hits;) {
      Hit& hit = hits_[i];
      const int cell = __builtin_ctzll(hit.wanted);
      const int tap = hit.first_tap + tap_distances[cell];
      table[tap * pitch + hit.row] = bricks_.member(hit.brick, std::uint64_t{1} << cell);
      mask |= 1U << tap;
      hit.wanted &= hit.wanted - 1;
      i += hit.wanted == 0 ? 1 : 0;
    }
    return mask;
  }

  const Bricks bricks_;
  Coordinate corners_[group];
  const Overlaps* overlaps_[group];
  Request requests_[most_requests];
  Hit hits_[most_requests];
};

}  // namespace

void read_bricks_on_host(const Exec<HostDevice>& exec, const Bricks& bricks,
                         const Neighbors& stored, std::int32_t* table, std::uint32_t* masks) {
  constexpr int own_groups = 32;
  const std::int32_t rows = stored.rows.get();
  const std::int64_t groups = ceil_divide(std::int64_t{rows} + Neighbors::overhang, group);
  for_each_uneven(
      exec, "lacuna::KernelMap::write", ceil_divide(groups, own_groups), [&](std::int64_t i, int) {
        GroupReader reader(bricks);
        for (std::int64_t g = i * own_groups; g < std::min(groups, (i + 1) * own_groups); ++g) {
          const auto first = static_cast<std::int32_t>(g * group);
          masks[g] = reader.read(first, std::min(rows - first, group), table + first, stored.pitch);
        }
      });
}

void settle_on_host(const Exec<HostDevice>& exec, const Bricks& bricks) {
  constexpr const char* label = "lacuna::KernelMap::settle";
  constexpr std::int64_t own_rows = 1024;
  const std::int64_t rows = bricks.input_rows.get();
  for_each_index(exec, label, ceil_divide(rows, own_rows), [&](std::int64_t part) {
    std::int32_t owners[own_rows];
    int count = 0;
    for (std::int64_t row = part * own_rows; row < std::min(rows, (part + 1) * own_rows); ++row) {
      owners[count] = static_cast<std::int32_t>(row);
      count += bricks.owner_of[row] == row ? 1 : 0;
    }
    std::int32_t members = 0;
    for (int i = 0; i < count; ++i) {
      Bricks::Brick& brick = bricks.by_owner[owners[i]];
      brick.first = members;
      members += count_bits(brick.cells);
    }
    const std::int32_t first = reserve(bricks.placed, members);
    for (int i = 0; i < count; ++i) bricks.by_owner[owners[i]].first += first;
  });
  for_each_index(exec, label, rows, [&](std::int64_t row) { bricks.settle(1, row); });
}

}  // namespace lacuna::detail

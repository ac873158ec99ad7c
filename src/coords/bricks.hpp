#pragma once

#include <lacuna/core/device.hpp>

#include "coords/neighbors.hpp"
#include "core/fill.hpp"
#include "core/warp.hpp"

#include <cstdint>

namespace lacuna::detail {

/// A *brick* is a cube of 4x4x4 cells, and has a bit for each, in row-major order.
LACUNA_INLINE Coordinate brick_of(Coordinate cell) {
  return {cell.batch, {cell.position[0] >> 2, cell.position[1] >> 2, cell.position[2] >> 2}};
}

LACUNA_INLINE std::uint64_t bit_of(const Coordinate& cell) {
  const Index3& at = cell.position;
  return std::uint64_t{1} << ((at[0] & 3) * 16 + (at[1] & 3) * 4 + (at[2] & 3));
}

/// A source of neighbours for 3x3x3 kernels. The input is hashed as bricks of 4x4x4 cells, each
/// with a bit per cell, so a row needs about three probes rather than 27, and adjacent rows make
/// the same ones. A brick is known by its *owner*, whichever of its rows came first.
struct Bricks {
  struct alignas(16) Brick {
    std::uint64_t cells = 0;  ///< row-major bits
    std::int32_t first = 0;   ///< where its rows start in `members`, in the order of those bits
  };

  HashIndex owners;  ///< its keys are the input's cells, to be compared by brick
  Brick* by_owner;
  std::int32_t* members;
  const Coordinate* output_cells;
  TapRelation relation;
  RowCount input_rows;
  std::int32_t* owner_of;  ///< each input row
  std::int32_t* placed;    ///< counts the members that have room

  static bool suits(const TapRelation& relation) {
    bool is_cube = true;
    for (const AxisRelation& axis : relation.axes)
      is_cube = is_cube && axis.taps == 3 && axis.dilation == 1;
    return is_cube && relation.is_plain;
  }

  [[nodiscard]] static LACUNA_INLINE std::int32_t place_of(const Brick& brick, std::uint64_t bit) {
    return brick.first + count_bits(brick.cells & (bit - 1));
  }
  [[nodiscard]] LACUNA_INLINE std::int32_t& member(const Brick& brick, std::uint64_t bit) const {
    return members[place_of(brick, bit)];
  }

  /// Before read(), two launches in turn must call this for each index below unsettled(). They may
  /// do other work too, since directions() needs neither.
  KOKKOS_INLINE_FUNCTION void settle(int step, std::int64_t index) const {
    const bool is_active = index < input_rows.get();
    if (step == 0) {
      const bool is_owner = is_active && owner_of[index] == index;
      const std::int32_t first = reserve(placed, is_owner ? count_bits(by_owner[index].cells) : 0);
      if (is_owner) by_owner[index].first = first;
    } else if (is_active) {
      member(by_owner[owner_of[index]], bit_of(owners.keys[index])) =
          static_cast<std::int32_t>(index);
    }
  }
  [[nodiscard]] LACUNA_INLINE std::int64_t unsettled() const {
    return round_up<std::int64_t>(input_rows.bound, +warp_size);
  }

  [[nodiscard]] LACUNA_INLINE bool holds(std::uint32_t entry, const HashIndex::Probe& probe,
                                         const Coordinate& key) const {
    return (entry & ~owners.row_mask) == probe.tag &&
           brick_of(owners.keys[entry & owners.row_mask]) == key;
  }

  [[nodiscard]] LACUNA_INLINE Brick find(const Coordinate& key) const {
    for (auto probe = owners.first_probe(key);;
         probe.slot = (probe.slot + HashIndex::step) & owners.slot_mask) {
      const std::uint32_t entry = owners.slots[probe.slot];
      if (entry == HashIndex::empty) return {};
      if (holds(entry, probe, key)) return by_owner[entry & owners.row_mask];
    }
  }

  /// The 2x2x2 bricks around an output row, and where in them its kernel starts.
  struct Block {
    Brick bricks[8];
    int start[3];
  };

  /// The brick in which an output row's kernel starts.
  [[nodiscard]] LACUNA_INLINE Coordinate first_brick(std::int32_t row, int (&start)[3]) const {
    Coordinate corner = output_cells[row];
    LACUNA_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      const std::int64_t first = std::int64_t{corner.position[axis]} * relation.axes[axis].stride -
                                 relation.axes[axis].padding;
      // No brick lies as far out as this limit.
      constexpr std::int64_t limit = 1 << 30;
      corner.position[axis] =
          static_cast<std::int32_t>(larger(-limit, smaller(first >> 2, +limit)));
      start[axis] = static_cast<int>(first & 3);
    }
    return corner;
  }

  [[nodiscard]] LACUNA_INLINE Block block_of(std::int32_t row, Index3 kernel = {3, 3, 3}) const {
    Block block;
    const Coordinate corner = first_brick(row, block.start);
    const auto key = [&](int i) {
      return Coordinate{
          corner.batch,
          {corner.position[0] + i / 4, corner.position[1] + i / 2 % 2, corner.position[2] + i % 2}};
    };
    const int spanned = (block.start[0] + kernel[0] > 4 ? 4 : 0) +
                        (block.start[1] + kernel[1] > 4 ? 2 : 0) +
                        (block.start[2] + kernel[2] > 4 ? 1 : 0);
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
    find_in_step(key, spanned, block.bricks);
#else
    for (int i = 0; i < 8; ++i) {
      if ((i & ~spanned) == 0) block.bricks[i] = find(key(i));
    }
#endif
    return block;
  }

  /// find() for each i with no bit outside `spanned`, so that a GPU thread waits for all at once.
  template <class Key>
  LACUNA_INLINE void find_in_step(const Key& key, int spanned, Brick (&found)[8]) const {
    HashIndex::Probe probes[8];
    std::uint32_t entries[8];
    LACUNA_UNROLL
    for (int i = 0; i < 8; ++i) {
      probes[i] = owners.first_probe(key(i));
      entries[i] = (i & ~spanned) == 0 ? owners.slots[probes[i].slot] : +HashIndex::empty;
    }
    for (bool is_any_open = true; is_any_open;) {
      is_any_open = false;
      LACUNA_UNROLL
      for (int i = 0; i < 8; ++i) {
        if (entries[i] == HashIndex::empty || (entries[i] & ~owners.row_mask) == probes[i].tag)
          continue;
        probes[i].slot = (probes[i].slot + HashIndex::step) & owners.slot_mask;
        entries[i] = owners.slots[probes[i].slot];
        is_any_open = true;
      }
    }
    Coordinate cells[8];
    LACUNA_UNROLL
    for (int i = 0; i < 8; ++i) {
      if (entries[i] == HashIndex::empty) continue;
      cells[i] = owners.keys[entries[i] & owners.row_mask];
      found[i] = by_owner[entries[i] & owners.row_mask];
    }
    LACUNA_UNROLL
    for (int i = 0; i < 8; ++i) {
      // Only a tag that matched by chance needs more.
      if (entries[i] != HashIndex::empty && !(brick_of(cells[i]) == key(i)))
        found[i] = find(key(i));
    }
  }

  /// A plane or a line of a brick.
  struct Part {
    std::uint32_t cells;
    std::int32_t first;
  };

  /// Part `place` of the eight that two bricks, or two planes, have along an axis. The result is
  /// selected, because a computed index would take a Block out of a GPU's registers.
  template <int size, class Whole>
  static LACUNA_INLINE Part part_of(const Whole& low, const Whole& high, int place) {
    using Bits = decltype(low.cells);
    const Bits cells = place < 4 ? low.cells : high.cells;
    const int shift = place % 4 * size;
    return {static_cast<std::uint32_t>(cells >> shift) & ((1U << size) - 1),
            (place < 4 ? low.first : high.first) + count_bits(cells & ((Bits{1} << shift) - 1))};
  }

  static LACUNA_INLINE void find_planes(const Block& block, int t0, Part (&planes)[4]) {
    LACUNA_UNROLL
    for (int i = 0; i < 4; ++i)
      planes[i] = part_of<16>(block.bricks[i], block.bricks[i + 4], block.start[0] + t0);
  }

  /// Calls `visit(first_tap, low, high, start)` for each three taps along the last axis. They lie
  /// from cell `start` on in two adjacent lines.
  template <class Visitor>
  LACUNA_INLINE void for_each_line(std::int32_t row, const Visitor& visit) const {
    const Block block = block_of(row);
    LACUNA_UNROLL
    for (int t0 = 0; t0 < 3; ++t0) {
      Part planes[4];
      find_planes(block, t0, planes);
      LACUNA_UNROLL
      for (int t1 = 0; t1 < 3; ++t1) {
        visit(9 * t0 + 3 * t1, part_of<4>(planes[0], planes[2], block.start[1] + t1),
              part_of<4>(planes[1], planes[3], block.start[1] + t1), block.start[2]);
      }
    }
  }

  LACUNA_INLINE void read(std::int32_t row, int /*first_tap*/, int /*taps*/,
                          std::int32_t (&values)[32]) const {
    for_each_line(row, [&](int first_tap, Part low, Part high, int start) {
      LACUNA_UNROLL
      for (int t2 = 0; t2 < 3; ++t2) {
        const Part cell = part_of<1>(low, high, start + t2);
        values[first_tap + t2] = cell.cells != 0 ? members[cell.first] : +not_found;
      }
    });
  }

  [[nodiscard]] LACUNA_INLINE std::uint32_t directions(std::int32_t row) const {
    std::uint32_t bits = 0;
    for_each_line(row, [&](int first_tap, Part low, Part high, int start) {
      bits |= ((low.cells | high.cells << 4) >> start & 7) << first_tap;
    });
    return bits;
  }
};

template <class Device>
struct OwnedBricks {
  Vector<std::uint32_t, Device> slots;
  Vector<std::uint32_t, Device> storage;
  Bricks bricks;
};

/// They are not yet settled. Of `hashed.input_index` it reads only the keys. Two more regions are
/// filled along with its own.
template <class Device>
OwnedBricks<Device> build_bricks(const Exec<Device>& exec, const Neighbors& hashed,
                                 RowCount input_rows, const Fill (&also)[2]);

}  // namespace lacuna::detail

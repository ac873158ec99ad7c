#pragma once

#include <lacuna/core/device.hpp>

#include "coords/neighbors.hpp"
#include "coords/sharding/cell_masks.hpp"

#include <cstdint>

namespace lacuna::detail {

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

  static bool suits(const TapRelation& relation) {
    bool is_cube = true;
    for (const AxisRelation& axis : relation.axes)
      is_cube = is_cube && axis.taps == 3 && axis.dilation == 1;
    return is_cube && relation.is_plain;
  }

  [[nodiscard]] LACUNA_INLINE std::int32_t& member(const Brick& brick, std::uint64_t bit) const {
    return members[brick.first + count_bits(brick.cells & (bit - 1))];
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

  /// The brick of a 2x2x2 block that holds a cell. A computed index would take the block out of a
  /// GPU's registers.
  static LACUNA_INLINE Brick brick_at(const Brick (&block)[8], int a0, int a1, int a2) {
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
    const auto either = [](int place, Brick low, Brick high) {
      return Brick{place < 4 ? low.cells : high.cells, place < 4 ? low.first : high.first};
    };
    return either(a2, either(a1, either(a0, block[0], block[4]), either(a0, block[2], block[6])),
                  either(a1, either(a0, block[1], block[5]), either(a0, block[3], block[7])));
#else
    return block[(a0 & 4) + (a1 & 4) / 2 + a2 / 4];
#endif
  }

  /// Calls `visit(tap, brick, bit)` for the cell that an output row reads at each tap.
  template <class Visitor>
  LACUNA_INLINE void for_each_tap(std::int32_t row, const Visitor& visit) const {
    Coordinate corner = output_cells[row];
    int start[3];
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
    Brick block[8];
    LACUNA_UNROLL
    for (int i = 0; i < 8; ++i) {
      const Index3 step(i / 4, i / 2 % 2, i % 2);
      if (start[0] < 2 * step[0] || start[1] < 2 * step[1] || start[2] < 2 * step[2]) continue;
      block[i] = find({corner.batch,
                       {corner.position[0] + step[0], corner.position[1] + step[1],
                        corner.position[2] + step[2]}});
    }
    LACUNA_UNROLL
    for (int tap = 0; tap < 27; ++tap) {
      const int a0 = start[0] + tap / 9;
      const int a1 = start[1] + tap / 3 % 3;
      const int a2 = start[2] + tap % 3;
      visit(tap, brick_at(block, a0, a1, a2), bit_of(a0, a1, a2));
    }
  }

  LACUNA_INLINE void read(std::int32_t row, int /*first_tap*/, int /*taps*/,
                          std::int32_t (&values)[32]) const {
    for_each_tap(row, [&](int tap, const Brick& brick, std::uint64_t bit) {
      values[tap] = (brick.cells & bit) != 0 ? member(brick, bit) : +not_found;
    });
  }

  [[nodiscard]] LACUNA_INLINE std::uint32_t directions(std::int32_t row) const {
    std::uint32_t bits = 0;
    for_each_tap(row, [&](int tap, const Brick& brick, std::uint64_t bit) {
      bits |= ((brick.cells & bit) != 0 ? 1U : 0U) << tap;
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

template <class Device>
OwnedBricks<Device> build_bricks(const Exec<Device>& exec, const Neighbors& hashed,
                                 RowCount input_rows);

/// The bricks of some cells, in host memory and in no fixed order. Cells may repeat, and those with
/// a negative batch index are left out. Waits for `exec`.
template <class Device>
std::vector<BrickCells> list_bricks(const Exec<Device>& exec, const Coordinate* cells,
                                    std::int32_t rows);

}  // namespace lacuna::detail

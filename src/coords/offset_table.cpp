#include "coords/offset_table.hpp"

#include "core/buffer.hpp"
#include "core/execution.hpp"

#include <atomic>
#include <limits>

namespace lacuna::detail {
namespace {

constexpr int tile_rows = OffsetTable::tile_rows;
constexpr int block_rows = OffsetTable::block_rows;

/// Writes one tap of a block, and returns its base, which may be OffsetTable::far.
std::uint32_t write_tap(const std::int32_t* sources, int rows, int taps, std::uint16_t* offsets) {
  std::uint32_t lowest = ~0U;  // not_found is the largest of all unsigned rows
  std::int32_t highest = not_found;
  for (int row = 0; row < rows; ++row) {
    lowest = smaller(lowest, static_cast<std::uint32_t>(sources[row]));
    highest = larger(highest, sources[row]);
  }
  std::uint32_t base = 0;
  if (highest != not_found) {
    base = OffsetTable::place_of(lowest - lowest % OffsetTable::stretch_rows) - 1;
    if (OffsetTable::place_of(highest) - base > std::numeric_limits<std::uint16_t>::max())
      return OffsetTable::far;
  }
  for (std::int64_t first = 0; first < rows; first += tile_rows) {
    for (int r = 0; r < tile_rows; ++r) {
      const std::int32_t source = sources[first + r];
      const std::uint32_t is_found = source != not_found ? ~0U : 0;
      offsets[first * taps + r] = (OffsetTable::place_of(source) - base) & is_found;
    }
  }
  return base;
}

}  // namespace

std::shared_ptr<const OffsetTable> make_offset_table(const Neighbors& stored) {
  struct Owned : OffsetTable {
    Owner storage[2];
  };
  const Exec<HostDevice> exec;
  const int taps = stored.taps;
  const std::int64_t rows = round_up(stored.rows.get(), tile_rows);  // the overhang has the rest
  const std::int64_t blocks = ceil_divide<std::int64_t>(rows, block_rows);
  const auto offsets = allocate_buffer<std::uint16_t, HostDevice>(exec, "convolve", rows * taps);
  const auto bases = allocate_buffer<std::uint32_t, HostDevice>(exec, "convolve", blocks * taps);
  std::atomic<std::int64_t> far_blocks{0};
  for_each_index(exec, "lacuna::OffsetTable::write", blocks, [&](std::int64_t block) {
    const std::int64_t first = block * block_rows;
    const auto count = static_cast<int>(smaller<std::int64_t>(block_rows, rows - first));
    std::uint32_t* const own = bases.data + block * taps;
    for (std::int64_t tap = 0; tap < taps; ++tap) {
      own[tap] = write_tap(stored.table + tap * stored.pitch + first, count, taps,
                           offsets.data + first * taps + tap * tile_rows);
      if (own[tap] != OffsetTable::far) continue;
      own[0] = OffsetTable::far;
      ++far_blocks;
      return;
    }
  });
  if (2 * far_blocks > blocks) return std::make_shared<OffsetTable>();
  return std::make_shared<Owned>(
      Owned{{offsets.data, bases.data, far_blocks != 0}, {offsets.owner, bases.owner}});
}

}  // namespace lacuna::detail

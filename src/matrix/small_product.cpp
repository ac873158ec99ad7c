// The pattern of a product of small matrices on a CPU. It is the one that product_plan.cpp finds,
// but no loop here has a length that depends on a single row.

#include "matrix/build_pattern.hpp"
#include "matrix/product_plan.hpp"
#include "matrix/small_pattern.hpp"

#include <algorithm>
#include <array>
#include <cstring>

namespace lacuna::detail {
namespace {

constexpr const char* name = "batched::ProductPlan";

struct SetBits {
  std::uint8_t positions[8];
  std::uint8_t count;
};

constexpr std::array<SetBits, 256> bits_of_byte = [] {
  std::array<SetBits, 256> table = {};
  for (int byte = 0; byte < 256; ++byte) {
    for (std::uint8_t bit = 0; bit < 8; ++bit) {
      if ((byte >> bit & 1) != 0) table[byte].positions[table[byte].count++] = bit;
    }
  }
  return table;
}();

void mask_rows(const SmallPattern a, const SmallPattern b, std::int32_t rows, std::int32_t depth,
               std::uint64_t* masks, std::int32_t* counts) {
  std::uint64_t of_b[BatchLayout::small];
  std::fill_n(of_b, depth, 0);
  std::fill_n(masks, rows, 0);
  for (std::int32_t j = 0; j < b.size; ++j) of_b[b.rows[j]] |= std::uint64_t{1} << b.columns[j];
  for (std::int32_t i = 0; i < a.size; ++i) masks[a.rows[i]] |= of_b[a.columns[i]];
  for (std::int32_t row = 0; row < rows; ++row) counts[row] = count_bits(masks[row]);
}

/// Each byte of a mask writes eight entries, and the next overwrites those that were too many. So
/// they go to the stack first, where they cannot harm another thread's matrix.
void list_entries(const std::uint64_t* masks, std::int32_t first,
                  const PatternState<HostDevice>& c) {
  constexpr std::uint64_t each_byte = 0x0101010101010101;
  std::uint8_t rows[BatchLayout::small * mask_width + 8];
  std::uint8_t columns[BatchLayout::small * mask_width + 8];
  const std::int32_t height = c.layout.rows;
  const std::int32_t width = c.layout.columns;
  std::size_t size = 0;
  for (std::int32_t row = 0; row < height; ++row) {
    const std::uint64_t same_row = each_byte * row;
    std::uint64_t mask = masks[row];
    for (std::int32_t left = 0; left < width; left += 8, mask >>= 8) {
      const SetBits& bits = bits_of_byte[mask & 0xff];
      std::uint64_t positions = 0;
      std::memcpy(&positions, bits.positions, 8);
      positions += each_byte * left;
      std::memcpy(columns + size, &positions, 8);
      std::memcpy(rows + size, &same_row, 8);
      size += bits.count;
    }
  }
  std::copy_n(rows, size, c.small_rows.data + first);
  std::copy_n(columns, size, c.small_columns.data + first);
  std::copy_n(columns, size, c.columns.data + first);
}

}  // namespace

Pattern<HostDevice> small_product(const Exec<HostDevice>& exec, const batched::Shape& shape,
                                  const BatchLayout& a, const BatchLayout& b) {
  const std::int64_t patterns = empty_layout(name, shape).patterns();
  const auto masks = allocate_buffer<std::uint64_t, HostDevice>(exec, name, patterns * a.rows);
  const auto counts = allocate_buffer<std::int32_t, HostDevice>(exec, name, masks.size);
  for_each_index(exec, "lacuna::batched::ProductPlan::masks", patterns, [&](std::int64_t matrix) {
    const std::int64_t top = matrix * a.rows;
    mask_rows({a, matrix}, {b, matrix}, a.rows, b.rows, masks.data + top, counts.data + top);
  });
  const auto c = allocate_pattern<HostDevice>(exec, name, shape, counts);
  for_each_index(exec, "lacuna::batched::ProductPlan::list", patterns, [&](std::int64_t matrix) {
    const std::int64_t top = matrix * a.rows;
    list_entries(masks.data + top, c->offsets.data[top], *c);
  });
  wait_for(exec);
  return BatchAccess::pattern(c);
}

}  // namespace lacuna::detail

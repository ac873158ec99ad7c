#pragma once

#include <lacuna/core/inline.hpp>

#include <cstdint>

namespace lacuna::detail {

/// The pattern of a batch as kernels see it: block CSR, with the rows of one matrix after those of
/// the last. An *entry* is a stored block, and rows and columns count blocks.
struct BatchLayout {
  /// The most rows and columns of a *small* pattern.
  static constexpr std::int32_t small = 256;

  const std::int32_t* offsets = nullptr;        ///< [patterns * rows + 1]
  const std::int32_t* entry_columns = nullptr;  ///< ascending within a row
  const std::uint8_t* small_rows = nullptr;     ///< of each entry, if the pattern is small
  const std::uint8_t* small_columns = nullptr;

  std::int32_t matrices = 0;
  std::int32_t rows = 0;
  std::int32_t columns = 0;
  std::int32_t block_height = 1;
  std::int32_t block_width = 1;
  std::int32_t entries = 0;  ///< a shared pattern's count once
  bool is_shared = false;

  [[nodiscard]] LACUNA_INLINE bool is_small() const { return rows <= small && columns <= small; }
  [[nodiscard]] LACUNA_INLINE std::int32_t block_size() const { return block_height * block_width; }
  [[nodiscard]] LACUNA_INLINE std::int32_t patterns() const { return is_shared ? 1 : matrices; }
  [[nodiscard]] LACUNA_INLINE std::int64_t stored_blocks() const {
    return is_shared ? std::int64_t{entries} * matrices : entries;
  }

  [[nodiscard]] LACUNA_INLINE const std::int32_t* offsets_of(std::int32_t matrix) const {
    return offsets + (is_shared ? 0 : matrix * rows);
  }
  /// Where the values of an entry start.
  [[nodiscard]] LACUNA_INLINE std::int64_t value_index(std::int32_t matrix,
                                                       std::int32_t entry) const {
    return (std::int64_t{is_shared ? entries : 0} * matrix + entry) * block_size();
  }
};

/// The first position in [begin, end) of an ascending list that holds at least `wanted`, or `end`.
LACUNA_INLINE std::int32_t first_at_least(const std::int32_t* list, std::int32_t begin,
                                          std::int32_t end, std::int32_t wanted) {
  while (begin < end) {
    const std::int32_t middle = begin + (end - begin) / 2;
    const bool is_before = list[middle] < wanted;
    begin = is_before ? middle + 1 : begin;
    end = is_before ? end : middle;
  }
  return begin;
}

/// The entry at `column` of the row that `row_offsets` points to, or -1.
LACUNA_INLINE std::int32_t find_entry(const std::int32_t* row_offsets,
                                      const std::int32_t* entry_columns, std::int32_t column) {
  const std::int32_t end = row_offsets[1];
  const std::int32_t entry = first_at_least(entry_columns, row_offsets[0], end, column);
  return entry < end && entry_columns[entry] == column ? entry : -1;
}

/// `y = alpha * sum + beta * y`, without reading `y` if beta is zero.
template <class T, class Destination>
LACUNA_INLINE void store_scaled(Destination& y, T sum, T alpha, T beta) {
  y = beta == T(0) ? alpha * sum : alpha * sum + beta * y;
}

}  // namespace lacuna::detail

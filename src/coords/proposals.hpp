#pragma once

#include <lacuna/core/device.hpp>

#include "coords/fold.hpp"
#include "coords/row_count.hpp"

#include <cstdint>
#include <numeric>

namespace lacuna::detail {

/// Past this many proposals a row, three passes of one axis each need less memory and time.
constexpr std::int64_t most_proposals_at_once = 27;

enum class Cell { none, usual, overflowing };

/// Which cells an input cell proposes.
struct Reach {
  TapRelation relation;
  Domain domain;
  bool is_floor = false;

  /// Only every so many taps land on a coarse cell.
  [[nodiscard]] int spacing(int axis) const {
    const AxisRelation& along = relation.axes[axis];
    return relation.is_transposed ? 1 : along.stride / std::gcd(along.stride, along.dilation);
  }
  [[nodiscard]] int most_along(int axis) const {
    return is_floor ? 1 : ceil_divide(relation.axes[axis].taps, spacing(axis));
  }
  [[nodiscard]] std::int32_t most_per_row() const {
    return most_along(0) * most_along(1) * most_along(2);
  }
};

/// Row r makes the proposals from `r * per_row` on, in the order of their positions.
struct Proposals {
  Reach reach;
  Index3 spacing;
  Index3 most;
  const Coordinate* input;
  RowCount rows;
  std::int32_t per_row;
  std::uint32_t* kept;    ///< a bit for each proposal
  std::int32_t* offsets;  ///< for each word of those, its first output row; then the total

  [[nodiscard]] LACUNA_INLINE std::int64_t total() const {
    return std::int64_t{rows.bound} * per_row;
  }
  [[nodiscard]] LACUNA_INLINE std::int64_t words() const { return ceil_divide(total(), 32); }
  [[nodiscard]] LACUNA_INLINE std::int32_t row_of(std::uint32_t proposal) const {
    return static_cast<std::int32_t>(proposal / per_row);
  }

  /// A proposal's bit is flipped as it enters the hash table, and again if an earlier one takes its
  /// place. Those two may come in either order.
  KOKKOS_INLINE_FUNCTION void flip(std::uint32_t proposal) const {
    Kokkos::atomic_fetch_xor(kept + proposal / 32, 1U << proposal % 32);
  }

  /// Whether an earlier row is known to propose this cell too.
  [[nodiscard]] static LACUNA_INLINE bool is_repeat(std::int32_t /*row*/,
                                                    const Coordinate& /*cell*/) {
    return false;
  }

  /// The position of a cell's `place`th proposal along an axis, if it has so many.
  KOKKOS_INLINE_FUNCTION bool position(int axis, std::int32_t from, int place,
                                       std::int64_t& to) const {
    const AxisRelation& along = reach.relation.axes[axis];
    if (reach.is_floor) {
      to = floor_divide(from, along.stride);
      return true;
    }
    const bool to_fine = reach.relation.is_transposed;
    const std::int64_t first = std::int64_t{place} * spacing[axis];
    const auto end = static_cast<int>(smaller<std::int64_t>(first + spacing[axis], along.taps));
    for (auto step = static_cast<int>(first); step < end; ++step) {
      if (along.follow(to_fine, from, to_fine ? step : along.taps - 1 - step, to))
        return reach.domain[axis].contains(to);
    }
    return false;
  }

  KOKKOS_INLINE_FUNCTION Cell find(std::uint32_t proposal, Coordinate& cell) const {
    cell = input[proposal / per_row];
    std::uint32_t places = proposal % per_row;
    bool fits = true;
    LACUNA_UNROLL
    for (int axis = 2; axis >= 0; places /= most[axis--]) {
      std::int64_t at = 0;
      if (!position(axis, cell.position[axis], static_cast<int>(places % most[axis]), at))
        return Cell::none;
      cell.position[axis] = static_cast<std::int32_t>(at);
      fits = fits && fits_int32(at);
    }
    return fits ? Cell::usual : Cell::overflowing;
  }

  KOKKOS_INLINE_FUNCTION Coordinate operator()(std::uint32_t proposal) const {
    Coordinate cell;
    find(proposal, cell);
    return cell;
  }
};

/// The same proposals without a division, for the usual layers. There a cell proposes a box of
/// cells, whose sides are powers of two.
struct BoxProposals : Proposals {
  /// A position reaches those from `(position * scale + first) >> shift` to the same with `last`.
  struct Span {
    std::int64_t first;
    std::int64_t last;
    std::int32_t scale;
    std::int32_t shift;
    std::int32_t place_bits;

    [[nodiscard]] LACUNA_INLINE std::int64_t end(std::int32_t from, std::int64_t which) const {
      return (std::int64_t{from} * scale + which) >> shift;
    }
  };

  Span spans[3] = {};
  std::int32_t row_shift = 0;

  static bool suits(const Proposals& all) {
    const auto is_power = [](std::int32_t value) { return (value & (value - 1)) == 0; };
    const TapRelation& relation = all.reach.relation;
    for (int axis = 0; axis < 3; ++axis) {
      const AxisRelation& along = relation.axes[axis];
      if (along.period != 0 || along.dilation != 1 || !is_power(all.most[axis])) return false;
      if (!is_power(along.stride) && (all.reach.is_floor || !relation.is_transposed)) return false;
    }
    return true;
  }

  explicit BoxProposals(const Proposals& all) : Proposals(all) {
    for (int axis = 0; axis < 3; ++axis) {
      const AxisRelation& along = reach.relation.axes[axis];
      const std::int64_t padding = along.padding;
      const int shift = lowest_bit(along.stride);
      const int bits = lowest_bit(most[axis]);
      spans[axis] = {padding - along.taps + along.stride, padding, 1, shift, bits};
      if (reach.relation.is_transposed)
        spans[axis] = {-padding, along.taps - 1 - padding, along.stride, 0, bits};
      if (reach.is_floor) spans[axis] = {0, 0, 1, shift, 0};
      row_shift += bits;
    }
  }

  [[nodiscard]] LACUNA_INLINE std::int32_t row_of(std::uint32_t proposal) const {
    return static_cast<std::int32_t>(proposal >> row_shift);
  }

  LACUNA_INLINE bool position(int axis, std::int32_t from, int place, std::int64_t& to) const {
    const Span& span = spans[axis];
    to = span.end(from, span.first) + place;
    return to <= span.end(from, span.last) && (reach.is_floor || reach.domain[axis].contains(to));
  }

  KOKKOS_INLINE_FUNCTION Cell find(std::uint32_t proposal, Coordinate& cell) const {
    cell = input[row_of(proposal)];
    bool exists = true;
    bool fits = true;
    LACUNA_UNROLL
    for (int axis = 2; axis >= 0; proposal >>= spans[axis--].place_bits) {
      std::int64_t at = 0;
      const auto place = static_cast<int>(proposal & (most[axis] - 1));
      exists = position(axis, cell.position[axis], place, at) && exists;
      fits = fits && fits_int32(at);
      cell.position[axis] = static_cast<std::int32_t>(at);
    }
    return !exists ? Cell::none : (fits ? Cell::usual : Cell::overflowing);
  }

  KOKKOS_INLINE_FUNCTION Coordinate operator()(std::uint32_t proposal) const {
    Coordinate cell;
    find(proposal, cell);
    return cell;
  }

  /// Adjacent rows are often neighbours, so a look at the one before spares half of all hashing.
  [[nodiscard]] LACUNA_INLINE bool is_repeat(std::int32_t row, const Coordinate& cell) const {
    if (row == 0) return false;
    const Coordinate before = input[row - 1];
    bool is_inside = before.batch == cell.batch;
    LACUNA_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      const Span& span = spans[axis];
      is_inside = is_inside && cell.position[axis] >= span.end(before.position[axis], span.first) &&
                  cell.position[axis] <= span.end(before.position[axis], span.last);
    }
    return is_inside;
  }
};

/// The same on four axes. It makes each proposal of `others` once for every place on the fourth
/// axis, which is axis 0 of its own reach.
struct FoldedProposals : Proposals {
  Proposals others;
  Fold fold;

  KOKKOS_INLINE_FUNCTION Cell find(std::uint32_t proposal, Coordinate& cell) const {
    const Cell kind = others.find(proposal / most[0], cell);
    std::int64_t at = 0;
    if (kind == Cell::none ||
        !position(0, fold.position(cell.batch), static_cast<int>(proposal % most[0]), at))
      return Cell::none;
    cell.batch = fold.column(fold.sample(cell.batch), at);
    return fold.holds(at) ? kind : Cell::overflowing;
  }

  KOKKOS_INLINE_FUNCTION Coordinate operator()(std::uint32_t proposal) const {
    Coordinate cell;
    find(proposal, cell);
    return cell;
  }
};

}  // namespace lacuna::detail

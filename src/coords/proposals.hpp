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
  std::uint8_t* is_dropped;
  std::int32_t* offsets;  ///< per input row, its first output row; then the total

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

#pragma once

#include <lacuna/coords/lookup.hpp>
#include <lacuna/core/scalar.hpp>

#include "distributed/collectives.hpp"

#include <cmath>
#include <limits>

namespace lacuna::detail {

constexpr std::int32_t on_another_rank = -2;

/// The largest value so far, and its row.
template <class Sum>
struct Best {
  Sum value = 0;
  std::int32_t row = not_found;

  /// Of equal values the earlier stays.
  LACUNA_INLINE void operator+=(const Best& later) {
    const bool is_first_nan = later.value != later.value && value == value;  // NOLINT
    if (later.row != not_found && (row == not_found || later.value > value || is_first_nan)) {
      *this = later;
    }
  }
};

/// Merges each entry over the ranks, in their order. Losers get the row `on_another_rank`.
template <class Sum>
std::vector<Best<Sum>> best_of_ranks(const Communicator& ranks, const char* operation,
                                     std::vector<Best<Sum>> own) {
  // Integers that are ordered as the values are, with NaN highest and both zeros equal.
  using Limits = std::numeric_limits<std::int64_t>;
  const auto order_of = [](const Best<Sum>& best) {
    if (best.row == not_found) return Limits::min();
    if (std::isnan(best.value)) return Limits::max();
    const auto size = bit_cast<std::int64_t>(std::fabs(static_cast<double>(best.value)));
    return best.value < 0 ? -size : size;
  };
  std::vector<std::int64_t> tops(own.size());
  for (std::size_t i = 0; i < own.size(); ++i) tops[i] = order_of(own[i]);
  all_reduce(ranks, operation, tops, Combine::max);

  // The lowest rank with that value wins, and tells its sign.
  const std::int64_t precedence = ranks.size() - ranks.rank();
  std::vector<std::int64_t> winners(own.size());
  for (std::size_t i = 0; i < own.size(); ++i) {
    if (order_of(own[i]) == tops[i])
      winners[i] = 2 * precedence + (std::signbit(own[i].value) ? 1 : 0);
  }
  all_reduce(ranks, operation, winners, Combine::max);

  for (std::size_t i = 0; i < own.size(); ++i) {
    if (tops[i] == Limits::min()) continue;
    const auto size = bit_cast<double>(std::abs(tops[i]));
    own[i] = {static_cast<Sum>(winners[i] % 2 != 0 ? -size : size),
              winners[i] / 2 == precedence ? own[i].row : on_another_rank};
  }
  return own;
}

}  // namespace lacuna::detail

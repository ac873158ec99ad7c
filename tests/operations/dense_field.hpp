#pragma once

#include "operations/reference.hpp"

#include <optional>

namespace lacuna::test {

/// An input with a value at any position, as if it were dense and padded one axis after another.
struct DenseField {
  const Frame::Part& part;
  Walls walls = {};
  Background background = {};
  Index3 reach = 1;  ///< of the search for a sign

  /// Nothing for a cell that counts as inactive.
  [[nodiscard]] std::optional<Values> at(Cell cell) const;

  /// The windows of `target`. `taps` are places in the window of `whole`.
  [[nodiscard]] Windows windows(const Geometry& whole, const std::vector<Index3>& taps,
                                const Cells& target) const;
  /// The same for the cells that `whole` chooses. No taps stand for all of them.
  [[nodiscard]] Windows windows(const Geometry& whole, const std::vector<Index3>& taps = {}) const;
};

/// Each cell has its own row of `weights`, which is [output, tap, input of a group].
Field convolved_per_cell(const Windows& windows, const Field& weights, int taps, int inputs,
                         int groups = 1);

}  // namespace lacuna::test

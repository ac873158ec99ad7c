#pragma once

#include "operations/case.hpp"

/// The loops that several references share. None of them calls an operation of the library.
namespace lacuna::test {

/// Applies a function to each row. For each value there is mapped().
Field mapped_rows(Field field, const std::function<Values(const Values&)>& function);

/// Applies a function to the values of two fields on the same cells. A side that has one channel
/// gives it to every channel of the other.
Field zipped(Field a, const Field& b, const std::function<double(double, double)>& function);

/// `x` on `cells`, with `background` in those that it lacks.
Field placed(const Field& x, const Cells& cells, int channels, double background = 0);

/// The same row in each of `cells`.
Field repeated(const Values& row, const Cells& cells);

/// The sum, mean, maximum or first of some rows, channel by channel. No rows give zeros.
Values reduced(const std::vector<Values>& rows, int channels, Reduction reduction);

/// The cell floor(position / factor).
Cell parent_of(Cell cell, Index3 factor);

/// An active input in the window of an output cell.
struct Tap {
  int index;
  Values row;
};
using Windows = std::map<Cell, std::vector<Tap>>;

/// The window of each cell of `target`, for `x` on `domain`.
Windows windows_of(const Field& x, const Domain& domain, const Geometry& geometry,
                   const Cells& target);

/// The same for the cells that `geometry` chooses.
Windows windows_of(const Field& x, const Domain& domain, const Geometry& geometry);

/// `weights` has a row for each output channel and tap.
Field convolved(const Windows& windows, const Field& weights, const Geometry& geometry,
                int groups = 1);
Field convolved(const Field& x, const Domain& domain, const Field& weights,
                const Geometry& geometry, int groups = 1);

Field pooled_windows(const Windows& windows, int channels, Reduction reduction);

/// A row for each sample of one input.
Field pooled_samples(const Frame& x, std::size_t input, Reduction reduction);

/// Gives each of `cells` the row of its sample.
Field broadcast_samples(const Field& pooled, const Cells& cells);

/// The cells of `domain` that lie in the window of some cell of `target`, active or not.
Cells cells_read(const Domain& domain, const Geometry& geometry, const Cells& target);

/// Reads `x` at a position that is counted in its cells, where cell 0 reaches from 0 to 1.
Values interpolated(const Frame::Part& x, int sample, const std::array<double, 3>& position,
                    Interpolation interpolation);

}  // namespace lacuna::test

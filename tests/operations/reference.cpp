#include "operations/reference.hpp"

#include <set>

namespace lacuna::test {
namespace {

int wrapped(int position, int period) { return (position % period + period) % period; }

/// How far a tap lies from `stride` times the coarser cell.
int offset_of(const Geometry& geometry, int tap, int axis) {
  const Index3 k = geometry.kernel();
  const std::array<int, 3> steps = {tap / (k[1] * k[2]), tap / k[2] % k[1], tap % k[2]};
  return steps.at(axis) * geometry.dilation()[axis] - geometry.padding()[axis];
}

/// The windows that have an active input, as if the output had no bounds.
Windows reached_windows(const Field& x, const Domain& domain, const Geometry& geometry) {
  Windows windows;
  for (const auto& [cell, row] : x) {
    for (int tap = 0; tap < geometry.taps(); ++tap) {
      Cell output = cell;
      bool is_met = true;
      for (int a = 0; a < 3; ++a) {
        const int stride = geometry.stride()[a];
        const int offset = offset_of(geometry, tap, a);
        int& at = output[a + 1];
        is_met = is_met && (geometry.is_transposed() || (at - offset) % stride == 0);
        at = geometry.is_transposed() ? at * stride + offset : (at - offset) / stride;
        if (domain[a].boundary != Boundary::periodic) continue;
        const int period = domain[a].extent;
        at = wrapped(at, geometry.is_transposed() ? period * stride : period / stride);
      }
      if (is_met) windows[output].push_back({tap, row});
    }
  }
  return windows;
}

/// By PyTorch's formulas for the extents.
bool is_within_output(const Cell& cell, const Domain& input, const Geometry& geometry) {
  for (int a = 0; a < 3; ++a) {
    if (input[a].boundary != Boundary::bounded) continue;
    const int reach =
        geometry.dilation()[a] * (geometry.kernel()[a] - 1) + 1 - 2 * geometry.padding()[a];
    const int stride = geometry.stride()[a];
    const int extent = geometry.is_transposed()
                           ? (input[a].extent - 1) * stride + reach + geometry.output_padding()[a]
                           : (input[a].extent - reach) / stride + 1;
    if (cell[a + 1] < 0 || cell[a + 1] >= extent) return false;
  }
  return true;
}

}  // namespace

Field mapped_rows(Field field, const std::function<Values(const Values&)>& function) {
  for (auto& [cell, row] : field) row = function(row);
  return field;
}

Field zipped(Field a, const Field& b, const std::function<double(double, double)>& function) {
  for (auto& [cell, row] : a) {
    const Values& other = b.at(cell);
    if (row.size() == 1) row = Values(other.size(), row.front());
    for (std::size_t c = 0; c < row.size(); ++c) {
      row[c] = function(row[c], other.at(other.size() == 1 ? 0 : c));
    }
  }
  return a;
}

Field placed(const Field& x, const Cells& cells, int channels, double background) {
  Field y;
  for (const Cell& cell : cells) {
    y[cell] = x.count(cell) != 0 ? x.at(cell) : Values(channels, background);
  }
  return y;
}

Field repeated(const Values& row, const Cells& cells) {
  Field y;
  for (const Cell& cell : cells) y[cell] = row;
  return y;
}

Values reduced(const std::vector<Values>& rows, int channels, Reduction reduction) {
  Values result(channels);
  for (int c = 0; c < channels && !rows.empty(); ++c) {
    long double sum = 0;
    double top = rows.front()[c];
    for (const Values& row : rows) {
      sum += row[c];
      top = std::max(top, row[c]);
    }
    if (reduction == Reduction::mean) sum /= static_cast<long double>(rows.size());
    result[c] = reduction == Reduction::max     ? top
                : reduction == Reduction::first ? rows.front()[c]
                                                : static_cast<double>(sum);
  }
  return result;
}

Cell parent_of(Cell cell, Index3 factor) {
  for (int a = 0; a < 3; ++a) {
    cell[a + 1] = static_cast<int>(std::floor(1.0 * cell[a + 1] / factor[a]));
  }
  return cell;
}

Windows windows_of(const Field& x, const Domain& domain, const Geometry& geometry,
                   const Cells& target) {
  Windows reached = reached_windows(x, domain, geometry);
  Windows windows;
  for (const Cell& cell : target) windows[cell] = reached[cell];
  return windows;
}

Windows windows_of(const Field& x, const Domain& domain, const Geometry& geometry) {
  Cells target;
  if (geometry.support() == Support::reached) {
    for (const auto& [cell, taps] : reached_windows(x, domain, geometry)) {
      if (is_within_output(cell, domain, geometry)) target.push_back(cell);
    }
  } else {
    for (const auto& [cell, row] : x) target.push_back(parent_of(cell, geometry.stride()));
  }
  return windows_of(x, domain, geometry, target);
}

Field convolved(const Windows& windows, const Field& weights, const Geometry& geometry,
                int groups) {
  std::vector<Values> filters;
  for (const auto& [cell, row] : weights) filters.push_back(row);
  const int outputs = static_cast<int>(filters.size()) / geometry.taps();
  Field y;
  for (const auto& [cell, taps] : windows) {
    Values& sums = y[cell] = Values(outputs);
    for (const Tap& tap : taps) {
      for (int out = 0; out < outputs; ++out) {
        const Values& filter = filters[out * geometry.taps() + tap.index];
        const std::size_t first = out / (outputs / groups) * filter.size();
        for (std::size_t c = 0; c < filter.size(); ++c) sums[out] += filter[c] * tap.row[first + c];
      }
    }
  }
  return y;
}

Field convolved(const Field& x, const Domain& domain, const Field& weights,
                const Geometry& geometry, int groups) {
  return convolved(windows_of(x, domain, geometry), weights, geometry, groups);
}

Field pooled_windows(const Windows& windows, int channels, Reduction reduction) {
  Field y;
  for (const auto& [cell, taps] : windows) {
    std::vector<Values> rows;
    for (const Tap& tap : taps) rows.push_back(tap.row);
    y[cell] = reduced(rows, channels, reduction);
  }
  return y;
}

Field pooled_samples(const Frame& x, std::size_t input, Reduction reduction) {
  Windows samples;
  for (int b = 0; b < x.batch_size; ++b) samples[{b, 0, 0, 0}] = {};
  for (const auto& [cell, row] : x[input]) samples[{cell[0], 0, 0, 0}].push_back({0, row});
  return pooled_windows(samples, x.channels(input), reduction);
}

Field broadcast_samples(const Field& pooled, const Cells& cells) {
  Field y;
  for (const Cell& cell : cells) y[cell] = pooled.at({cell[0], 0, 0, 0});
  return y;
}

Cells cells_read(const Domain& domain, const Geometry& geometry, const Cells& target) {
  std::set<Cell> cells;
  for (const Cell& output : target) {
    for (int tap = 0; tap < geometry.taps(); ++tap) {
      Cell cell = output;
      for (int a = 0; a < 3; ++a) {
        int& at = cell[a + 1];
        at = at * geometry.stride()[a] + offset_of(geometry, tap, a);
        if (domain[a].boundary == Boundary::periodic) at = wrapped(at, domain[a].extent);
      }
      if (domain.contains({cell[1], cell[2], cell[3]})) cells.insert(cell);
    }
  }
  return {cells.begin(), cells.end()};
}

Values interpolated(const Frame::Part& x, int sample, const std::array<double, 3>& position,
                    Interpolation interpolation) {
  const bool is_nearest = interpolation == Interpolation::nearest;
  Values sums(x.channels);
  double weights = 0;
  for (int corner = 0; corner < (is_nearest ? 1 : 8); ++corner) {
    Cell cell = {sample, 0, 0, 0};
    double weight = 1;
    for (int a = 0; a < 3; ++a) {
      int& at = cell[a + 1];
      at =
          static_cast<int>(std::floor(position.at(a) - (is_nearest ? 0 : 0.5))) + (corner >> a & 1);
      if (!is_nearest) weight *= 1 - std::abs(position.at(a) - (at + 0.5));
      if (x.domain[a].boundary == Boundary::periodic) at = wrapped(at, x.domain[a].extent);
    }
    const auto found = x.field.find(cell);
    if (found == x.field.end()) continue;
    weights += weight;
    for (int c = 0; c < x.channels; ++c) sums[c] += weight * found->second[c];
  }
  if (interpolation == Interpolation::trilinear && weights > 0) {
    for (double& sum : sums) sum /= weights;
  }
  return sums;
}

}  // namespace lacuna::test

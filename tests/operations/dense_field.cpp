#include "operations/dense_field.hpp"

#include <limits>

namespace lacuna::test {
namespace {

template <class Entry>
const Entry& of_channel(const std::vector<Entry>& list, int channel) {
  return list.at(list.size() == 1 ? 0 : channel);
}

std::vector<Index3> places_in(Index3 kernel) {
  std::vector<Index3> places;
  for (int i = 0; i < kernel[0]; ++i) {
    for (int j = 0; j < kernel[1]; ++j) {
      for (int k = 0; k < kernel[2]; ++k) places.emplace_back(i, j, k);
    }
  }
  return places;
}

Cell wrapped(Cell cell, const Domain& domain) {
  for (int a = 0; a < 3; ++a) {
    const int period = domain[a].extent;
    if (domain[a].boundary == Boundary::periodic)
      cell[a + 1] = (cell[a + 1] % period + period) % period;
  }
  return cell;
}

Values nearest_row(const Frame::Part& part, const Cell& cell, Index3 reach) {
  Values nearest;
  int least = std::numeric_limits<int>::max();
  for (const Index3& place : places_in({2 * reach[0] + 1, 2 * reach[1] + 1, 2 * reach[2] + 1})) {
    Cell other = cell;
    int distance = 0;
    for (int a = 0; a < 3; ++a) {
      other[a + 1] += place[a] - reach[a];
      distance += (place[a] - reach[a]) * (place[a] - reach[a]);
    }
    const auto found = part.field.find(wrapped(other, part.domain));
    if (found == part.field.end() || distance >= least) continue;
    least = distance;
    nearest = found->second;
  }
  return nearest;
}

std::optional<Values> beyond(const std::vector<Wall>& face, const std::optional<Values>& image,
                             int channels) {
  if (face.empty()) return std::nullopt;
  bool is_active = image.has_value();
  Values row = image.value_or(Values(channels));
  for (int c = 0; c < channels; ++c) {
    const Wall wall = of_channel(face, c);
    if (wall.kind == Wall::Kind::zero) row[c] = 0;
    if (wall.kind == Wall::Kind::constant) row[c] = wall.value;
    if (wall.kind == Wall::Kind::odd) row[c] = 2 * wall.value - row[c];
    is_active = is_active || wall.kind == Wall::Kind::constant || wall.value != 0;
  }
  return is_active ? std::optional(row) : std::nullopt;
}

}  // namespace

std::optional<Values> DenseField::at(Cell cell) const {
  cell = wrapped(cell, part.domain);
  for (int a = 2; a >= 0; --a) {
    int& position = cell[a + 1];
    if (part.domain[a].contains(position)) continue;
    const Side side = position < 0 ? Side::low : Side::high;
    position = (position < 0 ? 0 : 2 * part.domain[a].extent) - 1 - position;
    return beyond(walls.at(a, side), at(cell), part.channels);
  }
  if (part.field.count(cell) != 0) return part.field.at(cell);
  if (background.is_zero()) return std::nullopt;
  const Values signs =
      background.is_signed() ? nearest_row(part, cell, reach) : Values(part.channels);
  Values row(part.channels);
  for (int c = 0; c < part.channels; ++c)
    row[c] = (signs.at(c) < 0 ? -1 : 1) * of_channel(background.values(), c);
  return row;
}

Windows DenseField::windows(const Geometry& whole, const std::vector<Index3>& taps,
                            const Cells& target) const {
  Windows all;
  for (const Cell& output : target) {
    std::vector<Tap>& window = all[output];
    for (std::size_t tap = 0; tap < taps.size(); ++tap) {
      Cell cell = output;
      bool is_met = true;
      for (int a = 0; a < 3; ++a) {
        const int offset = taps[tap][a] * whole.dilation()[a] - whole.padding()[a];
        const int stride = whole.stride()[a];
        int& position = cell[a + 1];
        is_met = is_met && (!whole.is_transposed() || (position - offset) % stride == 0);
        position =
            whole.is_transposed() ? (position - offset) / stride : position * stride + offset;
      }
      if (const auto row = is_met ? at(cell) : std::nullopt)
        window.push_back({static_cast<int>(tap), *row});
    }
  }
  return all;
}

Windows DenseField::windows(const Geometry& whole, const std::vector<Index3>& taps) const {
  Cells target;
  for (const auto& entry : windows_of(part.field, part.domain, whole))
    target.push_back(entry.first);
  return windows(whole, taps.empty() ? places_in(whole.kernel()) : taps, target);
}

Field convolved_per_cell(const Windows& windows, const Field& weights, int taps, int inputs,
                         int groups) {
  Field y;
  for (const auto& [cell, window] : windows) {
    const Values& own = weights.at(cell);
    const int width = inputs / groups;
    const int outputs = static_cast<int>(own.size()) / (taps * width);
    Values& sums = y[cell] = Values(outputs);
    for (const Tap& tap : window) {
      for (int out = 0; out < outputs; ++out) {
        for (int c = 0; c < width; ++c) {
          sums[out] += own.at((out * taps + tap.index) * width + c) *
                       tap.row.at(out / (outputs / groups) * width + c);
        }
      }
    }
  }
  return y;
}

}  // namespace lacuna::test

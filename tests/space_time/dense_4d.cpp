#include "space_time/dense_4d.hpp"

#include <cmath>

namespace lacuna::test {
namespace {

using Kind = Window::Kind;

int floor_of(int a, int b) { return static_cast<int>(std::floor(1.0 * a / b)); }

void allocate(Grid& grid) {
  const Index4& n = grid.size;
  const std::size_t cells = std::size_t{1} * grid.batch_size * n[0] * n[1] * n[2] * n[3];
  grid.is_active.assign(cells, false);
  grid.values.assign(cells * grid.channels, 0);
  grid.gradient = grid.values;
}

struct Pair {
  std::int64_t input;
  std::int64_t output;
  int tap;
};

/// Slides the window over every cell of the coarser grid. Lists the pairs with an active input.
std::vector<Pair> pairs_of(const Grid& x, const Grid& y, const Window& window, bool is_transposed) {
  const Grid& coarse = is_transposed ? x : y;
  const Grid& fine = is_transposed ? y : x;
  std::vector<Pair> pairs;
  for (std::int64_t own = 0; own < static_cast<std::int64_t>(coarse.is_active.size()); ++own) {
    const Cell4D centre = coarse.cell(own);
    for (int tap = 0; tap < window.taps(); ++tap) {
      Cell4D cell = centre;
      for (int a = 3, rest = tap; a >= 0; rest /= window.kernel[a--]) {
        const int padding = window.kind == Kind::submanifold
                                ? window.kernel[a] / 2 * window.dilation[a]
                                : window.padding[a];
        cell[1 + a] = centre[1 + a] * window.stride[a] - padding +
                      rest % window.kernel[a] * window.dilation[a];
      }
      const std::int64_t other = fine.index(cell);
      const Pair pair = is_transposed ? Pair{own, other, tap} : Pair{other, own, tap};
      if (other >= 0 && x.is_active[pair.input]) pairs.push_back(pair);
    }
  }
  return pairs;
}

}  // namespace

Geometry Window::geometry() const {
  if (kind == Kind::submanifold) return Geometry::submanifold_4d(kernel, dilation);
  if (kind == Kind::transposed)
    return Geometry::transposed_4d(kernel, stride, padding, output_padding, dilation);
  return Geometry::strided_4d(kernel, stride, padding, dilation,
                              kind == Kind::floor ? Support::floor : Support::reached);
}

Cell4D Grid::cell(std::size_t index) const {
  Cell4D at{};
  for (int a = 3; a >= 0; index /= size[a--])
    at[1 + a] = low[a] + static_cast<int>(index % size[a]);
  at[0] = static_cast<int>(index);
  return at;
}

std::int64_t Grid::index(const Cell4D& cell) const {
  std::int64_t place = cell[0];
  for (int a = 0; a < 4; ++a) {
    int at = cell[1 + a] - low[a];
    if (domain[a].boundary == Boundary::periodic) at = (at % size[a] + size[a]) % size[a];
    if (at < 0 || at >= size[a]) return -1;
    place = place * size[a] + at;
  }
  return place;
}

Field4D Grid::field(const Values& array) const {
  Field4D active;
  for (std::size_t i = 0; i < is_active.size(); ++i) {
    if (is_active[i]) active[cell(i)].assign(&array[i * channels], &array[i * channels] + channels);
  }
  return active;
}

Values Dense4D::draw(std::size_t count) {
  Values values(count);
  for (double& value : values)
    value = are_whole_ ? static_cast<double>(random_() % 3) - 1 : random_() / 0x1p31 - 1;
  return values;
}

Values Dense4D::rows_of(const Field4D& field, const Cells4D& cells) {
  Values rows;
  for (const Cell4D& cell : cells)
    rows.insert(rows.end(), field.at(cell).begin(), field.at(cell).end());
  return rows;
}

Grid& Dense4D::input(const Domain& domain, int batch_size, int channels, double density) {
  Grid& x = grids_.emplace_back();
  x.domain = domain;
  x.batch_size = batch_size;
  x.channels = channels;
  for (int a = 0; a < 4; ++a) {
    const bool is_unbounded = domain[a].boundary == Boundary::unbounded;
    x.low[a] = is_unbounded ? -3 : 0;
    x.size[a] = is_unbounded ? 6 : domain[a].extent;
  }
  allocate(x);
  x.values = draw(x.values.size());
  for (auto&& is_active : x.is_active) is_active = random_() / 0x1p32 < density;
  return x;
}

Grid& Dense4D::like(const Grid& x, int channels) {
  Grid& y = grids_.emplace_back(x);
  y.channels = channels;
  allocate(y);
  y.is_active = x.is_active;
  return y;
}

Grid& Dense4D::output_of(const Grid& x, const Window& window, int channels) {
  Grid& y = like(x, channels);
  if (window.kind == Kind::submanifold) return y;
  const bool is_transposed = window.kind == Kind::transposed;
  for (int a = 0; a < 4; ++a) {
    const int n = x.size[a];
    const int s = window.stride[a];
    const int p = window.padding[a];
    const int span = (window.kernel[a] - 1) * window.dilation[a];
    if (x.domain[a].boundary == Boundary::unbounded) {
      y.low[a] = is_transposed ? x.low[a] * s - p : floor_of(x.low[a] - span, s);
      y.size[a] = is_transposed ? n * s + span : (n + span + p) / s + 2;
      continue;
    }
    if (x.domain[a].boundary == Boundary::periodic) {
      y.size[a] = is_transposed ? n * s : n / s;
    } else if (is_transposed) {
      y.size[a] = (n - 1) * s - 2 * p + span + window.output_padding[a] + 1;
    } else {
      y.size[a] = window.kind == Kind::floor ? (n + s - 1) / s : (n + 2 * p - span - 1) / s + 1;
    }
    y.domain[a].extent = y.size[a];
  }
  allocate(y);
  if (window.kind != Kind::floor) {
    for (const Pair& pair : pairs_of(x, y, window, is_transposed)) y.is_active[pair.output] = true;
    return y;
  }
  for (const auto& entry : x.field(x.values)) {
    Cell4D cell = entry.first;
    for (int a = 0; a < 4; ++a) cell[1 + a] = floor_of(cell[1 + a], window.stride[a]);
    y.is_active.at(y.index(cell)) = true;
  }
  return y;
}

Grid& Dense4D::convolve(Grid& x, const Window& window, Array& weights, Array* bias, int outputs,
                        const Grid* back_to) {
  Grid& y = back_to != nullptr ? like(*back_to, outputs) : output_of(x, window, outputs);
  const auto pairs = pairs_of(x, y, window, back_to != nullptr || window.kind == Kind::transposed);
  const auto each_product = [&x, &y, pairs, taps = window.taps()](const auto& visit) {
    for (const Pair& pair : pairs) {
      for (int o = 0; o < y.channels && y.is_active[pair.output]; ++o) {
        for (int c = 0; c < x.channels; ++c) {
          visit(pair.input * x.channels + c, (o * taps + pair.tap) * x.channels + c,
                pair.output * y.channels + o);
        }
      }
    }
  };
  for (std::size_t i = 0; i < y.values.size() && bias != nullptr; ++i)
    y.values[i] = bias->values[i % outputs];
  each_product(
      [&](auto in, auto w, auto out) { y.values[out] += x.values[in] * weights.values[w]; });
  rules_.emplace_back([&x, &y, &weights, bias, each_product] {
    each_product([&](auto in, auto w, auto out) {
      x.gradient[in] += y.gradient[out] * weights.values[w];
      weights.gradient[w] += y.gradient[out] * x.values[in];
    });
    for (std::size_t i = 0; i < y.values.size() && bias != nullptr; ++i) {
      if (y.is_active[i / y.channels]) bias->gradient[i % y.channels] += y.gradient[i];
    }
  });
  return y;
}

Grid& Dense4D::max_pool(Grid& x, const Window& window) {
  Grid& y = output_of(x, window, x.channels);
  std::vector<std::int64_t> winners(y.values.size(), -1);
  for (const Pair& pair : pairs_of(x, y, window, false)) {
    for (int c = 0; c < x.channels; ++c) {
      const std::int64_t in = pair.input * x.channels + c;
      const std::int64_t out = pair.output * x.channels + c;
      if (winners[out] >= 0 && x.values[in] <= y.values[out]) continue;
      winners[out] = in;
      y.values[out] = x.values[in];
    }
  }
  rules_.emplace_back([&x, &y, winners] {
    for (std::size_t i = 0; i < winners.size(); ++i) {
      if (winners[i] >= 0 && y.is_active[i / y.channels]) x.gradient[winners[i]] += y.gradient[i];
    }
  });
  return y;
}

Grid& Dense4D::average_pool(Grid& x, const Window& window) {
  Grid& y = output_of(x, window, x.channels);
  const auto pairs = pairs_of(x, y, window, false);
  Values counts(y.is_active.size());
  for (const Pair& pair : pairs) ++counts[pair.output];
  const auto each_term = [&y, pairs, counts](const auto& visit) {
    for (const Pair& pair : pairs) {
      for (int c = 0; c < y.channels && y.is_active[pair.output]; ++c)
        visit(pair.input * y.channels + c, pair.output * y.channels + c, counts[pair.output]);
    }
  };
  each_term([&](auto in, auto out, double count) { y.values[out] += x.values[in] / count; });
  rules_.emplace_back([&x, &y, each_term] {
    each_term([&](auto in, auto out, double count) { x.gradient[in] += y.gradient[out] / count; });
  });
  return y;
}

Grid& Dense4D::tanh(Grid& x) {
  Grid& y = like(x, x.channels);
  for (std::size_t i = 0; i < y.values.size(); ++i) y.values[i] = std::tanh(x.values[i]);
  rules_.emplace_back([&x, &y] {
    for (std::size_t i = 0; i < y.values.size(); ++i)
      x.gradient[i] += y.gradient[i] * (1 - y.values[i] * y.values[i]);
  });
  return y;
}

Grid& Dense4D::add(Grid& a, Grid& b) {
  REQUIRE(a.is_active == b.is_active);
  Grid& y = like(a, a.channels);
  for (std::size_t i = 0; i < y.values.size(); ++i) y.values[i] = a.values[i] + b.values[i];
  rules_.emplace_back([&a, &b, &y] {
    for (std::size_t i = 0; i < y.values.size(); ++i) {
      a.gradient[i] += y.gradient[i];
      b.gradient[i] += y.gradient[i];
    }
  });
  return y;
}

void Dense4D::backward(Grid& y) {
  y.gradient = draw(y.values.size());
  for (auto rule = rules_.rbegin(); rule != rules_.rend(); ++rule) (*rule)();
}

void check_close(const Values& found, const Values& expected, double tolerance) {
  REQUIRE(found.size() == expected.size());
  double largest = 0;
  for (const double value : expected) largest = std::max(largest, std::abs(value));
  CHECK(largest > 0);
  for (std::size_t i = 0; i < found.size(); ++i) {
    if (std::abs(found[i] - expected[i]) <= tolerance * largest) continue;
    FAIL_CHECK("value " << i << " is " << found[i] << ", off by " << found[i] - expected[i]);
    return;
  }
}

void check_close(const Field4D& found, const Field4D& expected, double tolerance) {
  REQUIRE(found.size() == expected.size());
  Cells4D cells;
  for (const auto& entry : expected) cells.push_back(entry.first);
  check_close(Dense4D::rows_of(found, cells), Dense4D::rows_of(expected, cells), tolerance);
}

}  // namespace lacuna::test

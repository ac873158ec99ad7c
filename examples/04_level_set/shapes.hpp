// Shapes to start from, and to test on.
#pragma once

#include "solver.hpp"

#include <array>
#include <functional>
#include <random>
#include <string>
#include <vector>

namespace level_set {

using Point = std::array<double, 3>;
using Function = std::function<double(const Point&)>;

inline double length(const Point& p) { return std::sqrt(p[0] * p[0] + p[1] * p[1] + p[2] * p[2]); }

/// `value` on the band of `distance`. Each rank looks at every so many planes of the box, which is
/// as good a first ownership as any other.
inline Field fill_band(const Instance& exec, const lacuna::Communicator& ranks,
                       const Function& distance, const Function& value) {
  std::vector<std::int32_t> cells;
  std::vector<double> values;
  for (int x = ranks.rank(); x < box; x += ranks.size()) {
    for (int cell = 0; cell < box * box; ++cell) {
      const int y = cell / box;
      const int z = cell % box;
      const Point p = {x + 0.5, y + 0.5, z + 0.5};
      if (std::fabs(distance(p)) >= band) continue;
      cells.insert(cells.end(), {0, x, y, z});
      values.push_back(value(p));
    }
  }
  const auto upload = [&](auto& host, std::size_t columns) {
    using T = typename std::decay_t<decltype(host)>::value_type;
    const lacuna::Matrix<T> copy("band", values.size(), columns);
    Kokkos::deep_copy(copy,
                      lacuna::Matrix<T, lacuna::HostDevice>(host.data(), values.size(), columns));
    return copy;
  };
  lacuna::SetOptions options{lacuna::Domain::periodic(box)};
  options.communicator = ranks;
  return balance(exec,
                 lacuna::make_sparse_tensor(exec, upload(cells, 4), upload(values, 1), options));
}

/// Two dented drops, a small and a large one, somewhere in the periodic box.
inline Function random_drops(std::int64_t seed) {
  std::mt19937_64 random(seed);
  const auto uniform = [&random] { return static_cast<double>(random() >> 11) * 0x1p-53; };
  struct Drop {
    Point centre;
    double radius;
    Point wave;
    double phase;
  };
  const Point shift = {box * uniform(), box * uniform(), box * uniform()};
  std::vector<Drop> drops;
  for (int i = 0; i < 2; ++i) {
    Drop drop{shift, 4 + 4 * (i + uniform()), {}, 7 * uniform()};
    for (int a = 0; a < 3; ++a) {
      drop.centre[a] += i * box / 2.0;
      drop.wave[a] = 4 * uniform() - 2;
    }
    drops.push_back(drop);
  }
  return [drops](const Point& p) {
    double nearest = far;
    for (const Drop& drop : drops) {
      Point d;
      for (int a = 0; a < 3; ++a)
        d[a] = p[a] - drop.centre[a] - box * std::floor((p[a] - drop.centre[a]) / box + 0.5);
      const double r = length(d);
      if (r > 1.2 * drop.radius + band) continue;
      const double angle =
          (drop.wave[0] * d[0] + drop.wave[1] * d[1] + drop.wave[2] * d[2]) / (r + 1e-9);
      nearest = std::fmin(nearest, r - drop.radius * (1 + 0.2 * std::sin(angle + drop.phase)));
    }
    return nearest;
  };
}

/// `curvature` is exact for the level surface through a point.
struct Shape {
  std::string name;
  Function level;
  Function curvature;
};

inline Point centred(const Point& p) { return {p[0] - 24.3, p[1] - 23.8, p[2] - 24.45}; }

inline Shape ellipsoid(const std::string& name, const Point& radii) {
  const auto over = [radii](const Point& p) {
    return Point{p[0] / radii[0], p[1] / radii[1], p[2] / radii[2]};
  };
  const auto level = [=](const Point& p) { return (length(over(centred(p))) - 1) * radii[0]; };
  const auto curvature = [=](const Point& p) {
    const Point normal = over(over(centred(p)));
    return (std::pow(length(over({1, 1, 1})), 2) -
            std::pow(length(over(normal)) / length(normal), 2)) /
           length(normal);
  };
  return {name, level, curvature};
}

inline Shape torus(double major, double minor) {
  const auto tube = [major](const Point& p) {
    return Point{std::hypot(centred(p)[0], centred(p)[1]) - major, centred(p)[2], 0};
  };
  const auto curvature = [=](const Point& p) {
    const Point t = tube(p);
    return (1 + t[0] / (major + t[0])) / length(t);
  };
  return {"torus", [=](const Point& p) { return length(tube(p)) - minor; }, curvature};
}

inline std::vector<Shape> unseen_shapes() {
  return {ellipsoid("sphere", {6.5, 6.5, 6.5}), ellipsoid("ellipsoid", {8, 11, 6}), torus(13, 4.5)};
}

}  // namespace level_set

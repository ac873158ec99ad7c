#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <random>
#include <vector>

namespace lacuna::examples {

/// A random street along the x axis, and a spinning lidar 1.8 m above its road.
class Street {
 public:
  /// SemanticKITTI's ids.
  enum Label : std::uint32_t {
    car = 10,
    road = 40,
    pavement = 48,
    house = 50,
    crown = 70,
    trunk = 71,
    grass = 72,
    pole = 80
  };
  using Position = std::array<double, 3>;

  struct Return {
    Position position;
    float intensity;
    Label label;
  };

  explicit Street(std::uint32_t seed) : random_(seed) {
    const double middle = between(-2, 2);
    const double kerb = between(5, 7);
    const double verge = kerb + between(2, 4);
    add(road, 0, middle, ground - 1, {200, 2 * kerb, 1});
    for (const double side : {-1.0, 1.0}) {
      const auto y = [&](double distance) { return middle + side * distance; };
      add(pavement, 0, y((kerb + verge) / 2), ground, {200, verge - kerb, 0.15});
      add(grass, 0, y(verge + 50), ground, {200, 100, 0.05});
      for (int lot = -3; lot <= 3; ++lot) {
        const auto x = [&] { return 16 * lot + between(-6, 6); };
        add(house, 16 * lot, y(verge + between(10, 17)), ground,
            {between(8, 14), 10, between(4, 9)});
        add(pole, x(), y(kerb + 0.5), ground, {0.25, 0.25, between(3, 6)});
        add_car(x(), y(kerb - 1.1));
        add_tree(x(), y(verge + between(1, 4)));
      }
    }
  }

  /// One turn of the sensor, which stands at `x`. Its beams span 30 degrees down to 10 up.
  std::vector<Return> sweep(int beams, int steps, double x = 0) {
    const double degree = std::acos(-1.0) / 180;
    std::vector<Return> returns;
    for (int beam = 0; beam < beams; ++beam) {
      const double up = (-30.5 + 41.0 * beam / (beams - 1)) * degree;
      for (int step = 0; step < steps; ++step) {
        const double around = (step + between(0.01, 1)) * 360 / steps * degree;
        shoot({x, 0, 0},
              {std::cos(up) * std::cos(around), std::cos(up) * std::sin(around), std::sin(up)},
              returns);
      }
    }
    return returns;
  }

 private:
  static constexpr double ground = -1.8;
  static constexpr double range = 60;

  /// A box, or for a crown the ellipsoid within it.
  struct Solid {
    Label label;
    Position centre;
    Position reach;
    double reflectance;
  };

  /// The standard distributions differ between libraries; the engine does not.
  double between(double low, double high) { return low + (high - low) * random_() / 0x1p32; }

  void add(Label label, double x, double y, double base, const Position& size) {
    solids_.push_back({label,
                       {x, y, base + size[2] / 2},
                       {size[0] / 2, size[1] / 2, size[2] / 2},
                       between(0.1, 0.6)});
  }

  void add_car(double x, double y) {
    const double length = between(3.8, 4.8);
    add(car, x, y, ground + 0.2, {length, 1.8, 0.7});
    add(car, x - 0.3, y, ground + 0.9, {length / 2, 1.6, 0.6});
  }

  void add_tree(double x, double y) {
    const double width = between(2.5, 5);
    add(trunk, x, y, ground, {0.4, 0.4, 2.5});
    add(crown, x, y, ground + 1.8, {width, width, width});
  }

  static double distance_to(const Solid& solid, const Position& origin, const Position& direction) {
    double enter = 0;
    double leave = HUGE_VAL;
    std::array<double, 3> terms = {0, 0, -1};  // of the ellipsoid's quadratic
    for (int axis = 0; axis < 3; ++axis) {
      const double start = (origin[axis] - solid.centre[axis]) / solid.reach[axis];
      const double speed = direction[axis] / solid.reach[axis];
      enter = std::max(enter, std::min((-1 - start) / speed, (1 - start) / speed));
      leave = std::min(leave, std::max((-1 - start) / speed, (1 - start) / speed));
      terms = {terms[0] + speed * speed, terms[1] + start * speed, terms[2] + start * start};
    }
    if (enter >= leave) return HUGE_VAL;
    if (solid.label != crown) return enter;
    const double discriminant = terms[1] * terms[1] - terms[0] * terms[2];
    return discriminant > 0 ? (-terms[1] - std::sqrt(discriminant)) / terms[0] : HUGE_VAL;
  }

  void shoot(const Position& origin, const Position& direction, std::vector<Return>& returns) {
    double nearest = range;
    const Solid* hit = nullptr;
    for (const Solid& solid : solids_) {
      const double distance = distance_to(solid, origin, direction);
      if (distance < nearest) hit = &solid;
      nearest = std::min(nearest, distance);
    }
    if (hit == nullptr) return;
    // Beams reach some way into leaves.
    nearest += between(-0.02, hit->label == crown ? 0.8 : (hit->label == grass ? 0.3 : 0.02));
    returns.push_back(
        {{origin[0] + nearest * direction[0], nearest * direction[1], nearest * direction[2]},
         static_cast<float>(hit->reflectance + between(-0.1, 0.1)),
         hit->label});
  }

  std::mt19937 random_;
  std::vector<Solid> solids_;
};

}  // namespace lacuna::examples

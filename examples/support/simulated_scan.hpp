#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <map>
#include <random>
#include <vector>

namespace lacuna::examples {

/// Ten sweeps of a 32-beam lidar driving down a street of houses, cars and poles, on CenterPoint's
/// grid: cells of 0.075 x 0.075 x 0.2 m, within 54 m of the sensor and from 5 m below to 3 m above.
class SimulatedScan {
 public:
  using Cell = std::array<std::int32_t, 3>;  ///< z, y, x
  using Point = std::array<float, 5>;        ///< x, y, z, intensity, time lag

  SimulatedScan() {
    build_street();
    for (int sweep = 0; sweep < 10; ++sweep) {
      for (int beam = 0; beam < 32; ++beam) {
        for (int step = 0; step < steps; ++step) shoot(sweep, beam, step);
      }
    }
  }

  /// The last point to fall in each cell.
  [[nodiscard]] const std::map<Cell, Point>& voxels() const { return voxels_; }

 private:
  using Position = std::array<double, 3>;
  struct Box {
    Position low;
    Position high;
    float intensity;
  };

  static constexpr int steps = 1080;
  static constexpr double degree = 3.14159265358979323846 / 180;
  static constexpr double road = -1.8;

  /// The standard distributions differ between libraries; the engine does not.
  double between(double low, double high) { return low + (high - low) * random_() / 0x1p32; }

  void add_box(double x, double y, const Position& size, float intensity) {
    boxes_.push_back(
        {{x, y - size[1] / 2, road}, {x + size[0], y + size[1] / 2, road + size[2]}, intensity});
  }

  void build_street() {
    boxes_.push_back({{-99, -99, road - 1}, {99, 99, road}, 0.1F});
    for (const double side : {-1.0, 1.0}) {
      for (int lot = 0; lot < 7; ++lot) {
        const double x = 16.0 * lot - 56;
        add_box(x, side * between(19, 27), {between(8, 14), 10, between(4, 9)}, 0.4F);
        add_box(x + between(0, 10), side * between(4, 5), {4.4, 1.8, 1.5}, 0.7F);
        add_box(x + between(0, 15), side * 7.5, {0.3, 0.3, 5}, 0.9F);
      }
    }
  }

  static double distance_to(const Box& box, const Position& origin, const Position& direction) {
    double enter = 0;
    double leave = HUGE_VAL;
    for (int axis = 0; axis < 3; ++axis) {
      const double a = (box.low[axis] - origin[axis]) / direction[axis];
      const double b = (box.high[axis] - origin[axis]) / direction[axis];
      enter = std::max(enter, std::min(a, b));
      leave = std::min(leave, std::max(a, b));
    }
    return enter < leave ? enter : HUGE_VAL;
  }

  void shoot(int sweep, int beam, int step) {
    const double up = (-30.5 + 1.33 * beam) * degree;
    const double around = (step + between(0.01, 1)) * 360 / steps * degree;
    const Position origin = {-0.25 * sweep, 0, 0};
    const Position direction = {std::cos(up) * std::cos(around), std::cos(up) * std::sin(around),
                                std::sin(up)};
    double nearest = HUGE_VAL;
    float intensity = 0;
    for (const Box& box : boxes_) {
      const double distance = distance_to(box, origin, direction);
      if (distance < nearest) intensity = box.intensity;
      nearest = std::min(nearest, distance);
    }
    nearest += between(-0.02, 0.02);
    const double x = origin[0] + nearest * direction[0];
    const double y = nearest * direction[1];
    const double z = nearest * direction[2];
    if (!(std::abs(x) < 54 && std::abs(y) < 54 && z >= -5 && z < 3)) return;
    const auto cell = [](double offset, double size) {
      return static_cast<std::int32_t>(offset / size);
    };
    voxels_[{cell(z + 5, 0.2), cell(y + 54, 0.075), cell(x + 54, 0.075)}] = {
        static_cast<float>(x), static_cast<float>(y), static_cast<float>(z), intensity,
        0.05F * static_cast<float>(sweep)};
  }

  std::mt19937 random_{1};
  std::vector<Box> boxes_;
  std::map<Cell, Point> voxels_;
};

}  // namespace lacuna::examples

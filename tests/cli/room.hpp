#pragma once

#include "cli/program.hpp"

#include <array>
#include <cmath>
#include <cstring>
#include <vector>

namespace lacuna::test {

using Record = std::array<float, 4>;

template <class Value>
std::string bytes_of(const std::vector<Value>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Value)};
}

template <class Value>
std::vector<Value> values_in(const std::string& bytes) {
  std::vector<Value> values(bytes.size() / sizeof(Value));
  std::memcpy(values.data(), bytes.data(), values.size() * sizeof(Value));
  return values;
}

/// A floor of class 40 and a wall of class 259, with instance ids, and with point 5 not finite.
struct Room : Scratch {
  std::vector<std::int32_t> classes;

  Room() {
    std::vector<Record> points;
    std::vector<std::int32_t> labels;
    for (int i = 0; i < 400; ++i) {
      const float along = 0.2F * static_cast<float>(i / 2 % 20);
      const float across = 0.2F * static_cast<float>(i / 40 % 10);
      points.push_back(i % 2 == 0 ? Record{along, across, 0, 0.5}
                                  : Record{along, 3, 1 + across, 0.5});
      classes.push_back(i % 2 == 0 ? 40 : 259);
      labels.push_back(classes.back() + (i << 16));
    }
    points[5][3] = NAN;
    classes[5] = 0;
    static_cast<void>(write("scan.bin", bytes_of(points)) + write("scan.label", bytes_of(labels)));
  }

  [[nodiscard]] Outcome train(const std::string& more, int ranks = 0) const {
    return run_program(*this, "train scan.bin --labels=scan.label --voxel-size=0.25 " + more,
                       ranks);
  }
};

}  // namespace lacuna::test

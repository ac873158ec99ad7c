#include "segment/sampler.hpp"

#include "support/catch.hpp"

namespace lacuna::test {

TEST_CASE("training samples of a large survey are compact, and keep their labels") {
  constexpr int length = 2000;
  constexpr int width = 100;
  segment::LabelledScan scan{"strip", {1}, {}};
  for (int x = 0; x < length; ++x) {
    for (int y = 0; y < width; ++y) {
      scan.points.positions.push_back({351000.0 + x, 4821000.0 + y, 600});
      scan.labels.push_back((x * 7 + y * y) % 3);
      scan.points.features.push_back(static_cast<float>(scan.labels.back()));
    }
  }
  segment::Task task;
  task.voxel_size = 1;
  task.fit({scan});
  const segment::Sampler sampler({}, {}, task, {scan});
  for (int step = 0; step < 10; ++step) {
    const auto [batch, channels] = sampler.batch(step);
    CHECK(batch.points.size() == 20000);
    CHECK(std::equal(channels.begin(), channels.end(), batch.points.features.begin()));
    double reach = 0;
    for (const auto& [x, y, z] : batch.points.positions) reach = std::max(reach, std::hypot(x, y));
    // A quarter of the strip reaches 255 from its middle, before it is scaled and shifted.
    CHECK(reach < 255 * 1.05 + 12);
  }
}

}  // namespace lacuna::test

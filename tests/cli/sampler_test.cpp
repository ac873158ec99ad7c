#include "segment/sampler.hpp"

#include "segment/scan_parts.hpp"
#include "support/catch.hpp"

#include <numeric>
#include <set>

namespace lacuna::test {
namespace {

/// A point for each square metre, in an order that has nothing to do with its place. Its feature is
/// its row, and its label follows from that.
segment::LabelledScan strip(std::size_t length, std::size_t first, std::size_t count) {
  constexpr std::size_t width = 100;
  segment::LabelledScan scan{"strip", {1}, {}};
  for (std::size_t row = first; row < first + count; ++row) {
    const std::size_t cell = row * 7919 % (length * width);
    const std::size_t x = cell / width;
    scan.points.positions.push_back(
        {351000.0 + static_cast<double>(x), 4821000.0 + static_cast<double>(cell % width), 600});
    scan.points.features.push_back(static_cast<float>(row));
    scan.labels.push_back(static_cast<std::int32_t>(row % 3));
  }
  return scan;
}

}  // namespace

TEST_CASE("training samples of a large survey are compact, and keep their labels") {
  segment::Task task;
  task.voxel_size = 1;
  task.spreads = {1};
  task.class_ids = {0, 2};
  segment::Recipe recipe;
  recipe.sample_voxels = 10000;
  recipe.jitter = 0;
  segment::PieceStore pieces("");
  for (const segment::Piece& piece : cut_into_pieces(task, strip(2000, 0, 200000), 10000))
    pieces.add(piece, 5);
  segment::Sampler sampler(task, recipe, pieces, 16);
  for (int step = 0; step < 10; ++step) {
    const auto [batch, channels] = sampler.batch_reading_ahead(step);
    CHECK((batch.points.positions == sampler.batch(step).batch.points.positions));
    CHECK(batch.points.size() == 20000);
    const auto is_right = [](std::int32_t channel, float row) {
      return channel == std::array{0, -1, 1}[static_cast<std::size_t>(row) % 3];
    };
    CHECK(std::equal(channels.begin(), channels.end(), batch.points.features.begin(), is_right));
    double reach = 0;
    for (const auto& [x, y, z] : batch.points.positions) reach = std::max(reach, std::hypot(x, y));
    // A quarter of the strip reaches 255 from its middle, before it is scaled and shifted.
    CHECK(reach < 255 * (1 + recipe.scaling) + 12);
  }
}

TEST_CASE("flat ground crosses the borders of voxel layers in training samples") {
  segment::Task task;
  task.voxel_size = 1;
  task.spreads = {1};
  segment::Recipe recipe;
  recipe.batch_size = 1;
  segment::PieceStore pieces("");
  for (const segment::Piece& piece : cut_into_pieces(task, strip(100, 0, 10000), 10000))
    pieces.add(piece, 5);
  const auto count_crossing = [&] {
    const segment::Sampler sampler(task, recipe, pieces, 16);
    int crossing = 0;
    for (int step = 0; step < 20; ++step) {
      std::set<double> layers;
      const segment::LabelledBatch drawn = sampler.batch(step);
      for (const auto& at : drawn.batch.points.positions) layers.insert(std::floor(at[2]));
      crossing += layers.size() > 1 ? 1 : 0;
    }
    return crossing;
  };
  CHECK(count_crossing() >= 18);
  recipe.tilt = 0;
  CHECK(count_crossing() == 0);
}

TEST_CASE("a scan too large to hold is cut into compact parts with each point once") {
  constexpr std::size_t rows = 40000;
  constexpr std::size_t most = 3000;
  for (const bool do_coincide : {false, true}) {
    const auto read = [&](std::size_t first, std::size_t count) {
      CHECK(count <= most);
      segment::LabelledScan range = strip(rows / 100, first, count);
      if (do_coincide) range.points.positions.assign(count, {1, 2, 3});
      if (first == 0) range.points.positions[0][1] = NAN;
      return range;
    };
    std::vector<float> seen;
    segment::for_each_part({rows, read}, most, "", [&](const segment::LabelledScan& part) {
      const segment::Points& points = part.points;
      CHECK(points.size() < 1.3 * most);
      bool is_whole = true;
      double reach = 0;
      for (std::size_t p = 0; p < points.size(); ++p) {
        const auto source = strip(rows / 100, static_cast<std::size_t>(points.features[p]), 1);
        is_whole = is_whole && part.labels[p] == source.labels[0] &&
                   (do_coincide || points.positions[p] == source.points.positions[0]);
        reach = std::max(reach, std::abs(points.positions[p][0] - points.positions[0][0]));
      }
      CHECK(is_whole);
      CHECK(reach <= 100);
      seen.insert(seen.end(), points.features.begin(), points.features.end());
    });
    std::sort(seen.begin(), seen.end());
    std::vector<float> finite_rows(rows - 1);
    std::iota(finite_rows.begin(), finite_rows.end(), 1.0F);
    CHECK((seen == finite_rows));
  }
}

}  // namespace lacuna::test

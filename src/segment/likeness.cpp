#include "segment/likeness.hpp"

#include "io/digest.hpp"
#include "segment/origin.hpp"

#include <map>
#include <numeric>
#include <optional>
#include <sstream>

namespace lacuna::segment {
namespace {

constexpr double block_voxels = Occupancy::block_side;

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  std::ostringstream text;
  text.precision(4);
  (text << ... << parts) << ". --allow-unlike takes the scan as it is";
  throw InvalidArgument(text.str());
}

/// One measure of each finite point.
std::vector<double> values_of(const Task& task, const Points& points, std::size_t which) {
  std::vector<double> values;
  for (std::size_t p = 0; p < points.size(); ++p) {
    if (points.is_finite(p)) values.push_back(task.measure(points, p, which));
  }
  return values;
}

double quantile(std::vector<double>& values, double share) {
  const auto at = values.begin() + std::lround(share * static_cast<double>(values.size() - 1));
  std::nth_element(values.begin(), at, values.end());
  return *at;
}

/// The mean magnitude of values, which follows their unit. Zeros say nothing about that.
struct Size {
  double sum = 0;
  double count = 0;

  void add(double value) {
    sum += std::abs(value);
    count += value != 0 ? 1 : 0;
  }
  [[nodiscard]] double mean() const { return count > 0 ? sum / count : 0; }
};

double size_of(const std::vector<double>& values) {
  Size size;
  for (const double value : values) size.add(value);
  return size.mean();
}

/// A tile may hold a single class, such as dark water.
double least_size(const Task& task, const Points& points, const ClassIds& labels,
                  std::size_t which) {
  Size all;
  std::map<std::int32_t, Size> classes;
  for (std::size_t p = 0; p < points.size(); ++p) {
    if (!points.is_finite(p)) continue;
    all.add(task.measure(points, p, which));
    classes[labels[p]].add(task.measure(points, p, which));
  }
  double least = all.mean();
  for (const auto& [id, size] : classes) {
    if (size.count > all.count / 1000) least = std::min(least, size.mean());
  }
  return least;
}

/// Of the positions, the features and the labels.
std::array<std::int64_t, 3> digests_of(const Task& task, const LabelledScan& scan) {
  const Points& points = scan.points;
  std::optional<Position> origin;
  if (task.sees_place) origin = Position{};
  std::array<detail::Digest, 3> digests;
  for (std::size_t p = 0; p < points.size(); ++p) {
    if (!points.is_finite(p)) continue;
    Position position = points.positions[p];
    if (!origin) origin = position;
    for (int axis = 0; axis < 3; ++axis) position[axis] -= (*origin)[axis];
    digests[0].add(&position, sizeof position);
    digests[1].add(points.features_of(p), points.channels * sizeof(float));
    digests[2].add(&scan.labels[p], sizeof scan.labels[p]);
  }
  return {digests[0].value(), digests[1].value(), digests[2].value()};
}

double fill_of(const Task& task, const Points& points, std::size_t voxels) {
  return static_cast<double>(voxels) /
         static_cast<double>(count_cubes(points, block_voxels * task.voxel_size));
}

std::string conversion_advice(const std::string& column) {
  return "Convert it with --scale=" + column + ":FACTOR or --shift=" + column + ":OFFSET";
}

void require_usual_spacing(const Task& task, const LabelledScan& scan, const Occupancy& occupied) {
  if (!occupied.is_sparser_than(task.usual.fill / Occupancy::margin)) return;
  refuse(scan.name, " occupies ", occupied.fill(),
         " voxels in each block of 8 x 8 x 8 that it touches, but ",
         "the model's scans had at least ", task.usual.fill, ". If it is in another unit, convert ",
         "it with --scale=x:FACTOR,y:FACTOR,z:FACTOR");
}

}  // namespace

Usual usual_by_moments(const Task& task) {
  Usual usual;
  for (std::size_t i = 0; i < task.measures(); ++i) {
    usual.lows.push_back(task.centres[i] - 4 * task.spreads[i]);
    usual.highs.push_back(task.centres[i] + 4 * task.spreads[i]);
    usual.sizes.push_back(std::abs(task.centres[i]) / 8);
  }
  if (task.sees_place) {
    usual.heights = {task.centres[0] - task.spreads[0] - task.voxel_size,
                     task.centres[0] + std::max(task.spreads[0] / 4, task.voxel_size)};
  }
  return usual;
}

void take_in(Task& task, const std::vector<LabelledScan>& scans) {
  Usual& usual = task.usual;
  if (usual.lows.size() != task.measures()) {
    usual.lows = usual.sizes = std::vector(task.measures(), HUGE_VAL);
    usual.highs = std::vector(task.measures(), -HUGE_VAL);
    usual.heights = usual_by_moments(task).heights;
  }
  task.scan_digests.clear();
  for (const LabelledScan& scan : scans) {
    const Points points = task.placed(scan.points);
    for (std::size_t i = 0; i < task.measures(); ++i) {
      std::vector<double> values = values_of(task, points, i);
      usual.lows[i] = std::min(usual.lows[i], quantile(values, 0.001));
      usual.highs[i] = std::max(usual.highs[i], quantile(values, 0.999));
      usual.sizes[i] = std::min(usual.sizes[i], least_size(task, points, scan.labels, i));
      if (!task.sees_place || i != 0) continue;
      usual.heights = {std::min(usual.heights[0], quantile(values, 0.5)),
                       std::max(usual.heights[1], quantile(values, 0.1))};
    }
    const double fill = fill_of(task, scan.points, count_cubes(scan.points, task.voxel_size));
    usual.fill = usual.fill == 0 ? fill : std::min(usual.fill, fill);
    for (const std::int64_t digest : digests_of(task, scan)) task.scan_digests.push_back(digest);
  }
}

void require_usual(const Task& task, const LabelledScan& scan) {
  require_usual(task, scan,
                {scan.points.size(), count_cubes(scan.points, task.voxel_size),
                 count_cubes(scan.points, block_voxels * task.voxel_size)});
}

void require_usual(const Task& task, const LabelledScan& scan, const Occupancy& occupied) {
  require_usual_spacing(task, scan, occupied);
  const Usual& usual = task.usual;
  const Points points = task.placed(scan.points);
  // From the last, since a scan in map coordinates has the wrong heights too.
  for (std::size_t i = task.measures(); i-- > 0;) {
    std::vector<double> values = values_of(task, points, i);
    const auto count = static_cast<double>(values.size());
    const double margin = std::max(usual.highs[i] - usual.lows[i], task.spreads[i]) / 10;
    const auto outside = std::count_if(values.begin(), values.end(), [&](double value) {
      return value < usual.lows[i] - margin || value > usual.highs[i] + margin;
    });
    const auto require = [&](bool holds, const std::string& name, const std::string& advice) {
      if (holds && static_cast<double>(outside) <= count / 10) return;
      const double mean = std::accumulate(values.begin(), values.end(), 0.0) / count;
      double squares = 0;
      for (const double value : values) squares += (value - mean) * (value - mean);
      refuse("the ", name, " of ", scan.name, " has mean ", mean, " and standard deviation ",
             std::sqrt(squares / count), ", but the model's scans had ", task.centres[i], " and ",
             task.spreads[i], ". ", advice);
    };
    if (task.sees_place && i + 1 == task.measures()) {
      require(true, "distance from the origin",
              task.centres_scans
                  ? "Cut it into tiles of their size, or train a new model, which takes any size"
                  : "Move its sensor to the origin with --shift=x:OFFSET,y:OFFSET,z:OFFSET, or "
                    "train a new model without --sensor-frame");
    } else if (task.sees_place && i == 0) {
      require(task.centres_scans || (quantile(values, 0.5) >= usual.heights[0] &&
                                     quantile(values, 0.1) <= usual.heights[1]),
              "height", "Move it with --shift=z:OFFSET");
    } else {
      const std::string& name = task.feature_columns[i - task.first_feature()];
      const double size = size_of(values);
      const bool is_unset_flag = size == 0 && std::abs(task.centres[i]) <= task.spreads[i];
      require(size >= usual.sizes[i] / 4 || is_unset_flag, name, conversion_advice(name));
    }
  }
}

void require_same_reading(const Task& task, const LabelledScan& scan) {
  const auto now = digests_of(task, scan);
  const char* changed = nullptr;
  for (std::size_t at = 0; at < task.scan_digests.size(); at += now.size()) {
    const auto is_same = [&](int part) { return now[part] == task.scan_digests[at + part]; };
    if (is_same(0) && is_same(1) && is_same(2)) return;
    if (is_same(0)) changed = is_same(1) ? "labels" : "features";
    if (!is_same(0) && is_same(1) && is_same(2)) changed = "positions";
  }
  if (changed == nullptr) return;
  refuse("the model was trained on ", scan.name, " with other ", changed,
         ". Resume with the labels, columns, --scale and --shift of that run");
}

}  // namespace lacuna::segment

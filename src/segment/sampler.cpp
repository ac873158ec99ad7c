#include "segment/sampler.hpp"

#include "core/draw.hpp"
#include "core/fail.hpp"
#include "segment/origin.hpp"

#include <algorithm>
#include <utility>

namespace lacuna::segment {
namespace {

constexpr int samples_per_batch = 2;
constexpr double voxels_per_sample = 10000;
constexpr double voxels_per_piece = 6 * voxels_per_sample;
constexpr double most_scaling = 0.05;

/// A network can tell a point's place from how its coarse voxels fall, unless they fall every way.
Position most_shift(const Task& task) {
  constexpr double coarsest_stride = 16;
  const double size = task.voxel_size;
  if (task.sees_place) return {size, size, size / 2};
  const double half = coarsest_stride * size / 2;
  return {half, half, half};
}

std::int32_t channel_of(const Task& task, std::int32_t id, const std::string& scan) {
  if (task.ignores(id)) return -1;
  const auto found = std::lower_bound(task.class_ids.begin(), task.class_ids.end(), id);
  if (found == task.class_ids.end() || *found != id) {
    detail::fail("train", "the labels of ", scan, " have class ", id, ", which the model does not");
  }
  return static_cast<std::int32_t>(found - task.class_ids.begin());
}

}  // namespace

Sampler::Sampler(const Instance& exec, const Communicator& ranks, const Task& task,
                 std::vector<LabelledScan> scans)
    : voxel_size_(task.voxel_size), most_shift_(most_shift(task)), seed_(task.seed) {
  for (LabelledScan& scan : scans) {
    Source whole;
    whole.points.channels = scan.points.channels;
    for (std::size_t p = 0; p < scan.points.size(); ++p) {
      if (!scan.points.is_finite(p)) continue;
      whole.points.add(scan.points, p, scan.points.positions[p]);
      whole.channels.push_back(channel_of(task, scan.labels[p], scan.name));
    }
    const std::string name = std::exchange(scan, {}).name;
    if (!task.sees_place || task.centres_scans) centre(whole.points);
    const double voxels = count_voxels(exec, ranks, whole.points, voxel_size_, name);
    if (task.sees_place) {
      add_wedges(whole, voxels);
    } else {
      add_pieces(std::move(whole));
    }
  }
}

void Sampler::add_wedges(const Source& whole, double voxels) {
  const Points& points = whole.points;
  std::vector<std::pair<double, std::size_t>> angles(points.size());
  for (std::size_t p = 0; p < points.size(); ++p)
    angles[p] = {std::atan2(points.positions[p][1], points.positions[p][0]), p};
  std::sort(angles.begin(), angles.end());
  Source& source = sources_.emplace_back();
  source.points.channels = points.channels;
  for (const auto& [angle, p] : angles) {
    source.points.add(points, p, points.positions[p]);
    source.channels.push_back(whole.channels[p]);
  }
  source.wedge_points =
      std::ceil(static_cast<double>(angles.size()) * std::min(voxels_per_sample / voxels, 1.0));
}

void Sampler::add_pieces(Source whole) {
  centre(whole.points);
  const Points& points = whole.points;
  const auto voxels = static_cast<double>(count_cubes(points, voxel_size_));
  if (voxels <= voxels_per_piece) return add_wedges(whole, voxels);

  double excess = 0;
  for (const Position& position : points.positions)
    excess += std::abs(position[0]) - std::abs(position[1]);
  const int longer_axis = excess >= 0 ? 0 : 1;
  std::vector<std::pair<double, std::size_t>> order(points.size());
  for (std::size_t p = 0; p < points.size(); ++p) order[p] = {points.positions[p][longer_axis], p};
  std::sort(order.begin(), order.end());
  std::array<Source, 2> halves;
  for (std::size_t i = 0; i < order.size(); ++i) {
    const std::size_t p = order[i].second;
    Source& half = halves[2 * i / order.size()];
    half.points.channels = points.channels;
    half.points.add(points, p, points.positions[p]);
    half.channels.push_back(whole.channels[p]);
  }
  whole = {};
  order = decltype(order)();
  for (Source& half : halves) add_pieces(std::move(half));
}

LabelledBatch Sampler::batch(std::int64_t step) const {
  const std::uint64_t key = detail::draw(seed_, step);
  std::uint64_t drawn = 0;
  const auto pick = [&](std::size_t count) { return detail::draw(key, drawn++) % count; };
  const auto within = [&](double bound) { return bound * detail::draw_signed(key, drawn++); };

  LabelledBatch result;
  result.batch.size = samples_per_batch;
  result.batch.points.channels = sources_.front().points.channels;
  for (int sample = 0; sample < samples_per_batch; ++sample) {
    const Source& source = sources_[pick(sources_.size())];
    const std::size_t first = pick(source.points.size());
    const double angle = within(std::acos(-1.0));
    const double mirror = pick(2) == 0 ? 1 : -1;
    const double scale = 1 + within(most_scaling);
    const double cosine = scale * std::cos(angle);
    const double sine = scale * std::sin(angle);
    const Position shift = {within(most_shift_[0]), within(most_shift_[1]), within(most_shift_[2])};
    for (std::size_t i = 0; i < source.wedge_points; ++i) {
      const std::size_t p = (first + i) % source.points.size();
      const auto [x, y, z] = source.points.positions[p];
      result.batch.points.add(source.points, p,
                              {cosine * x - sine * y + shift[0],
                               mirror * (sine * x + cosine * y) + shift[1], scale * z + shift[2]});
      result.batch.samples.push_back(sample);
      result.channels.push_back(source.channels[p]);
    }
  }
  return result;
}

}  // namespace lacuna::segment

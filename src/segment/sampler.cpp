#include "segment/sampler.hpp"

#include "core/draw.hpp"
#include "core/fail.hpp"

#include <algorithm>

namespace lacuna::segment {
namespace {

constexpr int samples_per_batch = 2;
constexpr double voxels_per_sample = 10000;
constexpr double most_scaling = 0.05;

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
    : voxel_size_(task.voxel_size), seed_(task.seed) {
  for (LabelledScan& scan : scans) {
    const Points points = task.placed(std::move(scan.points));
    const double voxels = count_voxels(exec, ranks, points, voxel_size_, scan.name);
    std::vector<std::pair<double, std::size_t>> angles;
    for (std::size_t p = 0; p < points.size(); ++p) {
      if (points.is_finite(p))
        angles.emplace_back(std::atan2(points.positions[p][1], points.positions[p][0]), p);
    }
    std::sort(angles.begin(), angles.end());
    Source& source = sources_.emplace_back();
    source.points.channels = points.channels;
    for (const auto& [angle, p] : angles) {
      source.points.add(points, p, points.positions[p]);
      source.channels.push_back(channel_of(task, scan.labels[p], scan.name));
    }
    source.wedge_points =
        std::ceil(static_cast<double>(angles.size()) * std::min(voxels_per_sample / voxels, 1.0));
    scan = {};
  }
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
    const std::array<double, 3> shift = {within(voxel_size_), within(voxel_size_),
                                         within(voxel_size_ / 2)};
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

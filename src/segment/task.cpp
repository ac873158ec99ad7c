#include "segment/task.hpp"

#include <lacuna/autodiff/operations.hpp>
#include <lacuna/ops/distribution.hpp>

#include "core/buffer.hpp"
#include "core/fail.hpp"
#include "nn/state_checks.hpp"

#include <algorithm>
#include <set>

namespace lacuna::segment {
namespace {

using namespace lacuna::detail;

std::array<double, Task::measures> measure(const Point& point) {
  const auto [x, y, z] = point.position;
  return {z, point.intensity, std::sqrt(x * x + y * y)};
}

PointCloud<> cloud_of(const Instance& exec, const Communicator& ranks, const Batch& batch,
                      double voxel_size) {
  std::vector<double> positions;
  positions.reserve(3 * batch.points.size());
  for (const Point& point : batch.points) {
    positions.insert(positions.end(), point.position.begin(), point.position.end());
  }
  const auto held = upload<DefaultDevice>(exec, "segment", positions);
  const auto samples = upload<DefaultDevice>(exec, "segment", batch.samples);
  return {exec, Matrix<const double>(held.data, batch.points.size(), 3),
          VoxelGrid{{voxel_size, voxel_size, voxel_size}, {}, {}, batch.size, ranks},
          Vector<const std::int32_t>(samples.data, samples.size)};
}

Task parse(const nn::State& state) {
  constexpr const char* operation = "segment";
  if (state.count("class_ids") == 0)
    fail(operation, "`lacuna train` did not write this: entry 'class_ids' is missing");
  const auto list = [&](const char* name) {
    return EntryForm{{static_cast<std::int64_t>(entry_of(operation, state, name).size())}, true};
  };
  const EntryForm per_measure{{Task::measures}, false};
  check_form(operation, state,
             {{"voxel_size", {}},
              {"class_ids", list("class_ids")},
              {"ignored_ids", list("ignored_ids")},
              {"feature_centres", per_measure},
              {"feature_spreads", per_measure},
              {"seed", {{}, true}}});
  Task task{state.at("voxel_size").values<double>().front(),
            state.at("class_ids").values<std::int32_t>(),
            state.at("ignored_ids").values<std::int32_t>(),
            state.at("feature_centres").values<double>(),
            state.at("feature_spreads").values<double>(),
            state.at("seed").values<std::int64_t>().front()};
  const auto require = [&](bool holds, const char* entry) {
    if (!holds) fail(operation, "entry '", entry, "' is out of range");
  };
  require(task.voxel_size > 0 && std::isfinite(task.voxel_size), "voxel_size");
  const ClassIds& ids = task.class_ids;
  require(!ids.empty() && ids.front() >= 0 && std::is_sorted(ids.begin(), ids.end()), "class_ids");
  for (int i = 0; i < Task::measures; ++i) {
    require(std::isfinite(task.centres[i]), "feature_centres");
    require(task.spreads[i] > 0, "feature_spreads");
  }
  return task;
}

}  // namespace

Task Task::for_scans(const std::vector<LabelledScan>& scans, double voxel_size,
                     ClassIds ignored_ids, std::int64_t seed) {
  const std::set<std::int32_t> ignored(ignored_ids.begin(), ignored_ids.end());
  Task task{voxel_size,
            {},
            {ignored.begin(), ignored.end()},
            std::vector<double>(measures),
            std::vector<double>(measures),
            seed};
  std::set<std::int32_t> ids;
  double count = 0;
  for (const LabelledScan& scan : scans) {
    for (std::size_t p = 0; p < scan.points.size(); ++p) {
      if (!scan.points[p].is_finite()) continue;
      if (ignored.count(scan.labels[p]) == 0) ids.insert(scan.labels[p]);
      const auto values = measure(scan.points[p]);
      ++count;
      for (int i = 0; i < measures; ++i) {  // Welford's update
        const double deviation = values[i] - task.centres[i];
        task.centres[i] += deviation / count;
        task.spreads[i] += deviation * (values[i] - task.centres[i]);
      }
    }
  }
  // A measure that never varied in training must not be magnified later.
  for (double& spread : task.spreads)
    spread = spread > 1e-12 * count ? std::sqrt(spread / count) : 1;
  if (ids.size() < 2 || ids.size() > most_classes) {
    fail("train", "the labels have ", ids.size(), " classes that are not ignored, expected 2 to ",
         most_classes);
  }
  task.class_ids.assign(ids.begin(), ids.end());
  return task;
}

Task Task::in(const Checkpoint& checkpoint) {
  return blaming(checkpoint, "extras", [&] { return parse(checkpoint.extras); });
}

nn::State Task::state() const {
  return {{"voxel_size", single(voxel_size)},      {"class_ids", nn::Array(class_ids)},
          {"ignored_ids", nn::Array(ignored_ids)}, {"feature_centres", nn::Array(centres)},
          {"feature_spreads", nn::Array(spreads)}, {"seed", single(seed)}};
}

bool Task::ignores(std::int32_t id) const {
  return std::find(ignored_ids.begin(), ignored_ids.end(), id) != ignored_ids.end();
}

Variable<float> score_points(const Instance& exec, const Communicator& ranks,
                             nn::Module<float>& network, const Task& task, const Batch& whole) {
  const Batch batch{own_share(whole.points, ranks), own_share(whole.samples, ranks), whole.size};
  std::vector<float> values;
  values.reserve(Task::features * batch.points.size());
  for (const Point& point : batch.points) {
    const auto measured = measure(point);
    for (int i = 0; i < Task::measures; ++i) {
      values.push_back(static_cast<float>((measured[i] - task.centres[i]) / task.spreads[i]));
    }
    values.push_back(1);
  }
  const PointCloud<> cloud = cloud_of(exec, ranks, batch, task.voxel_size);
  const auto held = upload<DefaultDevice>(exec, "segment", values);
  const SparseTensor<float> features(cloud.points(),
                                     Matrix<float>(held.data, batch.points.size(), Task::features));
  const SparseTensor<float> voxels = voxelize(exec, features, cloud);
  const Variable<float> scores =
      network(exec, ranks.is_distributed() ? balance(exec, voxels) : voxels);
  if (scores.channels() != static_cast<std::int32_t>(task.class_ids.size())) {
    fail("segment", "the network has ", scores.channels(), " outputs, but entry 'class_ids' has ",
         task.class_ids.size());
  }
  return devoxelize(exec, scores, cloud);
}

std::int64_t count_voxels(const Instance& exec, const Communicator& ranks, const Points& points,
                          double voxel_size, const std::string& name) {
  try {
    return cloud_of(exec, ranks, {own_share(points, ranks), {}, 1}, voxel_size)
        .voxels()
        .global_rows(exec);
  } catch (const InvalidArgument& error) {
    throw InvalidArgument(name + ": " + error.what());
  }
}

}  // namespace lacuna::segment

#include "cli/runner.hpp"

#include "core/buffer.hpp"
#include "distributed/collectives.hpp"

namespace lacuna::cli {

using namespace detail;

Runner::Runner(const Frames& frames, const Frame& frame, ScalarType scalar,
               const EngineOptions& options, bool counts_on_device)
    : engine_(Instance(), frames.model(), scalar, options, Sharing::in_stretches),
      is_2d_(frames.model().axes() == 2),
      preprocessing_(frames.are_raw_points() ? frames.model().preprocessing() : std::nullopt),
      scalar_(scalar),
      allows_unlike_(options.allows_unlike) {
  for (const Voxels& voxels : frame) {
    const auto cells = upload<DefaultDevice>(Instance(), "infer", voxels.cells);
    const auto features = upload<DefaultDevice>(Instance(), "infer", voxels.features);
    inputs_.push_back({cells,
                       features,
                       {voxels.columns != 0 ? cells.data : nullptr, features.data, voxels.rows,
                        voxels.columns, voxels.channels}});
  }
  if (counts_on_device && !preprocessing_) {
    counts_ = allocate_buffer<std::int32_t, DefaultDevice>(Instance(), "infer",
                                                           static_cast<std::int64_t>(frame.size()));
  }
}

std::vector<RawInput> Runner::inputs(double share) {
  std::vector<RawInput> all;
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    RawInput& raw = all.emplace_back(inputs_[i].whole);
    const auto rows = static_cast<std::int32_t>(share * static_cast<double>(raw.rows));
    if (counts_.data == nullptr) {
      raw.rows = rows;
      continue;
    }
    if (share != counted_share_)
      upload_bytes<DefaultDevice>(Instance(), &rows, counts_.data + i, sizeof rows);
    raw.count = counts_.data + i;
  }
  counted_share_ = share;
  return all;
}

PointFrame Runner::point_frame(const Preprocessing& preprocessing, double share) const {
  const RawInput& whole = inputs_.front().whole;
  const auto rows = static_cast<std::int64_t>(share * static_cast<double>(whole.rows));
  const AnyMatrix<double, DefaultDevice> points{static_cast<const double*>(whole.features), rows,
                                                whole.channels, whole.channels, 1};
  // A few of a scan's points may well be unlike the whole.
  return {Instance(),
          preprocessing,
          {points, {}},
          scalar_,
          {allows_unlike_ || share < 1, engine_.ranks()}};
}

void Runner::run(double share) {
  if (preprocessing_) {
    classes_ = point_frame(*preprocessing_, share).classes(Instance(), engine_);
  } else {
    engine_.run(Instance(), inputs(share));
  }
}

std::vector<LayerReport> Runner::profile() {
  return preprocessing_ ? engine_.profile(Instance(), point_frame(*preprocessing_, 1).inputs())
                        : engine_.profile(Instance(), inputs(1));
}

std::vector<HostOutput> Runner::outputs() const {
  if (preprocessing_) {
    const auto count = static_cast<std::int64_t>(classes_.size());
    return {{{count},
             scalar_,
             download<DefaultDevice>(Instance(), reinterpret_cast<const char*>(classes_.data()),
                                     count * std::int64_t{sizeof(std::int32_t)})}};
  }
  const Communicator& ranks = engine_.ranks();
  std::vector<HostOutput> all;
  for (const RawOutput& raw : engine_.outputs()) {
    // What every rank has whole, such as a row for each sample, is the first one's to save.
    const std::int64_t count = raw.is_distributed || ranks.rank() == 0 ? raw.value_count : 0;
    HostOutput& output = all.emplace_back(
        HostOutput{raw.shape, raw.form.type,
                   download<DefaultDevice>(Instance(), static_cast<const char*>(raw.values),
                                           count * size_of(raw.form.type))});
    if (raw.is_dense) continue;
    const std::int64_t rows = count / raw.form.channels;
    output.shape.front() = all_reduce(ranks, "infer", rows, Combine::sum);
    if (raw.is_list) continue;
    output.axes = is_2d_ ? 2 : raw.columns - 1;
    output.cells = download<DefaultDevice>(Instance(), raw.coordinates, rows * raw.columns);
  }
  return all;
}

}  // namespace lacuna::cli

#include "cli/runner.hpp"

#include "core/buffer.hpp"
#include "distributed/collectives.hpp"

namespace lacuna::cli {

using namespace detail;

Runner::Runner(const Model& model, const Frame& frame, ScalarType scalar,
               const EngineOptions& options, bool counts_on_device)
    : engine_(Instance(), model, scalar, options, Sharing::in_stretches),
      is_2d_(model.axes() == 2) {
  for (const Voxels& voxels : frame) {
    const auto cells = upload<DefaultDevice>(Instance(), "infer", voxels.cells);
    const auto features = upload<DefaultDevice>(Instance(), "infer", voxels.features);
    inputs_.push_back({cells,
                       features,
                       {voxels.columns != 0 ? cells.data : nullptr, features.data, voxels.rows,
                        voxels.columns, voxels.channels}});
  }
  if (counts_on_device) {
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

std::vector<HostOutput> Runner::outputs() const {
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

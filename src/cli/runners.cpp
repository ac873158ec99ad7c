#include "cli/runners.hpp"

#include <lacuna/ops/distribution.hpp>

#include "coords/set_access.hpp"
#include "deploy/model_data.hpp"
#include "distributed/collectives.hpp"
#include "ops/set_ops.hpp"
#include "runtime/engine_core.hpp"

namespace lacuna::cli {
namespace {

using namespace detail;

struct DeviceVoxels {
  Buffer<Coordinate> cells;
  Buffer<char> features;
  std::int32_t channels;

  explicit DeviceVoxels(const Voxels& voxels)
      : cells(upload<DefaultDevice>(Instance(), "infer", voxels.cells)),
        features(upload<DefaultDevice>(Instance(), "infer", voxels.features)),
        channels(voxels.channels) {}

  [[nodiscard]] const std::int32_t* coordinates() const {
    return reinterpret_cast<const std::int32_t*>(cells.data);
  }
  [[nodiscard]] std::int32_t rows(double share) const {
    return static_cast<std::int32_t>(share * static_cast<double>(cells.size));
  }
  /// It may share this memory.
  template <class T>
  [[nodiscard]] SparseTensor<T> tensor(double share, const SetOptions& options) const {
    return make_sparse_tensor(Instance(), CoordinateView<>(coordinates(), rows(share)),
                              Matrix<T>(reinterpret_cast<T*>(features.data), rows(share), channels),
                              options, Repeats::first);
  }
};

class EngineRunner final : public Runner {
 public:
  EngineRunner(const Model& model, const Frame& frame, ScalarType scalar,
               const EngineOptions& options, bool counts_on_device)
      : voxels_(frame.begin(), frame.end()), engine_(Instance(), model, scalar, options) {
    if (counts_on_device) {
      counts_ = allocate_buffer<std::int32_t, DefaultDevice>(
          Instance(), "infer", static_cast<std::int64_t>(frame.size()));
    }
  }

  void run(double share) override { engine_.run(Instance(), inputs(share)); }

  std::vector<HostOutput> outputs() override {
    std::vector<HostOutput> all;
    for (const RawOutput& raw : engine_.outputs()) {
      all.push_back({raw.shape, raw.form.type,
                     download<DefaultDevice>(Instance(), static_cast<const char*>(raw.values),
                                             raw.value_count * size_of(raw.form.type)),
                     std::nullopt});
      if (raw.is_dense) continue;
      all.back().cells = download<DefaultDevice>(
          Instance(), reinterpret_cast<const Coordinate*>(raw.coordinates), raw.shape.front());
    }
    return all;
  }

  [[nodiscard]] std::int64_t repeated_rows() const override { return engine_.repeated_rows(); }
  std::vector<LayerReport> profile() override { return engine_.profile(Instance(), inputs(1)); }
  [[nodiscard]] const void* row_count_address() const override { return counts_.data; }

 private:
  std::vector<RawInput> inputs(double share) {
    std::vector<RawInput> raw;
    for (std::size_t i = 0; i < voxels_.size(); ++i) {
      const DeviceVoxels& own = voxels_[i];
      const std::int32_t rows = own.rows(share);
      raw.push_back({own.coordinates(), own.features.data, rows, 4, own.channels});
      if (counts_.data == nullptr) continue;
      if (share != counted_share_)
        upload_bytes<DefaultDevice>(Instance(), &rows, counts_.data + i, sizeof rows);
      raw.back().rows = own.cells.size;
      raw.back().count = counts_.data + i;
    }
    counted_share_ = share;
    return raw;
  }

  std::vector<DeviceVoxels> voxels_;
  EngineCore engine_;
  Buffer<std::int32_t> counts_;
  double counted_share_ = -1;
};

class ShardedRunner final : public Runner {
 public:
  ShardedRunner(const Model& model, const Frame& frame, ScalarType scalar,
                const EngineOptions& options, const Communicator& ranks)
      : voxels_(frame.begin(), frame.end()),
        executor_(Instance(), ModelAccess::data(model).graph,
                  {{scalar, options.quantization, true, options.channels, options.grids},
                   options.allow_tf32,
                   options.kernel,
                   model.axes()}),
        options_(options),
        ranks_(ranks) {}

  void run(double share) override {
    const Instance exec;
    as_read_ = values_ = {};
    repeated_rows_ = 0;
    const Plan& plan = executor_.plan();
    FrameValues inputs;
    for (std::size_t i = 0; i < voxels_.size(); ++i) {
      with_scalar(plan.graph.scalar, [&](auto zero) {
        auto x = voxels_[i].tensor<decltype(zero)>(
            share, {options_.grids[i], options_.batch_size, 1, false, ranks_});
        const auto owner = static_cast<std::size_t>(plan.storage[i].set);
        as_read_.push_back({owner == i ? x.coords() : as_read_[owner].set()});
        if (owner != i) {
          check_same_cells(exec, x.coords(), inputs[owner].set());
          x = reindex(exec, x, inputs[owner].set());
        } else {
          repeated_rows_ += all_reduce(ranks_, "infer", voxels_[i].rows(share), Combine::sum) -
                            x.coords().global_rows(exec);
          // Rows that depend on values can be put back into the file's order only if they never
          // left it.
          if (!plan.waits) x = balance(exec, x);
        }
        inputs.push_back(held_tensor(x));
      });
    }
    values_ = executor_.run(exec, std::move(inputs));
    wait_for(exec);
  }

  std::vector<HostOutput> outputs() override {
    const Instance exec;
    const Plan& plan = executor_.plan();
    // The ranks hold the file's rows in order, so these sets have the order that one rank would
    // save.
    const FrameValues in_order = plan.waits ? values_ : executor_.derive_sets(exec, as_read_);
    std::vector<HostOutput> all;
    for (const Plan::Output& output : plan.outputs) {
      const Storage& form = plan.storage[output.value];
      const Held& made = values_[output.value];
      const Held tensor = output.dense ? made : with_scalar(form.type, [&](auto zero) {
        return held_tensor(reindex(exec, borrowed_tensor<decltype(zero)>(made, form.channels),
                                   in_order[form.set].set()));
      });
      const CoordinateSet<> set = tensor.set();
      // A result for each sample is on all ranks, and the first one saves it.
      const bool is_copy = !set.communicator().is_distributed() && ranks_.rank() != 0;
      const std::int32_t rows = is_copy ? 0 : set.rows(exec);
      auto cells = download<DefaultDevice>(exec, cells_of(exec, set), rows);
      auto values = download<DefaultDevice>(exec, tensor.features.data, rows * form.row_bytes());
      if (!output.dense) {
        all.push_back({{set.global_rows(exec), form.channels},
                       form.type,
                       std::move(values),
                       std::move(cells)});
        continue;
      }
      const DenseForm dense = executor_.form_of(output, set);
      all.push_back({dense.shape, form.type,
                     dense_share(dense.layout, cells, values, form.channels, form.type, ranks_),
                     std::nullopt});
    }
    return all;
  }

  [[nodiscard]] std::int64_t repeated_rows() const override { return repeated_rows_; }

 private:
  std::vector<DeviceVoxels> voxels_;
  Executor executor_;
  EngineOptions options_;
  Communicator ranks_;
  FrameValues as_read_;
  FrameValues values_;
  std::int64_t repeated_rows_ = 0;
};

}  // namespace

std::unique_ptr<Runner> make_runner(const Model& model, const Frame& frame, ScalarType scalar,
                                    const EngineOptions& options, bool counts_on_device,
                                    const Communicator& ranks) {
  if (ranks.is_distributed())
    return std::make_unique<ShardedRunner>(model, frame, scalar, options, ranks);
  return std::make_unique<EngineRunner>(model, frame, scalar, options, counts_on_device);
}

SparseTensor<float> float_tensor(const Voxels& voxels, const SetOptions& options) {
  const auto rows = static_cast<std::int64_t>(voxels.cells.size());
  const Matrix<std::int32_t> cells("lacuna::cells", rows, 4);
  const Matrix<float> features("lacuna::features", rows, voxels.channels);
  upload_bytes<DefaultDevice>(Instance(), voxels.cells.data(), cells.data(),
                              rows * std::int64_t{sizeof(Coordinate)});
  upload_bytes<DefaultDevice>(Instance(), voxels.features.data(), features.data(),
                              static_cast<std::int64_t>(voxels.features.size()));
  return make_sparse_tensor(Instance(), cells, features, options, Repeats::first);
}

}  // namespace lacuna::cli

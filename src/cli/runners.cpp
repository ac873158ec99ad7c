#include "cli/runners.hpp"

#include <lacuna/ops/distribution.hpp>

#include "coords/set_access.hpp"
#include "deploy/engine_core.hpp"
#include "distributed/collectives.hpp"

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
        network_(Instance(), ModelAccess::graph(model),
                 {{scalar, options.quantization, true, options.channels}, options.allow_tf32}),
        options_(options),
        ranks_(ranks) {}

  void run(double share) override {
    const Instance exec;
    as_read_ = sets_ = {};
    features_ = {};
    repeated_rows_ = 0;
    for (std::size_t i = 0; i < voxels_.size(); ++i) {
      with_scalar(network_.scalar(), [&](auto zero) {
        const auto x = voxels_[i].tensor<decltype(zero)>(
            share, {options_.grids[i], options_.batch_size, 1, false, ranks_});
        const auto balanced = balance(exec, x);
        as_read_.push_back(x.coords());
        sets_.push_back(balanced.coords());
        features_.push_back(features_of(balanced));
      });
      repeated_rows_ += all_reduce(ranks_, "infer", voxels_[i].rows(share), Combine::sum) -
                        sets_.back().global_rows(exec);
    }
    sets_ = network_.derive_sets(exec, sets_);
    features_ = network_.run(exec, sets_, std::move(features_));
    wait_for(exec);
  }

  std::vector<HostOutput> outputs() override {
    const Instance exec;
    // The ranks hold the file's rows in order, so these sets have the order that one rank would
    // save.
    const Sets in_order = network_.derive_sets(exec, as_read_);
    std::vector<HostOutput> all;
    for (const Plan::Output& output : network_.plan().outputs) {
      const Plan::Value& form = network_.plan().values[output.value];
      const CoordinateSet<>& set = output.dense ? sets_[form.set] : in_order[form.set];
      const Buffer<char> rows =
          output.dense ? features_[output.value] : with_scalar(form.type, [&](auto zero) {
            const auto y = borrowed_tensor<decltype(zero)>(sets_[form.set], features_[output.value],
                                                           form.channels);
            return features_of(reindex(exec, y, set));
          });
      auto cells = download<DefaultDevice>(exec, cells_of(exec, set), set.rows(exec));
      auto values = download<DefaultDevice>(exec, rows.data, set.rows(exec) * form.row_bytes());
      if (!output.dense) {
        all.push_back({{set.global_rows(exec), form.channels},
                       form.type,
                       std::move(values),
                       std::move(cells)});
        continue;
      }
      const DenseForm dense = network_.form_of(output, set);
      all.push_back({dense.shape, form.type,
                     dense_share(dense.layout, cells, values, form.channels, form.type, ranks_),
                     std::nullopt});
    }
    return all;
  }

  [[nodiscard]] std::int64_t repeated_rows() const override { return repeated_rows_; }

 private:
  std::vector<DeviceVoxels> voxels_;
  Network network_;
  EngineOptions options_;
  Communicator ranks_;
  Sets as_read_;
  Sets sets_;
  Features features_;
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

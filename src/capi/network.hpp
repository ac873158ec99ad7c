#pragma once

#include <lacuna/deploy/calibration.hpp>
#include <lacuna/io/onnx.hpp>

#include "capi/trainer.hpp"
#include "runtime/engine_core.hpp"

namespace lacuna::detail {

struct LoadSettings {
  ScalarType scalar;
  Quantization quantization = Quantization::none;
  OnnxOptions file = {};
  bool allows_unlike = false;
  bool uses_graph = true;
};

/// A network in two forms: an Executor for inference, and a Trainer. The trainer is made when it is
/// first needed, and the executor again when it is next needed after the weights have changed.
/// Raw points bring new cells in every frame, so they get an engine, which is made likewise.
class Network {
 public:
  /// From a checkpoint or an ONNX file, whichever its first bytes say that it is.
  static Network load(const std::string& path, const LoadSettings& settings);
  Network(Checkpoint checkpoint, const LoadSettings& settings);

  /// As it was loaded. Its inputs and outputs never change.
  [[nodiscard]] const Model& original() const { return original_; }
  [[nodiscard]] const LoadSettings& settings() const { return settings_; }
  [[nodiscard]] ScalarType scalar() const { return settings_.scalar; }
  [[nodiscard]] int output_count() const { return static_cast<int>(plan().outputs.size()); }
  /// Of the latest executor.
  [[nodiscard]] const Plan& plan() const { return executor_->plan(); }
  [[nodiscard]] std::int64_t steps() const;

  const Executor& executor(const Instance& exec);
  EngineCore& engine(const Instance& exec, const Communicator& ranks);
  /// Its memory belongs to the instance that it was made on.
  void drop_engine();
  Trainer& trainer(const char* operation, const Instance& exec);

  void calibrate(const Instance& exec, const std::vector<SparseTensor<float>>& inputs);
  /// Both are collective.
  void save_checkpoint(const char* operation, const Instance& exec, const std::string& path,
                       const Communicator& ranks);
  void save_onnx(const char* operation, const Instance& exec, const std::string& path,
                 const Communicator& ranks);

 private:
  Network(const Model& model, const LoadSettings& settings);
  void use_model(const Instance& exec, const Model& model);
  void follow_trainer(const Instance& exec);

  LoadSettings settings_;
  Model original_;
  Model model_;  ///< the executor's
  std::unique_ptr<const Executor> executor_;
  std::unique_ptr<EngineCore> engine_;      ///< of `model_`
  std::optional<Calibration> calibration_;  ///< of `model_`
  /// An ONNX model has none until it has a trainer. Its numbers may be older than the trainer's.
  std::optional<Checkpoint> checkpoint_;
  std::unique_ptr<Trainer> trainer_;
  std::int64_t followed_version_ = 0;
};

}  // namespace lacuna::detail

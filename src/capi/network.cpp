#include "capi/network.hpp"

#include <lacuna/config.hpp>

#include "deploy/checkpoint_model.hpp"
#include "deploy/model_data.hpp"
#include "io/checkpoint_graph.hpp"
#include "io/files.hpp"
#include "io/read_network.hpp"

#include <algorithm>

namespace lacuna::detail {
namespace {

/// What a checkpoint does not hold, such as the names of inputs and outputs, comes from `original`.
Model described_like(const Model& trained, const Model& original) {
  ModelData data = ModelAccess::data(original);
  const Graph named = std::exchange(data.graph, ModelAccess::data(trained).graph);
  data.weight_type = ModelAccess::data(trained).weight_type;
  for (int input = 0; input < named.input_count(); ++input) {
    data.graph.nodes[input].value_name = named.value_name(input);
  }
  for (std::size_t i = 0; i < named.outputs.size(); ++i) {
    data.graph.nodes[data.graph.outputs[i]].value_name = named.nodes[named.outputs[i]].value_name;
  }
  return ModelAccess::model(std::move(data));
}

}  // namespace

Network Network::load(const std::string& path, const LoadSettings& settings) {
  constexpr const char* name = "load_model";
  const auto require_ranges = [&](bool has_ranges) {
    if (settings.quantization != Quantization::int8 || has_ranges) return;
    fail(name, path, " has no int8 ranges for LACUNA_INT8; lacuna_calibrate and lacuna_save_onnx, ",
         "or the command lacuna calibrate, make an ONNX model that has them");
  };
  std::string start(4, '\0');
  open_input(name, path).stream.read(start.data(), 4);
  if (start == "\x89HDF") {
#if defined(LACUNA_ENABLE_HDF5)
    require_ranges(false);
    return {read_network(path), settings};
#else
    fail<FileError>(name, path, " is an HDF5 file, but this build has no LACUNA_ENABLE_HDF5");
#endif
  }
#if defined(LACUNA_ENABLE_ONNX)
  const Model model = load_onnx(path, settings.file);
  require_ranges(model.has_ranges());
  return {model, settings};
#else
  static_cast<void>(require_ranges);
  fail<FileError>(name, path, " is no checkpoint, and this build has no LACUNA_ENABLE_ONNX");
#endif
}

Network::Network(const Model& model, const LoadSettings& settings)
    : settings_(settings), original_(model), model_(model) {
  use_model(Instance(), model);
}

Network::Network(Checkpoint checkpoint, const LoadSettings& settings)
    : Network(checkpoint_model(Instance(), checkpoint), settings) {
  checkpoint_ = std::move(checkpoint);
}

void Network::use_model(const Instance& exec, const Model& model) {
  executor_ = std::make_unique<Executor>(
      exec, ModelAccess::data(model).graph,
      ExecutorSettings{
          {settings_.scalar, settings_.quantization}, false, Kernel::automatic, model.axes()});
  model_ = model;
  calibration_.reset();
  drop_engine();
}

void Network::follow_trainer(const Instance& exec) {
  if (!trainer_ || !checkpoint_ || trainer_->version() == followed_version_) return;
  checkpoint_->model = trainer_->weights(exec);
  use_model(exec, described_like(checkpoint_model(exec, *checkpoint_), original_));
  followed_version_ = trainer_->version();
}

std::int64_t Network::steps() const {
  if (trainer_) return trainer_->steps();
  return checkpoint_ ? saved_steps(checkpoint_->optimizer) : 0;
}

const Executor& Network::executor(const Instance& exec) {
  follow_trainer(exec);
  return *executor_;
}

EngineCore& Network::engine(const Instance& exec, const Communicator& ranks) {
  follow_trainer(exec);
  if (engine_ && engine_->ranks() == ranks) return *engine_;
  EngineOptions options;
  options.quantization = settings_.quantization;
  options.uses_graph = settings_.uses_graph;
  options.communicator = ranks;
  const FenceLock lock;
  engine_ = std::make_unique<EngineCore>(exec, model_, settings_.scalar, options);
  return *engine_;
}

void Network::drop_engine() {
  if (!engine_) return;
  const FenceLock lock;
  engine_.reset();
}

Trainer& Network::trainer(const char* operation, const Instance& exec) {
  if (trainer_) return *trainer_;
  if (settings_.quantization != Quantization::none) {
    fail(operation,
         "the model was loaded in int8, which is for inference; load it without that flag");
  }
  const auto is_dense = [](const Plan::Output& output) { return output.dense.has_value(); };
  if (std::any_of(plan().outputs.begin(), plan().outputs.end(), is_dense)) {
    fail(operation, "the model has a dense output, which is for inference; export it with the ",
         "sparse tensor from which that is made");
  }
  if (!checkpoint_) checkpoint_ = model_checkpoint(original_);
  if (!is_ready_made(checkpoint_->architecture)) {
    // Norms are folded in the graph's type, which must be as wide as the weights that are trained.
    SavedNetwork network = saved_network(*checkpoint_);
    network.graph = with_scalar_type(network.graph, settings_.scalar);
    checkpoint_->graph.text = to_text(network);
  }
  trainer_ = make_trainer(exec, *checkpoint_, settings_.scalar, output_count());
  return *trainer_;
}

void Network::calibrate(const Instance& exec, const std::vector<SparseTensor<float>>& inputs) {
  follow_trainer(exec);
  Calibration widened = calibration_ ? *calibration_ : Calibration(model_);
  widened.add_frame(exec, inputs);
  calibration_ = widened;
}

void Network::save_checkpoint(const char* operation, [[maybe_unused]] const Instance& exec,
                              const std::string& path, [[maybe_unused]] const Communicator& ranks) {
#if defined(LACUNA_ENABLE_HDF5)
  const Trainer& source = trainer(operation, exec);
  source.store(exec, checkpoint_.value());
  write_checkpoint(path, checkpoint_.value(), ranks);
#else
  fail<FileError>(operation, "cannot write ", path, ", since this build has no LACUNA_ENABLE_HDF5");
#endif
}

void Network::save_onnx([[maybe_unused]] const char* operation, const Instance& exec,
                        const std::string& path, [[maybe_unused]] const Communicator& ranks) {
  follow_trainer(exec);
#if defined(LACUNA_ENABLE_ONNX)
  if (ranks.rank() == 0) lacuna::save_onnx(path, calibration_ ? calibration_->result() : model_);
#else
  fail<FileError>(operation, "cannot write ", path, ", since this build has no LACUNA_ENABLE_ONNX");
#endif
}

}  // namespace lacuna::detail

#include "capi/model.hpp"

#include <lacuna/config.hpp>
#include <lacuna/io/checkpoint.hpp>
#include <lacuna/ops/distribution.hpp>

#include "coords/set_access.hpp"
#include "core/buffer.hpp"
#include "core/fail.hpp"
#include "deploy/checkpoint_model.hpp"
#include "deploy/model_data.hpp"
#include "io/files.hpp"
#include "io/read_network.hpp"
#include "ops/support.hpp"
#include "runtime/port_kernels.hpp"

#include <functional>

namespace lacuna::detail {
namespace {

constexpr const char* name = "load_model";
using Outputs = std::vector<HostOutput>;

template <class T>
HostOutput host_output(const SparseTensor<T>& y) {
  nn::State state = tensor_state(Instance(), y);
  return {std::move(state.at("features")), std::move(state.at("coordinates"))};
}

template <class T>
HostOutput dense_output(const Held& tensor, const Storage& storage, const DenseForm& form) {
  const Instance exec;
  const std::int64_t count = form.layout.size;
  const auto dense = allocate_bytes<DefaultDevice>(exec, "run", count * size_of(storage.type));
  const auto port = upload<DefaultDevice>(exec, "run", std::vector<Port>{{dense.data}});
  clear_dense(exec, port.data, dense.size);
  write_output(exec, gathered(exec, tensor, storage), storage, form, port.data);
  if (storage.type != ScalarType::i8) {
    return {
        {download<DefaultDevice>(exec, reinterpret_cast<const T*>(dense.data), count), form.shape},
        std::nullopt};
  }
  const auto steps =
      download<DefaultDevice>(exec, reinterpret_cast<const std::int8_t*>(dense.data), count);
  std::vector<float> values(steps.begin(), steps.end());
  for (float& value : values) value *= storage.step;
  return {{values, form.shape}, std::nullopt};
}

template <class T>
Outputs run_network(const Executor& executor, const SparseTensor<T>& x) {
  const Plan& plan = executor.plan();
  if (x.channels() != plan.storage.front().channels) {
    fail("run", "got ", x.channels(), " channels, expected ", plan.storage.front().channels);
  }
  executor.check_grids({held_tensor(x)});
  const FrameValues values = executor.run(Instance(), {held_tensor(x)});
  Outputs outputs;
  for (const Plan::Output& output : plan.outputs) {
    const Storage& storage = plan.storage[output.value];
    const Held& y = values[output.value];
    outputs.push_back(output.dense ? dense_output<T>(y, storage, executor.form_of(output, y.set()))
                                   : host_output(borrowed_tensor<T>(y, storage.channels)));
  }
  return outputs;
}

template <class T>
class ModelIn final : public LoadedModel {
 public:
  using Forward = std::function<Outputs(const SparseTensor<T>&)>;
  explicit ModelIn(Forward forward) : forward_(std::move(forward)) {}

  Outputs run(const SparseTensor<float>& input) override {
    return forward_(convert<T>(Instance(), input));
  }
  Outputs run(const SparseTensor<double>& input) override {
    return forward_(convert<T>(Instance(), input));
  }

 private:
  Forward forward_;
};

template <class T>
std::unique_ptr<LoadedModel> from_model(const std::string& path, const Model& model,
                                        Quantization quantization) {
  if (model.inputs().size() != 1)
    fail<FileError>(name, path, " has ", model.inputs().size(), " inputs, expected 1");
  if (quantization == Quantization::int8 && !model.has_ranges())
    fail(name, path,
         " has no int8 ranges for LACUNA_INT8; lacuna calibrate adds them to an ONNX model");
  const auto network = std::make_shared<Executor>(
      Instance(), ModelAccess::data(model).graph,
      ExecutorSettings{{scalar_type_of<T>, quantization}, false, Kernel::automatic, model.axes()});
  return std::make_unique<ModelIn<T>>(
      [network](const SparseTensor<T>& x) { return run_network(*network, x); });
}

template <class T>
std::unique_ptr<LoadedModel> from_checkpoint(const std::string& path, Quantization quantization) {
#if defined(LACUNA_ENABLE_HDF5)
  return from_model<T>(path, checkpoint_model(Instance(), read_network(path)), quantization);
#else
  static_cast<void>(quantization);
  fail<FileError>(name, path, " is an HDF5 file, but this build has no LACUNA_ENABLE_HDF5");
#endif
}

template <class T>
std::unique_ptr<LoadedModel> load_in(const std::string& path, const LoadSettings& settings) {
  std::string start(4, '\0');
  open_input(name, path).stream.read(start.data(), 4);
  if (start == "\x89HDF") return from_checkpoint<T>(path, settings.quantization);
#if defined(LACUNA_ENABLE_ONNX)
  return from_model<T>(path, load_onnx(path, settings.file), settings.quantization);
#else
  fail<FileError>(name, path, " is no checkpoint, and this build has no LACUNA_ENABLE_ONNX");
#endif
}

}  // namespace

std::unique_ptr<LoadedModel> load_model(const std::string& path, const LoadSettings& settings) {
  const nn::ElementType scalar = settings.scalar;
  if (scalar == nn::ElementType::float64) return load_in<double>(path, settings);
  if (scalar == nn::ElementType::float32) return load_in<float>(path, settings);
  return scalar == nn::ElementType::float16 ? load_in<half>(path, settings)
                                            : load_in<bfloat16>(path, settings);
}

}  // namespace lacuna::detail

#include "capi/model.hpp"

#include <lacuna/config.hpp>
#include <lacuna/io/checkpoint.hpp>
#include <lacuna/ops/distribution.hpp>

#include "coords/set_access.hpp"
#include "core/buffer.hpp"
#include "core/fail.hpp"
#include "deploy/checkpoint_model.hpp"
#include "deploy/network.hpp"
#include "io/files.hpp"
#include "io/read_network.hpp"
#include "ops/support.hpp"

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
HostOutput dense_output(const SparseTensor<T>& y, const DenseForm& form) {
  nn::Array values(nn::element_type_of<T>(), form.shape);
  const auto cells =
      download<DefaultDevice>(Instance(), cells_of(Instance(), y.coords()), y.rows(Instance()));
  const auto rows =
      download<DefaultDevice>(Instance(), y.features().data(), cells.size() * y.channels());
  T* const dense = static_cast<T*>(values.data());
  for (std::size_t i = 0; i < rows.size(); ++i) {
    dense[form.layout.offset(cells[i / y.channels()], i % y.channels())] = rows[i];
  }
  return {std::move(values), std::nullopt};
}

/// The values that the steps of an int8 output stand for.
[[maybe_unused]] SparseTensor<float> widened(const CoordinateSet<>& set, const Buffer<char>& steps,
                                             const Plan::Value& form) {
  const auto y = new_tensor<float>(Instance(), "run", set, form.channels);
  const auto held =
      download<DefaultDevice>(Instance(), reinterpret_cast<const std::int8_t*>(steps.data),
                              std::int64_t{set.rows(Instance())} * form.channels);
  std::vector<float> values(held.begin(), held.end());
  for (float& value : values) value *= form.step;
  upload_bytes<DefaultDevice>(Instance(), values.data(), y.features().data(),
                              values.size() * sizeof(float));
  return y;
}

template <class T>
Outputs run_network(const Network& network, const SparseTensor<T>& x) {
  const Instance exec;
  const Plan& plan = network.plan();
  if (x.channels() != plan.values.front().channels) {
    fail("run", "got ", x.channels(), " channels, expected ", plan.values.front().channels);
  }
  const Sets sets = network.derive_sets(exec, {x.coords()});
  const Features features = network.run(exec, sets, {features_of(x)});
  Outputs outputs;
  for (const Plan::Output& output : plan.outputs) {
    const Plan::Value& form = plan.values[output.value];
    const auto give = [&](const auto& y) {
      outputs.push_back(
          output.dense ? dense_output(gather_to_all(exec, y), network.form_of(output, y.coords()))
                       : host_output(y));
    };
    if (form.type == ScalarType::i8) {
      give(widened(sets[form.set], features[output.value], form));
    } else {
      give(borrowed_tensor<T>(sets[form.set], features[output.value], form.channels));
    }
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
  const auto network = std::make_shared<Network>(
      Instance(), ModelAccess::graph(model), NetworkSettings{{scalar_type_of<T>, quantization}});
  return std::make_unique<ModelIn<T>>(
      [network](const SparseTensor<T>& x) { return run_network(*network, x); });
}

template <class T>
std::unique_ptr<LoadedModel> from_checkpoint(const std::string& path, Quantization quantization) {
#if defined(LACUNA_ENABLE_HDF5)
  const Checkpoint checkpoint = read_network(path);
  // Only a Model is quantised, or watched for overflows. It cannot hold a ResNet's pooling, so that
  // network computes in float instead.
  constexpr bool is_half = std::is_same_v<T, half>;
  if (quantization != Quantization::none || (is_half && checkpoint.architecture.name != "ResNet")) {
    return from_model<T>(path, checkpoint_model(Instance(), checkpoint), quantization);
  }
  using Scalar = std::conditional_t<is_half, float, T>;
  const std::shared_ptr<nn::Module<Scalar>> network = rebuild<Scalar>(Instance(), checkpoint);
  network->eval();
  network->fold_batch_norms(Instance());
  return std::make_unique<ModelIn<Scalar>>([network](const SparseTensor<Scalar>& x) {
    const NoGradient no_gradient;
    return Outputs{host_output((*network)(Instance(), x).tensor())};
  });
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

#include "capi/model.hpp"

#include <lacuna/config.hpp>
#include <lacuna/io/checkpoint.hpp>

#include "core/buffer.hpp"
#include "core/fail.hpp"
#include "io/files.hpp"
#include "io/read_network.hpp"
#include "onnx/network.hpp"
#include "onnx/reader.hpp"

#include <functional>

namespace lacuna::detail {
namespace {

constexpr const char* name = "load_model";
using Instance = Exec<DefaultDevice>;
using Outputs = std::vector<HostOutput>;

template <class T>
HostOutput host_output(const SparseTensor<T>& y) {
  nn::State state = tensor_state(Instance(), y);
  return {std::move(state.at("features")), std::move(state.at("coordinates"))};
}

template <class T>
HostOutput host_output(const Dense<T>& y) {
  nn::Shape shape;
  for (int axis = 0; axis < 5; ++axis) shape.push_back(y.extent(axis));
  nn::Array values(nn::element_type_of<T>(), shape);
  download_bytes<DefaultDevice>(Instance(), y.data(), values.data(), values.byte_count());
  return {std::move(values), std::nullopt};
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
typename ModelIn<T>::Forward from_checkpoint(const std::string& path) {
#if defined(LACUNA_ENABLE_HDF5)
  const std::shared_ptr<nn::Module<T>> network = rebuild<T>(Instance(), read_network(path));
  network->fold_batch_norms(Instance());
  return [network](const SparseTensor<T>& x) {
    const NoGradient no_gradient;
    return Outputs{host_output((*network)(Instance(), x).tensor())};
  };
#else
  fail<FileError>(name, path, " is an HDF5 file, but this build has no LACUNA_ENABLE_HDF5");
#endif
}

template <class T>
typename ModelIn<T>::Forward from_onnx(const std::string& path) {
#if defined(LACUNA_ENABLE_ONNX)
  return [network =
              std::make_shared<Network<T>>(Instance(), read_onnx(path))](const SparseTensor<T>& x) {
    Outputs outputs;
    for (const auto& value : network->run(Instance(), x)) {
      const auto* const dense = std::get_if<Dense<T>>(&value);
      outputs.push_back(dense != nullptr ? host_output<T>(*dense)
                                         : host_output(std::get<SparseTensor<T>>(value)));
    }
    return outputs;
  };
#else
  fail<FileError>(name, path, " is no checkpoint, and this build has no LACUNA_ENABLE_ONNX");
#endif
}

template <class T>
std::unique_ptr<LoadedModel> load_in(const std::string& path) {
  std::string start(4, '\0');
  open_input(name, path).stream.read(start.data(), 4);
  return std::make_unique<ModelIn<T>>(start == "\x89HDF" ? from_checkpoint<T>(path)
                                                         : from_onnx<T>(path));
}

}  // namespace

std::unique_ptr<LoadedModel> load_model(const std::string& path, nn::ElementType scalar) {
  if (scalar == nn::ElementType::float64) return load_in<double>(path);
  if (scalar == nn::ElementType::float32) return load_in<float>(path);
  return scalar == nn::ElementType::float16 ? load_in<half>(path) : load_in<bfloat16>(path);
}

}  // namespace lacuna::detail

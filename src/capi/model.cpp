#include "capi/model.hpp"

#include <lacuna/config.hpp>
#include <lacuna/io/checkpoint.hpp>
#include <lacuna/ops/distribution.hpp>

#include "coords/set_access.hpp"
#include "core/buffer.hpp"
#include "core/fail.hpp"
#include "deploy/network.hpp"
#include "io/files.hpp"
#include "io/read_network.hpp"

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
    const auto y = borrowed_tensor<T>(sets[form.set], features[output.value], form.channels);
    outputs.push_back(
        output.dense ? dense_output(gather_to_all(exec, y), network.form_of(output, y.coords()))
                     : host_output(y));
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
  const auto graph = ModelAccess::graph(load_onnx(path));
  if (graph->inputs.size() != 1)
    fail<FileError>(name, path, " has ", graph->inputs.size(), " inputs, expected 1");
  const auto network =
      std::make_shared<Network>(Instance(), graph, NetworkSettings{{scalar_type_of<T>}});
  return [network](const SparseTensor<T>& x) { return run_network(*network, x); };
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

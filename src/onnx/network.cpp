#include "onnx/network.hpp"

#include <lacuna/coords/kernel_map.hpp>
#include <lacuna/ops/elementwise.hpp>

#include "coords/describe.hpp"
#include "core/allocate.hpp"
#include "core/fail.hpp"
#include "core/instantiate.hpp"

#include <algorithm>

namespace lacuna::detail {
namespace {

template <class View, class... Extents>
View upload(const Exec<DefaultDevice>& exec, const std::vector<half>& values, Extents... extents) {
  using T = typename View::value_type;
  const View view = allocate<View>(exec, "Network", extents...);
  const auto staged = Kokkos::create_mirror_view(view);
  std::transform(values.begin(), values.end(), staged.data(),
                 [](half value) { return static_cast<T>(value); });
  Kokkos::deep_copy(exec, view, staged);
  wait_for(exec);
  return view;
}

}  // namespace

template <class T>
Network<T>::Network(const Exec<DefaultDevice>& exec, Graph graph, const ConvOptions<T>& settings)
    : graph_(std::move(graph)), settings_(settings) {
  fuse_into_convolutions(graph_);
  const std::size_t nodes = graph_.nodes.size();
  parameters_.resize(nodes);
  expiring_.resize(nodes + 1);

  std::vector<std::size_t> last_reader(graph_.value_count, nodes);
  for (std::size_t i = 0; i < nodes; ++i) {
    const Node& node = graph_.nodes[i];
    last_reader[node.output] = i;
    for (const int input : node.inputs) last_reader[input] = i;
    if (!node.convolution) continue;

    const ConvParameters& conv = *node.convolution;
    if (conv.target) last_reader[*conv.target] = i;
    const Index3 kernel = conv.geometry.kernel();
    const auto inputs =
        static_cast<std::int64_t>(conv.weights.size() / conv.out_channels / conv.geometry.taps());
    parameters_[i] = {
        upload<Weights<T>>(exec, conv.weights, conv.out_channels, kernel[0], kernel[1], kernel[2],
                           inputs),
        upload<Vector<T>>(exec, conv.bias, static_cast<std::int64_t>(conv.bias.size()))};
  }
  for (const Graph::Output& output : graph_.outputs) last_reader[output.value] = nodes;
  for (int value = 0; value < graph_.value_count; ++value) {
    expiring_[last_reader[value]].push_back(value);
  }
}

template <class T>
typename Network<T>::Value Network<T>::run_node(const Exec<DefaultDevice>& exec, std::size_t index,
                                                const std::vector<Value>& values,
                                                bool scatters) const {
  const Node& node = graph_.nodes[index];
  const auto sparse = [&](int value) -> const SparseTensor<T>& {
    return std::get<SparseTensor<T>>(values[value]);
  };
  const SparseTensor<T>& x = sparse(node.inputs[0]);
  if (node.op == Node::Op::add) return combine(exec, x, sparse(node.inputs[1]), Binary::add);
  if (node.op == Node::Op::activation) return activate(exec, x, node.activation);
  if (node.op == Node::Op::scatter_dense) {
    const Index3 extents = x.coords().domain().extents();
    if (node.dense_extents && *node.dense_extents != extents) {
      fail("to_dense", "the input's grid has become ", describe(extents),
           " here, but the model expects ", describe(*node.dense_extents), "; check the grid size");
    }
    if (!scatters) return x;
    return to_dense(exec, x);
  }

  const ConvParameters& conv = *node.convolution;
  const Parameters& parameters = parameters_[index];
  ConvOptions<T> options = settings_;
  options.bias = parameters.bias;
  options.activation = node.activation;
  options.groups = conv.groups;
  if (node.inputs.size() == 2) options.residual = sparse(node.inputs[1]);
  if (!conv.target) return convolve(exec, x, parameters.weights, conv.geometry, options);

  const CoordinateSet<>& target = sparse(*conv.target).coords();
  if (x.coords().domain() != conv.geometry.inverse().output_domain(target.domain())) {
    fail("convolve", "got an input on the grid ", describe(x.coords().domain().extents()),
         ", expected the output grid of the convolution that its rulebook names");
  }
  return convolve(exec, x, parameters.weights, conv.geometry, target, options);
}

template <class T>
std::vector<typename Network<T>::Value> Network<T>::run(const Exec<DefaultDevice>& exec,
                                                        const SparseTensor<T>& input,
                                                        bool scatters) const {
  std::vector<Value> values(graph_.value_count);
  values[0] = input;
  for (std::size_t i = 0; i < graph_.nodes.size(); ++i) {
    try {
      values[graph_.nodes[i].output] = run_node(exec, i, values, scatters);
    } catch (const InvalidArgument& error) {
      throw InvalidArgument(graph_.nodes[i].label + ": " + error.what());
    }
    for (const int value : expiring_[i]) values[value] = std::monostate();
  }
  std::vector<Value> outputs;
  for (const Graph::Output& output : graph_.outputs) outputs.push_back(values[output.value]);
  return outputs;
}

template <class T>
bool Network<T>::is_dense(std::size_t output) const {
  return std::any_of(graph_.nodes.begin(), graph_.nodes.end(), [&](const Node& node) {
    return node.op == Node::Op::scatter_dense && node.output == graph_.outputs[output].value;
  });
}

template <class T>
std::vector<CoordinateSet<>> Network<T>::output_coords(const Exec<DefaultDevice>& exec,
                                                       const CoordinateSet<>& input) const {
  std::vector<CoordinateSet<>> sets(graph_.value_count, input);
  for (const Node& node : graph_.nodes) {
    const auto& conv = node.convolution;
    CoordinateSet<>& set = sets[node.output] =
        sets[conv && conv->target ? *conv->target : node.inputs[0]];
    if (conv && !conv->target) set = lacuna::output_coords(exec, set, conv->geometry);
  }
  std::vector<CoordinateSet<>> outputs;
  for (const Graph::Output& output : graph_.outputs) outputs.push_back(sets[output.value]);
  return outputs;
}

#define INSTANTIATE(T, Device) template class Network<T>;
LACUNA_EACH_SCALAR(INSTANTIATE, DefaultDevice)

}  // namespace lacuna::detail

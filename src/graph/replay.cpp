#include "graph/replay.hpp"

#include <lacuna/coords/row_list.hpp>

#include "core/instantiate.hpp"
#include "ops/support.hpp"

namespace lacuna::detail {
namespace {

template <class Device>
struct Replayed {
  Value<Device> value;

  void expire() { value = value.set(); }
};

}  // namespace

std::vector<std::vector<int>> find_lifetimes(const Graph& graph) {
  std::vector<int> last_reader(graph.nodes.size());
  for (int node = 0; node < graph.size(); ++node) {
    last_reader[node] = node;
    const std::vector<int>& inputs = graph.nodes[node].inputs;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i] != Node::absent && !graph.reads_set(node, i)) last_reader[inputs[i]] = node;
    }
  }
  for (const int output : graph.outputs) last_reader[output] = Node::absent;
  std::vector<std::vector<int>> expiring(graph.nodes.size());
  for (int value = 0; value < graph.size(); ++value) {
    if (last_reader[value] != Node::absent && graph.forms[value].kind == ValueKind::tensor) {
      expiring[last_reader[value]].push_back(value);
    }
  }
  return expiring;
}

template <class Device>
Value<Device> upload_constant(const Exec<Device>& exec, const ConstantOp& constant) {
  return with_scalar(constant.scalar, [&](auto zero) -> Value<Device> {
    using T = decltype(zero);
    const std::vector<T> rounded(constant.values.begin(), constant.values.end());
    const auto x =
        zero_tensor<T>(exec, "Model", row_list<Device>(exec, constant.rows), constant.channels);
    upload_bytes<Device>(exec, rounded.data(), x.features().data(), rounded.size() * sizeof(T));
    return Variable<T, Device>(exec, x, Memory::share);
  });
}

void rethrow_at(const Node& node) {
  const auto placed = [&](const Error& error) { return error.what() + (", in " + node.label()); };
  try {
    throw;
  } catch (const InvalidArgument& error) {
    throw InvalidArgument(placed(error));
  } catch (const OutOfMemory& error) {
    throw OutOfMemory(placed(error));
  }
}

template <class Device>
Values<Device> replay(const Exec<Device>& exec, const Graph& graph, const Values<Device>& inputs,
                      const Override<Device>& override) {
  if (static_cast<int>(inputs.size()) != graph.input_count()) {
    fail("Model", "got ", inputs.size(), " inputs, expected ", graph.input_count());
  }
  std::vector<Replayed<Device>> values(graph.nodes.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const int owner = graph.forms[i].set.node;
    if (!same_coords(inputs[i].set(), inputs[owner].set())) {
      fail("Model", "got inputs ", owner, " and ", i,
           " on different sets, expected one shared set, as when the model was made");
    }
    values[i].value = inputs[i];
  }
  Values<Device> arguments;
  run_nodes(graph, find_lifetimes(graph), values, [&](int index) {
    const Node& node = graph.nodes[index];
    arguments.clear();
    for (const int input : node.inputs) {
      arguments.push_back(input == Node::absent ? Value<Device>() : values[input].value);
    }
    Value<Device>& result = values[index].value;
    try {
      if (override) result = override(index, arguments);
      if (result.kind() != ValueKind::none) return;
      if (const auto* const constant = node.op.as<ConstantOp>()) {
        result = upload_constant<Device>(exec, *constant);
      } else {
        result = graph.forms[index].kind == ValueKind::dense ? arguments.front()
                                                             : node.op.call(exec, arguments);
      }
    } catch (const Error&) {
      rethrow_at(node);
    }
  });
  Values<Device> outputs;
  for (const int output : graph.outputs) outputs.push_back(values[output].value);
  return outputs;
}

#define INSTANTIATE(Device)               \
  LACUNA_COMPILE(upload_constant<Device>) \
  LACUNA_COMPILE(replay<Device>)
LACUNA_EACH_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail

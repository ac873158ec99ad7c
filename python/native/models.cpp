#include "models.hpp"

#include <lacuna/deploy/engine.hpp>

#include "core/buffer.hpp"
#include "deploy/model_from_graph.hpp"
#include "graph/markers.hpp"
#include "values.hpp"

namespace lacuna::python {
namespace {

using Instance = Exec<DefaultDevice>;

constexpr const char* name = "Engine";

template <class T>
Matrix<const T> on_engine_device(const Instance& exec, const char* what, const Array& array) {
  if (array.place != host || default_place() == host) {
    return matrix_of<const T, DefaultDevice>(name, what, array, default_place());
  }
  check_array(name, what, array, element_of<T>(), host, 2);
  const auto copy =
      detail::allocate_matrix<T, DefaultDevice>(exec, name, array.shape[0], array.shape[1]);
  detail::upload_bytes<DefaultDevice>(exec, array.data, copy.data(), array.size() * sizeof(T));
  return copy;
}

template <class T>
Array copy_output(const Instance& exec, const T* data, const Shape& shape, Place place) {
  Array array{nullptr, shape, element_of<T>(), place};
  if (place == default_place()) {
    const Array copy = copy_view(exec, Vector<const T>(data, array.size()), place);
    array.data = copy.data;
    array.owner = copy.owner;
  } else {
    const auto copy =
        std::make_shared<std::vector<T>>(detail::download<DefaultDevice>(exec, data, array.size()));
    array.data = copy->data();
    array.owner = copy;
  }
  return array;
}

template <class T>
Array dequantized(const Instance& exec, const EngineOutput<T>& output, Place place) {
  const auto steps =
      detail::download<DefaultDevice>(exec, output.int8_values.data(), output.int8_values.size());
  std::vector<T> values;
  values.reserve(steps.size());
  for (const std::int8_t step : steps) values.push_back(static_cast<T>(step * output.int8_step));
  const auto buffer = detail::upload<DefaultDevice>(exec, name, values);
  return copy_output(exec, buffer.data, output.shape, place);
}

template <class T>
Frame run_engine(const Instance& exec, Engine<T>& engine, const Frame& frame) {
  std::vector<EngineInput<T>> inputs;
  for (const auto& [coordinates, features] : frame) {
    EngineInput<T>& input = inputs.emplace_back(on_engine_device<T>(exec, "features", features));
    if (coordinates) {
      input.coordinates = on_engine_device<std::int32_t>(exec, "coordinates", *coordinates);
    }
  }
  const Place place = frame.empty() ? host : frame.front().second.place;
  Frame outputs;
  for (const EngineOutput<T>& output : engine.run(exec, inputs)) {
    std::optional<Array> cells;
    if (!output.is_dense) {
      cells = copy_output(exec, output.cells.data(), {output.shape[0], output.cells.extent_int(1)},
                          place);
    }
    outputs.emplace_back(cells, output.int8_values.size() > 0
                                    ? dequantized(exec, output, place)
                                    : copy_output(exec, output.values.data(), output.shape, place));
  }
  return outputs;
}

}  // namespace

int add_constant(detail::Graph& graph, const Array& values, const std::string& its_name,
                 bool is_trained) {
  check_array("export", "constants", values, Element::float64, host, 2);
  const auto* const first = static_cast<const double*>(values.data);
  return graph.add({detail::ConstantOp{static_cast<std::int32_t>(values.shape[0]),
                                       static_cast<std::int32_t>(values.shape[1]),
                                       detail::sum_type_of(graph.scalar),
                                       {first, first + values.size()},
                                       its_name,
                                       is_trained}});
}

Model make_model(detail::Graph graph, const std::vector<std::pair<std::string, int>>& outputs) {
  for (const auto& [its_name, value] : outputs) {
    if (value >= graph.input_count()) graph.nodes.at(value).value_name = its_name;
    graph.outputs.push_back(value);
  }
  return on_default_device([&](const Instance& exec) {
    return detail::ModelAccess::model(detail::model_from_graph(exec, graph, {}));
  });
}

AnyEngine::AnyEngine(const Model& model, const EngineSettings& settings) : model_(model) {
  EngineOptions options;
  for (const Axes& axes : settings.grids) options.grids.push_back(domain_of(axes));
  options.channels = settings.channels;
  options.batch_size = settings.batch_size;
  options.quantization = settings.is_int8 ? Quantization::int8 : Quantization::none;
  options.allow_tf32 = settings.allow_tf32;
  detail::with_scalar(scalar_in(name, {nullptr, {}, settings.element}), [&](auto zero) {
    using T = decltype(zero);
    const auto engine = on_default_device(
        [&](const Instance& exec) { return std::make_shared<Engine<T>>(exec, model, options); });
    run_ = [engine](const Frame& frame) {
      return on_default_device(
          [&](const Instance& exec) { return run_engine<T>(exec, *engine, frame); });
    };
  });
}

Frame AnyEngine::run(const Frame& inputs) {
  const std::lock_guard<std::mutex> lock(mutex_);
  Frame outputs = run_(inputs);
  const detail::Graph& graph = detail::ModelAccess::data(model_).graph;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (graph.forms[graph.outputs[i]].set.is_list) outputs[i].first.reset();
  }
  return outputs;
}

}  // namespace lacuna::python

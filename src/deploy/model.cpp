#include <lacuna/deploy/model.hpp>

#include "coords/describe.hpp"
#include "core/fail.hpp"
#include "deploy/dialect.hpp"
#include "deploy/model_data.hpp"
#include "graph/markers.hpp"

#include <algorithm>
#include <array>
#include <sstream>

namespace lacuna {
namespace {

using namespace detail;

/// Names come from a file, and must not steer a terminal.
std::string printable(std::string name) {
  std::replace_if(
      name.begin(), name.end(), [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  return name;
}

std::string extents(const Index3& index, int axes) {
  return (axes == 3 ? std::to_string(index[0]) + "x" : "") + std::to_string(index[1]) + "x" +
         std::to_string(index[2]);
}

std::string describe(const DialectConvolution& conv, int axes) {
  const Geometry& geometry = conv.geometry;
  const bool is_submanifold = geometry.support() == Support::submanifold;
  std::string text = geometry.is_transposed() ? "transposed " : "regular ";
  if (is_submanifold) text = "submanifold ";
  if (conv.partner) text = "inverse ";
  text += extents(geometry.kernel(), axes) + ", " +
          std::to_string(conv.group_inputs() * conv.groups) + " -> " +
          std::to_string(conv.out_channels);
  if (geometry.stride() != 1) text += ", stride " + extents(geometry.stride(), axes);
  if (!is_submanifold && geometry.padding() != 0) {
    text += ", padding " + extents(geometry.padding(), axes);
  }
  if (geometry.dilation() != 1) text += ", dilation " + extents(geometry.dilation(), axes);
  if (conv.groups != 1) text += ", " + std::to_string(conv.groups) + " groups";
  return text;
}

std::string details(const ModelData& model, const DialectView& dialect, int value) {
  constexpr std::array<const char*, 4> activations = {"", ", ReLU", ", LeakyReLU", ", Sigmoid"};
  const Node& node = model.graph.nodes[value];
  const char* const type = dialect.type_of(value);
  const auto* const scatter = node.op.as<ScatterDenseOp>();
  std::string text;
  if (const auto* const constant = node.op.as<ConstantOp>()) {
    text = detail::describe(std::vector<std::int64_t>{constant->rows, constant->channels}) +
           (constant->name.empty() ? "" : ", ") + printable(constant->name);
  } else if (type == nullptr) {
    text = to_text(node.op.attributes(), false);
  } else if (std::string(type) == convolution_type) {
    const DialectConvolution conv = dialect.convolution(value);
    text =
        describe(conv, model.axes) + activations.at(static_cast<std::size_t>(conv.activation.kind));
  } else if (const auto* const rearrange = node.op.as<RearrangeDenseOp>()) {
    text = detail::describe(rearrange->dims);
  } else if (scatter != nullptr && scatter->extents) {
    text = extents(*scatter->extents, model.axes);
  }
  if ((node.int8.is_int8 || scatter != nullptr) && node.int8.range(0) > 0)
    text += text.empty() ? "int8" : ", int8";
  return text.empty() ? text : ": " + text;
}

std::string describe(const ModelData& model, const ModelInput& input) {
  std::string text = printable(input.name);
  if (input.channels != 0) text += ", " + std::to_string(input.channels) + " channels";
  if (input.is_list) return text + ", a list of rows";
  if (input.cells_of)
    return text + ", on the cells of input " + printable(model.inputs[*input.cells_of].name);
  if (input.grid) return text + ", grid " + extents(*input.grid, model.axes);
  return input.domain && *input.domain != Domain()
             ? text + ", domain " + detail::describe(*input.domain)
             : text;
}

std::string describe(const Preprocessing& preprocessing) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  text << "takes raw points of x, y, z";
  for (const std::string& column : preprocessing.feature_columns) text << ", " << printable(column);
  text << ", in voxels of " << preprocessing.voxel_size
       << (preprocessing.sees_place && !preprocessing.centres_scans ? ", in the sensor's frame\n"
                                                                    : "\n");
  for (std::size_t k = 0; k < preprocessing.feature_columns.size(); ++k) {
    const std::size_t i = preprocessing.first_feature() + k;
    text << "  " << printable(preprocessing.feature_columns[k]) << " had the mean "
         << preprocessing.centres[i] << " and the standard deviation " << preprocessing.spreads[i]
         << " in training\n";
  }
  text << "gives the classes";
  for (std::size_t i = 0; i < preprocessing.class_ids.size(); ++i) {
    text << (i == 0 ? " " : ", ") << preprocessing.class_ids[i];
    if (!preprocessing.class_names.empty() && !preprocessing.class_names[i].empty())
      text << " (" << printable(preprocessing.class_names[i]) << ")";
  }
  text << ", and " << preprocessing.not_finite_id << " to points that are not finite\n";
  return text.str();
}

void check_fit(const ModelData& model, const Preprocessing& preprocessing) {
  const auto refuse = [](const auto&... parts) {
    fail("Model::with_preprocessing", "the model ", parts...);
  };
  const Graph& graph = model.graph;
  if (graph.input_count() != 1 || graph.outputs.size() != 1) {
    refuse("has ", graph.input_count(), " inputs and ", graph.outputs.size(),
           " outputs, expected one of each");
  }
  const InputOp& input = *graph.nodes.front().op.as<InputOp>();
  if (model.axes != 3 || input.is_list || input.stride != InputOp().stride ||
      input.refinement != InputOp().refinement ||
      model.inputs.front().domain.value_or(Domain()) != Domain()) {
    refuse("has an input that is not on an unbounded 3D grid of stride 1");
  }
  if (input.channels != 0 && input.channels != preprocessing.channels()) {
    refuse("takes ", input.channels, " channels, but the preprocessing gives ",
           preprocessing.channels());
  }
  const Form& output = graph.forms[graph.outputs.front()];
  if (output.kind != ValueKind::tensor || output.set.node != 0)
    refuse("has an output that is not on the cells of its input");
  if (static_cast<std::size_t>(output.channels) != preprocessing.class_ids.size()) {
    refuse("gives ", output.channels, " channels, but the preprocessing has ",
           preprocessing.class_ids.size(), " classes");
  }
}

}  // namespace

void detail::refuse_raw_points(const char* operation) {
  fail(operation, "the model carries no preprocessing, and so takes voxels and not raw points. ",
       "lacuna export, without --grid_size, makes one that does from a checkpoint of lacuna train");
}

Model detail::ModelAccess::model(ModelData data) {
  data.inputs.resize(data.graph.input_count());
  for (int i = 0; i < data.graph.input_count(); ++i) {
    const InputOp& op = *data.graph.nodes[i].op.as<InputOp>();
    ModelInput& input = data.inputs[i];
    input.name = data.graph.value_name(i);
    input.channels = op.channels;
    input.is_list = op.is_list;
    if (op.cells_of >= 0) input.cells_of = data.graph.forms[i].set.node;
    if (op.domain) input.domain = op.domain;
    if (!input.domain) continue;
    const Index3 sizes = input.domain->extents();
    input.grid = *input.domain == Domain::bounded(sizes) ? std::optional(sizes) : std::nullopt;
    if (input.domain->axes() == 4) data.axes = 4;
  }
  return Model(std::make_shared<const ModelData>(std::move(data)));
}

int Model::axes() const { return data_->axes; }
const std::vector<ModelInput>& Model::inputs() const { return data_->inputs; }

std::vector<std::string> Model::output_names() const {
  std::vector<std::string> names;
  for (const int output : data_->graph.outputs) names.push_back(data_->graph.value_name(output));
  return names;
}

std::int64_t Model::parameter_count() const {
  std::size_t count = 0;
  for (const Node& node : data_->graph.nodes) {
    if (const auto* const constant = node.op.as<ConstantOp>()) count += constant->values.size();
  }
  return static_cast<std::int64_t>(count);
}

bool Model::has_ranges() const {
  return std::any_of(data_->graph.nodes.begin(), data_->graph.nodes.end(),
                     [](const Node& node) { return node.int8.is_int8 && node.int8.range(0) > 0; });
}

const std::optional<Preprocessing>& Model::preprocessing() const { return data_->preprocessing; }

Model Model::with_preprocessing(const Preprocessing& preprocessing) const {
  preprocessing.check();
  check_fit(*data_, preprocessing);
  ModelData data = *data_;
  data.preprocessing = preprocessing;
  data.inputs.front().domain = Domain();
  return ModelAccess::model(std::move(data));
}

std::string Model::summary() const {
  constexpr std::array<const char*, 4> types = {"float16", "float32", "int8", "float64"};
  const ModelData& model = *data_;
  const Graph& graph = model.graph;
  const DialectView dialect(graph);
  const auto name = [&](int value) {
    return value == Node::absent ? "-" : printable(graph.value_name(value));
  };
  int count = 0;
  std::string nodes;
  for (int value = graph.input_count(); value < graph.size(); ++value) {
    if (dialect.is_implied(value)) continue;
    ++count;
    const char* const type = dialect.type_of(value);
    nodes += "  " + name(value) + " = " +
             (type != nullptr ? type : graph.nodes[value].op.about().name) + "(";
    const std::vector<int> inputs = dialect.inputs_of(value);
    for (const int& input : inputs) nodes += (&input == inputs.data() ? "" : ", ") + name(input);
    nodes += ")" + details(model, dialect, value) + '\n';
  }

  std::ostringstream text;
  text.imbue(std::locale::classic());
  text << model.axes << "D model of " << count << " nodes and " << parameter_count()
       << " parameters in " << types.at(static_cast<std::size_t>(model.weight_type)) << ", "
       << (has_ranges() ? "with" : "without") << " int8 ranges\n";
  if (model.preprocessing) {
    text << describe(*model.preprocessing);
  } else if (model.takes_segmentation_features) {
    text << "takes the voxel features of lacuna train, and no raw points\n";
  }
  for (const ModelInput& input : model.inputs) text << "input " << describe(model, input) << '\n';
  text << nodes;
  for (const int output : graph.outputs) {
    text << "output " << name(output)
         << (graph.forms[output].kind == ValueKind::dense ? ", dense\n" : ", sparse\n");
  }
  return text.str();
}

}  // namespace lacuna

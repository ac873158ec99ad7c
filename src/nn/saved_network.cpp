// Each line of the text is a word and then attributes. The word is the kind of a record, or the
// name of a node's operation. docs/checkpoints.md describes them.

#include "nn/saved_network.hpp"

#include <lacuna/core/detail/call_name.hpp>

#include "graph/markers.hpp"
#include "nn/bound_graph.hpp"
#include "nn/state_checks.hpp"
#include "nn/training_layers.hpp"

namespace lacuna::detail {
namespace {

constexpr const char* operation = "rebuild";
constexpr std::int32_t graph_version = 1;

using Numbers = std::vector<std::int64_t>;

// The records. Each shows its attributes to a Fields, for writing and for reading.

struct Header {
  static constexpr const char* word = "graph";
  std::int32_t version = 0;
  ScalarType scalar = ScalarType::f32;

  void fields(Fields& field) {
    field("version", version);
    if (version != graph_version) {
      fail(operation, "the graph has version ", version, ", but this release reads version ",
           graph_version, version < graph_version ? "" : "; it needs a newer Lacuna");
    }
    field("scalar", scalar);
  }
};

struct LayerRecord {
  static constexpr const char* word = "layer";
  SavedLayer layer;
  std::int32_t depth = 0;

  void fields(Fields& field) {
    field("depth", depth);
    field("name", layer.name);
    field("description", layer.description);
    field("is_prunable", layer.is_prunable);
    field("has_own_training", layer.has_own_training);
  }
};

struct TensorRecord {
  static constexpr const char* word = "tensor";
  SavedLayer::Tensor tensor;

  void fields(Fields& field) {
    field("name", tensor.name);
    field("is_buffer", tensor.is_buffer);
    field("centre", tensor.initial.centre);
    field("spread", tensor.initial.spread);
    field("groups", tensor.groups);
    if (tensor.groups < 1) fail(operation, "got ", tensor.groups, " groups, expected at least 1");
    bool has_geometry = tensor.geometry.has_value();
    field("has_geometry", has_geometry);
    if (!has_geometry) return;
    Geometry geometry = tensor.geometry.value_or(Geometry::submanifold(1));
    field(geometry);
    tensor.geometry = geometry;
  }
};

struct CounterRecord {
  static constexpr const char* word = "counter";
  SavedLayer::Counter counter;

  void fields(Fields& field) {
    field("name", counter.name);
    field("is_seed", counter.is_seed);
  }
};

/// A kind that has no settings gets one without values.
struct SettingRecord {
  static constexpr const char* word = "setting";
  std::string kind;
  std::string name = {};
  std::vector<double> values = {};
  bool is_for_training = false;

  void fields(Fields& field) {
    field("kind", kind);
    field("name", name);
    field("values", values);
    field("is_for_training", is_for_training);
  }
};

/// It shares its line with the attributes of the node's operation.
struct NodeRecord {
  std::string name;
  Numbers inputs = {};

  void fields(Fields& field) {
    field("node.name", name);
    field("node.inputs", inputs);
  }
};

/// The last line, without which the text has been cut short.
struct Outputs {
  static constexpr const char* word = "outputs";
  Numbers nodes;

  void fields(Fields& field) { field("nodes", nodes); }
};

template <class Record>
std::string line_of(const char* word, Record record, Attributes attributes = {}) {
  Fields fields = Fields::writing_to(attributes);
  record.fields(fields);
  return word + (' ' + to_text(attributes)) + '\n';
}

template <class Record>
std::string line_of(const Record& record) {
  return line_of(Record::word, record);
}

void append_layer(const SavedLayer& layer, std::int32_t depth, std::string& text) {
  text += line_of(LayerRecord{
      {layer.name, layer.description, layer.is_prunable, layer.has_own_training}, depth});
  for (const auto& tensor : layer.tensors) text += line_of(TensorRecord{tensor});
  for (const auto& counter : layer.counters) text += line_of(CounterRecord{counter});
  for (const auto& [kind, settings] : layer.settings) {
    if (settings.empty()) text += line_of(SettingRecord{kind});
    for (const nn::LayerSetting& setting : settings)
      text += line_of(SettingRecord{kind, setting.name, setting.values, setting.is_for_training});
  }
  for (const SavedLayer& child : layer.children) append_layer(child, depth + 1, text);
}

/// Takes its attributes out of the others.
template <class Record>
Record take(Attributes& attributes) {
  Record record{};
  Fields fields = Fields::reading_from(attributes);
  record.fields(fields);
  return record;
}

template <class Record>
Record read(Attributes& attributes) {
  auto record = take<Record>(attributes);
  if (!attributes.empty()) {
    fail(operation, "the attribute '", attributes.begin()->first,
         "' is unknown; a newer Lacuna may have written it");
  }
  return record;
}

/// A line break within quotes is part of a name.
std::size_t end_of_line(const std::string& text, std::size_t at) {
  for (bool is_quoted = false; at < text.size(); ++at) {
    if (text[at] == '\n' && !is_quoted) return at;
    if (text[at] == '"') is_quoted = !is_quoted;
    if (text[at] == '\\' && is_quoted) ++at;
  }
  return text.size();
}

class Reader {
 public:
  explicit Reader(const nn::State& state) : state_(state) {}

  void add_line(const std::string& word, Attributes attributes) {
    if (has_header_ == (word == Header::word) || !network_.graph.outputs.empty()) {
      fail(operation, "got '", word, "' out of order, expected 'graph' first and 'outputs' last");
    }
    if (word == Header::word) {
      network_.graph.scalar = read<Header>(attributes).scalar;
      has_header_ = true;
    } else if (word == LayerRecord::word) {
      add_layer(read<LayerRecord>(attributes));
    } else if (word == TensorRecord::word) {
      const auto tensor = read<TensorRecord>(attributes).tensor;
      entry_of(operation, state_, layer().prefix + tensor.name);
      layer().saved->tensors.push_back(tensor);
    } else if (word == CounterRecord::word) {
      layer().saved->counters.push_back(read<CounterRecord>(attributes).counter);
    } else if (word == SettingRecord::word) {
      const auto record = read<SettingRecord>(attributes);
      nn::LayerSettings& settings = layer().saved->settings[record.kind];
      if (record.values.empty()) return;
      settings.emplace_back(record.name, 0, record.is_for_training).values = record.values;
    } else if (word == Outputs::word) {
      set_outputs(read<Outputs>(attributes).nodes);
    } else {
      add_node(word, std::move(attributes));
    }
  }

  SavedNetwork finish() {
    if (open_.empty() || network_.graph.input_count() == 0 || network_.graph.outputs.empty())
      fail(operation, "the graph lacks its layers, its inputs or its outputs");
    return std::move(network_);
  }

 private:
  struct OpenLayer {
    SavedLayer* saved;
    std::string prefix;
  };

  /// The latest one.
  [[nodiscard]] const OpenLayer& layer() const {
    if (open_.empty()) fail(operation, "got a part of a layer before any layer");
    return open_.back();
  }

  void add_layer(const LayerRecord& record) {
    const auto depth = static_cast<std::size_t>(record.depth);
    if (depth > open_.size() || (depth == 0) != open_.empty())
      fail(operation, "got a layer of depth ", record.depth, ", which has no parent");
    if (depth == 0) {
      network_.root = record.layer;
      return open_.push_back({&network_.root, ""});
    }
    open_.resize(depth);
    std::string prefix = layer().prefix + record.layer.name + ".";
    if (prefix.size() > SavedNetwork::most_path_bytes) {
      fail(operation, "a layer's path has ", prefix.size(), " bytes, expected at most ",
           +SavedNetwork::most_path_bytes);
    }
    open_.push_back({&layer().saved->children.emplace_back(record.layer), std::move(prefix)});
  }

  [[nodiscard]] int value_of(std::int64_t node) const {
    if (node < 0 || node >= static_cast<std::int64_t>(values_.size()))
      fail(operation, "got node ", node, ", expected one of the ", values_.size(), " before");
    return values_[node];
  }

  static Op op_of(const std::string& name, Attributes attributes) {
    if (name == DropoutLayerOp::info.name) return read<DropoutLayerOp>(attributes);
    if (name == BatchNormLayerOp::info.name) return read<BatchNormLayerOp>(attributes);
    return {name, std::move(attributes)};
  }

  void add_node(const std::string& word, Attributes attributes) {
    const auto record = take<NodeRecord>(attributes);
    Node node{op_of(word, std::move(attributes)), {}, record.name};
    for (const std::int64_t input : record.inputs)
      node.inputs.push_back(input == Node::absent ? +Node::absent : value_of(input));
    if (const std::string* const name = state_entry_of(node)) {
      const ConstantOp& constant = *node.op.as<ConstantOp>();
      const nn::Array& entry = entry_of(operation, state_, *name);
      if ((entry.shape().empty() ? 1 : entry.shape().back()) != constant.channels ||
          static_cast<std::int64_t>(entry.size()) !=
              std::int64_t{constant.rows} * constant.channels) {
        fail(operation, "entry '", *name, "' has shape ", nn::to_string(entry.shape()),
             ", but is used as ", constant.rows, " rows of ", constant.channels, " channels");
      }
    }
    values_.push_back(network_.graph.add(std::move(node)));
  }

  void set_outputs(const Numbers& nodes) {
    Graph& graph = network_.graph;
    for (const std::int64_t node : nodes) {
      graph.outputs.push_back(value_of(node));
      if (graph.forms[graph.outputs.back()].kind != ValueKind::tensor)
        fail(operation, "got node ", node, " as an output, expected one that makes a tensor");
    }
  }

  const nn::State& state_;
  SavedNetwork network_;
  bool has_header_ = false;
  std::vector<OpenLayer> open_;  ///< the latest layer and its ancestors
  std::vector<int> values_;      ///< of each node of the text, since a graph keeps no set twice
};

}  // namespace

std::string to_text(const SavedNetwork& network) {
  const Graph& graph = network.graph;
  std::string text = line_of(Header{graph_version, graph.scalar});
  append_layer(network.root, 0, text);
  for (const Node& node : graph.nodes) {
    text += line_of(node.op.about().name,
                    NodeRecord{node.name, Numbers(node.inputs.begin(), node.inputs.end())},
                    node.op.attributes());
  }
  return text + line_of(Outputs{Numbers(graph.outputs.begin(), graph.outputs.end())});
}

SavedNetwork network_from(const std::string& text, const nn::State& state) {
  const CallName call(operation);
  Reader reader(state);
  for (std::size_t start = 0, number = 1; start < text.size(); ++number) {
    const std::string line = text.substr(start, end_of_line(text, start) - start);
    start += line.size() + 1;
    const std::string word = line.substr(0, line.find(' '));
    try {
      reader.add_line(word, attributes_from(line.substr(word.size())));
    } catch (const InvalidArgument& error) {
      throw InvalidArgument(error.what() + (", at line " + std::to_string(number)));
    }
  }
  return reader.finish();
}

}  // namespace lacuna::detail

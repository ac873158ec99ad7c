#include "operations/harness.hpp"

#include <lacuna/deploy/to_module.hpp>
#include <lacuna/deploy/trace.hpp>
#include <lacuna/io/checkpoint.hpp>
#include <lacuna/io/onnx.hpp>

#include "core/instantiate.hpp"
#include "deploy/model_data.hpp"
#include "graph/replay.hpp"
#include "nn/trace_module.hpp"
#include "support/files.hpp"
#include "support/poison.hpp"

namespace lacuna::test {
namespace {

using detail::Graph;
constexpr int traced_rows = 29;

class CaseModule final : public nn::MultiModule<double> {
 public:
  explicit CaseModule(const Case& test) : test_(test) {
    const Inputs x = as_doubles(upload_frame(test, draw_frame(test, 0), ScalarType::f64));
    for (std::size_t i = 0; i < x.size(); ++i) {
      const Input& input = test.inputs[i];
      if (input.kind != Input::Kind::parameter) continue;
      parameters_.push_back(
          add_parameter("p" + std::to_string(i), {input.rows, input.channels}, {}));
      assign(Instance(), parameters_.back(), x[i].tensor());
    }
    eval();
  }

  Inputs forward_many(const Instance& exec, const Inputs& inputs) override {
    Inputs x = inputs;
    x.insert(x.end(), parameters_.begin(), parameters_.end());
    return {test_.network(exec, x)};
  }

 private:
  const Case& test_;
  Inputs parameters_;
};

template <class T>
std::vector<SparseTensor<T>> examples_of(const Case& test) {
  constexpr ScalarType scalar = detail::scalar_type_of<T>;
  // With one sample, a global pool has the very set of a parameter. A trace must not rely on that.
  const Frame frame = draw_frame(test, traced_rows, scalar, 1);
  std::vector<SparseTensor<T>> examples;
  for (const AnyValue& x : without_parameters(test, upload_frame(test, frame, scalar))) {
    examples.push_back(std::get<Variable<T>>(x.variable()).tensor());
  }
  return examples;
}

/// The network runs once, and the checkpoint then finds its graph on made-up cells.
Checkpoint checkpoint_of(const Case& test) {
  CaseModule module(test);
  const AnyValues inputs = upload_frame(test, draw_frame(test, traced_rows), ScalarType::f64);
  module(Instance(), as_doubles(without_parameters(test, inputs)));
  Checkpoint checkpoint = make_checkpoint(Instance(), module);
  // Made-up inputs are no labels, and two of them do not have the same cells.
  const auto is_constrained = [](const Input& input) {
    return !input.takes_gradient || input.kind == Input::Kind::reordered;
  };
  if (checkpoint.graph.text.empty() &&
      std::any_of(test.inputs.begin(), test.inputs.end(), is_constrained)) {
    checkpoint = make_checkpoint(Instance(), module, examples_of<double>(test));
  }
#if defined(LACUNA_ENABLE_HDF5)
  const Scratch scratch;
  write_checkpoint(scratch.path("case.h5"), checkpoint);
  checkpoint = read_checkpoint(scratch.path("case.h5"));
#endif
  return checkpoint;
}

template <class T>
AnyEngine::Output run_engine(Engine<T>& engine, const std::vector<ModelInput>& wanted,
                             const AnyValues& values) {
  std::vector<EngineInput<T>> inputs;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    const auto& x = std::get<Variable<T>>(values[i].variable());
    if (wanted[i].is_list) {
      inputs.emplace_back(x.features());
    } else {
      inputs.emplace_back(x.coords().coordinates(), x.features()).rows = x.coords().active_rows();
    }
  }
  const EngineOutput<T>& y = engine.run(Instance(), inputs).at(0);
  const auto flat = download<std::int32_t>(y.cells);
  Cells cells(y.shape.front());
  for (std::size_t i = 0; i < 4 * cells.size(); ++i) cells[i / 4][i % 4] = flat.at(i);
  return {cells, download(y.values)};
}

}  // namespace

void for_each_case(const std::function<void(const Case&)>& check) {
  for (const Case& test : all_cases()) {
    DYNAMIC_SECTION(test.name()) {
      const PoisonedMemory poisoned;
      check(test);
    }
  }
}

const Graph& graph_of(const Case& test) {
  static std::map<const Case*, Graph> traced;
  if (traced.count(&test) == 0) {
    CaseModule module(test);
    traced[&test] =
        detail::trace_module<double, DefaultDevice>(Instance(), module, examples_of<double>(test));
  }
  return traced.at(&test);
}

OpTypes rows_of(const Graph& graph) {
  OpTypes rows;
  for (const detail::Node& node : graph.nodes) rows.insert(&node.op.type());
  return rows;
}

bool has_trait(const Graph& graph, detail::OpInfo::Trait trait) {
  return std::any_of(graph.nodes.begin(), graph.nodes.end(),
                     [&](const detail::Node& node) { return node.op.about().has(trait); });
}

AnyValues without_parameters(const Case& test, AnyValues values) {
  while (test.inputs.at(values.size() - 1).kind == Input::Kind::parameter) values.pop_back();
  return values;
}

AnyValue run_case(const Case& test, const Graph& graph, const AnyValues& inputs) {
  const ScalarType scalar = inputs.front().scalar();
  if (scalar == ScalarType::f64) return test.network(Instance(), as_doubles(inputs));
  return detail::replay<DefaultDevice>(Instance(), with_scalar_type(graph, scalar),
                                       without_parameters(test, inputs))
      .front();
}

Model model_of(const Case& test, ScalarType scalar) {
  if (scalar == ScalarType::f64) {
    CaseModule module(test);
    return trace(Instance(), module, examples_of<double>(test));
  }
  return detail::with_scalar(scalar, [&](auto zero) {
    using T = decltype(zero);
    const auto module = to_module<T>(Instance(), detail::ModelAccess::model({graph_of(test)}));
    module->eval();
    return trace(Instance(), *module, examples_of<T>(test));
  });
}

Model reopened(const Model& model) {
#if defined(LACUNA_ENABLE_ONNX)
  const Scratch scratch;
  save_onnx(scratch.path("case.onnx"), model);
  return load_onnx(scratch.path("case.onnx"));
#else
  return model;
#endif
}

LoadedRun run_loaded(const Case& test, Format format, const AnyValues& inputs) {
  return detail::with_scalar(inputs.front().scalar(), [&](auto zero) {
    using T = decltype(zero);
    const Instance exec;
    const auto module = format == Format::model ? to_module<T>(exec, reopened(model_of(test)))
                                                : rebuild<T>(exec, checkpoint_of(test));
    std::vector<Variable<T>> typed;
    for (const AnyValue& x : inputs) typed.push_back(std::get<Variable<T>>(x.variable()));
    LoadedRun run{(*module)(exec, typed).front(), {}};
    for (const auto& entry : module->parameters()) run.parameters.emplace_back(entry.value);
    return run;
  });
}

double tolerance_of(const Graph& graph, ScalarType scalar) {
  double share = 32 * epsilon_of(detail::sum_type_of(scalar));
  for (int node = graph.input_count(); node < graph.size(); ++node) {
    if (graph.forms[node].kind == detail::ValueKind::tensor) share += epsilon_of(scalar) / 2;
  }
  return share;
}

double largest_of(const Field& x) {
  double largest = 0;
  for (const auto& [cell, row] : x) {
    for (const double value : row) {
      largest = std::max(largest, std::isnan(value) ? HUGE_VAL : std::abs(value));
    }
  }
  return largest;
}

// This uses no REQUIRE, since a rank that left a case would leave the others waiting.
void check_close(const Field& got, const Field& expected, double share) {
  const double largest = std::max(1.0, largest_of(expected));
  CHECK(std::isfinite(largest));
  CHECK(got.size() == expected.size());
  for (const auto& [cell, row] : expected) {
    const auto found = got.find(cell);
    bool is_close = found != got.end() && found->second.size() == row.size();
    for (std::size_t c = 0; is_close && c < row.size(); ++c) {
      is_close = std::abs(found->second[c] - row[c]) <= share * largest;
    }
    if (is_close) continue;
    using Catch::Detail::stringify;
    FAIL_CHECK("at " << stringify(cell) << " got "
                     << (found != got.end() ? stringify(found->second) : "no row") << ", expected "
                     << stringify(row) << " within " << share * largest);
    return;
  }
}

Field AnyEngine::Output::field() const {
  Field rows;
  for (std::size_t i = 0; i < values.size(); ++i) {
    rows[cells[i / (values.size() / cells.size())]].push_back(values[i]);
  }
  return rows;
}

AnyEngine::AnyEngine(const Case& test, const Model& model, ScalarType scalar, EngineOptions options)
    : inputs_(model.inputs()) {
  options.batch_size = draw_frame(test, 0).batch_size;
  engine_ = detail::with_scalar(scalar, [&](auto zero) {
    return std::make_unique<Any>(Engine<decltype(zero)>(Instance(), model, options));
  });
}

AnyEngine::Output AnyEngine::run(const AnyValues& inputs) {
  return std::visit([&](auto& engine) { return run_engine(engine, inputs_, inputs); }, *engine_);
}

std::int64_t AnyEngine::warm_ups() const {
  return std::visit([](const auto& engine) { return engine.warm_ups(); }, *engine_);
}

bool AnyEngine::has_graph() const {
  return std::visit([](const auto& engine) { return engine.has_graph(); }, *engine_);
}

}  // namespace lacuna::test

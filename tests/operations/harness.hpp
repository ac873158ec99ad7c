#pragma once

#include <lacuna/deploy/engine.hpp>

#include "graph/graph.hpp"
#include "operations/frames.hpp"

#include <memory>
#include <set>

/// What the tests of all cases share: a case as a graph, as a model and in an engine.
namespace lacuna::test {

/// The rows of the frames that values are checked on. None is the traced frame, and the last
/// outgrows the room that an engine has made by then.
constexpr std::array<int, 4> frame_rows = {67, 1, 0, 397};

/// Runs `check` for every case, each in a section of its name and on poisoned memory.
void for_each_case(const std::function<void(const Case&)>& check);

/// What a case traces to in double, with nothing folded.
const detail::Graph& graph_of(const Case& test);

using OpTypes = std::set<const detail::OpType*>;
OpTypes rows_of(const detail::Graph& graph);
bool has_trait(const detail::Graph& graph, detail::OpInfo::Trait trait);

/// The values without the parameters, which a graph holds itself.
AnyValues without_parameters(const Case& test, AnyValues values);

/// The case's own network for double, and its graph for the other scalar types.
AnyValue run_case(const Case& test, const detail::Graph& graph, const AnyValues& inputs);

/// Traced in `scalar`.
Model model_of(const Case& test, ScalarType scalar = ScalarType::f64);

/// Saved and loaded again. A build without ONNX gives the model itself.
Model reopened(const Model& model);

enum class Format { model, checkpoint };

struct LoadedRun {
  AnyValue result;
  AnyValues parameters;
};

/// Saves the case, makes a module from that file alone, and runs it, which records gradients.
LoadedRun run_loaded(const Case& test, Format format, const AnyValues& inputs);

/// The error that `graph` may have in `scalar`, as a share of its largest value: a rounding for
/// each tensor that it makes or stores, and some more in the type of its sums.
double tolerance_of(const detail::Graph& graph, ScalarType scalar);

/// The largest magnitude, where NaN counts as infinite.
double largest_of(const Field& x);

/// The cells must be the same, and each value within `share` of the largest, or of 1.
void check_close(const Field& got, const Field& expected, double share);

/// An Engine of any scalar type, for the inputs of one case.
class AnyEngine {
 public:
  struct Output {
    Cells cells;
    Values values;

    [[nodiscard]] Field field() const;
  };

  AnyEngine(const Case& test, const Model& model, ScalarType scalar, EngineOptions options = {});

  /// Takes what upload_frame() gives.
  Output run(const AnyValues& inputs);
  [[nodiscard]] std::int64_t warm_ups() const;
  [[nodiscard]] bool has_graph() const;

 private:
  using Any = std::variant<Engine<double>, Engine<float>, Engine<half>, Engine<bfloat16>>;

  std::unique_ptr<Any> engine_;
  std::vector<ModelInput> inputs_;
};

}  // namespace lacuna::test

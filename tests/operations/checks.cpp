#include "operations/checks.hpp"

#include <lacuna/deploy/calibration.hpp>

#include "deploy/model_data.hpp"

namespace lacuna::test {
namespace {

using detail::Graph;
using detail::OpInfo;

#if defined(KOKKOS_ENABLE_CUDA)
constexpr bool has_cuda_graphs = true;
#else
constexpr bool has_cuda_graphs = false;
#endif

const Graph& graph_in(const Model& model) { return detail::ModelAccess::data(model).graph; }

/// The gradient of each of `leaves`, for an upstream gradient that depends only on the cell.
std::vector<Field> gradient_fields(const AnyValue& result, const AnyValues& leaves) {
  const Instance exec;
  const Value y = detail::variable_in<double, DefaultDevice>(exec, result);
  Values upstream;
  for (const Cell& cell : cells_of(y.coords())) {
    for (int c = 0; c < y.channels(); ++c) {
      upstream.push_back(std::cos(cell[0] + 2 * cell[1] + 3 * cell[2] + 5 * cell[3] + 7 * c));
    }
  }
  upstream.resize(y.features().size(), NAN);
  const auto features = upload<Matrix<double>>(upstream, y.features().extent(0), y.channels());
  if (y.needs_gradient()) {
    backward(exec, y, Tape::release, Value(exec, y.tensor().with_features(features)));
  }
  std::vector<Field> fields;
  for (const AnyValue& leaf : leaves) {
    fields.push_back(std::visit(
        [](const auto& x) {
          return x.gradient() ? field_of(*x.gradient())
                              : mapped(field_of(x.tensor()), [](double) { return 0; });
        },
        leaf.variable()));
  }
  return fields;
}

/// How often `action` copies between the host and the device. A CPU shows that as a launch.
int count_transfers(const std::function<void()>& action) {
  static int count = 0;
  count = 0;
  Kokkos::Tools::Experimental::set_begin_parallel_for_callback(
      [](const char* label, std::uint32_t /*instance*/, std::uint64_t* /*id*/) {
        if (std::string(label) == "lacuna::transfer") ++count;
      });
  action();
  Kokkos::Tools::Experimental::set_callbacks({});
  return count;
}

/// The root of the sum of squares of the error is within `share` of that of the values.
void check_close_overall(const Field& got, const Field& expected, double share) {
  REQUIRE(got.size() == expected.size());
  double error = 0;
  double size = 0;
  for (const auto& [cell, row] : expected) {
    for (std::size_t c = 0; c < row.size(); ++c) {
      error = std::hypot(error, got.at(cell).at(c) - row[c]);
      size = std::hypot(size, row[c]);
    }
  }
  CHECK(error <= share * size);
}

}  // namespace

void check_values(const Case& test, ScalarType scalar) {
  const Graph& graph = graph_of(test);
  for (const int rows : frame_rows) {
    INFO(name_of(scalar) << ", " << rows << " rows");
    const Frame frame = draw_frame(test, rows, scalar);
    const Field expected = test.reference(frame);
    if (rows == frame_rows.back()) CHECK_FALSE(expected.empty());
    check_close(field_of(run_case(test, graph, upload_frame(test, frame, scalar))), expected,
                tolerance_of(graph, scalar));
  }
}

int check_derivatives(const Case& test) {
  const Instance exec;
  const AnyValues leaves = upload_frame(test, draw_frame(test, 61), ScalarType::f64);
  const Inputs all = as_doubles(leaves);
  const std::vector<Field> found = gradient_fields(test.network(exec, all), leaves);
  std::vector<Tensor> moved;
  double steepest = 0;
  for (std::size_t i = 0; i < all.size(); ++i) {
    steepest = std::max(steepest, largest_of(found[i]));
    if (test.inputs[i].takes_gradient) {
      moved.push_back(all[i].tensor());
    } else {
      CHECK(largest_of(found[i]) == 0);
    }
  }
  const Function function = [&](const Inputs& given) {
    Inputs x = all;
    for (std::size_t i = 0, next = 0; i < x.size(); ++i) {
      if (test.inputs[i].takes_gradient) x[i] = given[next++];
    }
    // The factor keeps the derivatives of a mean well above the tolerance.
    return (steepest < 0.1 ? 30 : 1) * test.network(exec, x);
  };
  const bool is_once = has_trait(graph_of(test), OpInfo::first_derivatives_only);
  is_once ? check_once(moved, function) : check_twice(moved, function);
  return is_once ? 1 : 2;
}

Deployment check_engine(const Case& test, ScalarType scalar) {
  const Graph& graph = graph_of(test);
  const Model traced = model_of(test, scalar);
  const Model loaded = reopened(traced);
  AnyEngine engine(test, loaded, scalar);
  // In double the file must lose nothing. The other types also run a model of doubles.
  const bool is_double = scalar == ScalarType::f64;
  AnyEngine other(test, is_double ? traced : reopened(model_of(test)), scalar);
  for (const int rows : frame_rows) {
    INFO(name_of(scalar) << ", " << rows << " rows");
    const Frame frame = draw_frame(test, rows, scalar);
    const AnyValues inputs = upload_frame(test, frame, scalar);
    const Field expected = test.reference(frame);
    const Field got = engine.run(inputs).field();
    const double tolerance = tolerance_of(graph, scalar);
    check_close(got, expected, tolerance);
    check_close(other.run(inputs).field(), is_double ? got : expected, is_double ? 0 : tolerance);
  }

  const auto is_list = [](const ModelInput& input) { return input.is_list; };
  const bool waits = has_trait(graph, OpInfo::waits) ||
                     std::any_of(loaded.inputs().begin(), loaded.inputs().end(), is_list);
  const bool by_capacity = engine.warm_ups() > 0;
  CHECK(by_capacity == !waits);
  CHECK(engine.warm_ups() <= 2);  // for the first frame and for the last
  CHECK(engine.has_graph() == (has_cuda_graphs && !waits));
  if (on_cpu && by_capacity) {
    // A CUDA graph could not hold one.
    const AnyValues inputs = upload_frame(test, draw_frame(test, 31, scalar), scalar);
    CHECK(count_transfers([&] { engine.run(inputs); }) == 0);
  }
  return {rows_of(graph_in(loaded)), by_capacity};
}

void check_loaded(const Case& test, Format format, ScalarType scalar) {
  INFO(name_of(scalar));
  const Frame frame = draw_frame(test, frame_rows.front(), scalar);
  const AnyValues doubles = upload_frame(test, frame, ScalarType::f64);
  const auto all = gradient_fields(test.network(Instance(), as_doubles(doubles)), doubles);
  AnyValues leaves = without_parameters(test, upload_frame(test, frame, scalar));
  const LoadedRun run = run_loaded(test, format, leaves);
  check_close(field_of(run.result), test.reference(frame), tolerance_of(graph_of(test), scalar));

  // Parameters are told by their values. A model may have folded some into others.
  std::vector<Field> expected = all;
  expected.resize(leaves.size());
  for (std::size_t input = leaves.size(); input < all.size(); ++input) {
    const Field stored = mapped(frame[input], [&](double value) {
      return scalar == ScalarType::f64 ? value : static_cast<float>(value);
    });
    const auto found = std::find_if(run.parameters.begin(), run.parameters.end(),
                                    [&](const AnyValue& x) { return field_of(x) == stored; });
    CHECK((found != run.parameters.end() || format == Format::model));
    if (found == run.parameters.end()) continue;
    leaves.push_back(*found);
    expected.push_back(all[input]);
  }
  const auto got = gradient_fields(run.result, leaves);
  for (std::size_t input = 0; input < got.size(); ++input) {
    CAPTURE(input);
    if (scalar == detail::sum_type_of(scalar)) {
      // The backward pass rounds as often again.
      check_close(got[input], expected[input], 2 * tolerance_of(graph_of(test), scalar));
    } else {
      // Rounding moves a share of about epsilon of the values across a kink, where slopes jump.
      check_close_overall(got[input], expected[input], std::sqrt(epsilon_of(scalar)));
    }
  }
}

OpTypes check_int8(const Case& test) {
  const Frame frame = draw_frame(test, frame_rows.back(), ScalarType::f16);
  std::vector<SparseTensor<float>> sample;
  for (const AnyValue& x : without_parameters(test, upload_frame(test, frame, ScalarType::f32))) {
    sample.push_back(std::get<Variable<float>>(x.variable()).tensor());
  }
  Calibration calibration(model_of(test));
  calibration.add_frame(Instance(), sample);
  const Model model = reopened(calibration.result());
  OpTypes rows;
  for (const detail::Node& node : graph_in(model).nodes) {
    if (node.int8.is_int8 && node.int8.range(0) > 0) rows.insert(&node.op.type());
  }
  if (rows.empty()) return rows;

  EngineOptions options;
  options.quantization = Quantization::int8;
  const AnyValues inputs = upload_frame(test, frame, ScalarType::f16);
  const Field got = AnyEngine(test, model, ScalarType::f16, options).run(inputs).field();
  check_close(got, test.reference(frame), 4.0 / 127);
  const bool differs_from_half = got != AnyEngine(test, model, ScalarType::f16).run(inputs).field();
  CHECK(differs_from_half);
  return rows;
}

}  // namespace lacuna::test

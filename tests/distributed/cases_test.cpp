// Every case of tests/operations on several ranks, against one rank and against its reference.

#include "distributed/ranks.hpp"
#include "operations/harness.hpp"

namespace lacuna::test {
namespace {

/// The same frame twice. `whole` has the rows of all ranks in their order.
struct SharedFrame {
  Frame whole;
  Frame own;
};

SharedFrame share_frame(const Case& test, const Scene& scene, ScalarType scalar) {
  const Frame drawn = draw_frame(test, scene.rows, scalar);
  SharedFrame frame{drawn, drawn};
  for (std::size_t i = 0; i < test.inputs.size(); ++i) {
    const Input::Kind kind = test.inputs[i].kind;
    if (kind == Input::Kind::parameter) continue;
    // Inputs with the same cells have the same owners, and the others have owners of their own.
    const std::size_t source = kind == Input::Kind::grid || kind == Input::Kind::points ? i : 0;
    std::mt19937 random(scene.seed + source);
    const bool is_list = test.inputs[source].kind == Input::Kind::points;
    std::vector<int> owners;
    for (const Cell& cell : drawn.order(source)) {
      owners.push_back(owner_of(scene, is_list ? Cell{} : cell, random));
    }
    if (is_list) std::sort(owners.begin(), owners.end());
    std::map<Cell, int> owner;
    for (std::size_t row = 0; row < owners.size(); ++row) {
      owner[drawn.order(source)[row]] = owners[row];
    }
    Cells& all = frame.whole.parts[i].order;
    std::stable_sort(all.begin(), all.end(),
                     [&](const Cell& a, const Cell& b) { return owner[a] < owner[b]; });
    Cells& own = frame.own.parts[i].order = {};
    std::copy_if(all.begin(), all.end(), std::back_inserter(own),
                 [&](const Cell& cell) { return owner[cell] == world().rank(); });
  }
  return frame;
}

/// The result, and then the gradient of each input.
std::vector<Tensor> result_and_gradients(const Case& test, const Frame& frame,
                                         const Communicator& ranks) {
  const Instance exec;
  const Inputs x = as_doubles(upload_frame(test, frame, ScalarType::f64, ranks));
  const Value y = test.network(exec, x);
  // It is positive, since a sum that cancels has no last places to compare.
  const Value upstream(exec,
                       scale(exec, values_by_cell<double>(y.coords(), y.channels(), 99), 1, 1));
  std::vector<Tensor> all = {y.tensor()};
  for (const Value& slope : gradients(exec, y, x, Tape::release, upstream)) {
    all.push_back(slope.tensor());
  }
  return all;
}

}  // namespace

TEST_CASE("every case has one rank's results and gradients", "[operations]") {
  for_each_case([](const Case& test) {
    // On three ranks a case meets every ownership. On other counts the cases take turns.
    std::vector<Scene> all = scenes(30);
    if (world().size() != 3)
      all = {all[(&test - all_cases().data() + world().size()) % all.size()]};
    for (Scene scene : all) {
      CAPTURE(scene.seed);
      scene.rows = 170 + static_cast<int>(scene.seed);
      const SharedFrame frame = share_frame(test, scene, ScalarType::f64);
      const auto whole = result_and_gradients(test, frame.whole, {});
      const auto part = result_and_gradients(test, frame.own, world());
      check_match(part[0], whole[0], test.on_ranks);
      for (std::size_t i = 1; i < whole.size(); ++i) {
        INFO("the gradient of input " << i - 1);
        check_match(part[i], whole[i], Match::rounding);
      }
    }
  });
}

TEST_CASE("every case has one rank's second derivatives", "[operations]") {
  for_each_case([](const Case& test) {
    const auto curvatures = [&](const Frame& frame, const Communicator& ranks) {
      const Instance exec;
      const Inputs x = as_doubles(upload_frame(test, frame, ScalarType::f64, ranks));
      const auto weighed = [&](const Value& y) {
        return dot(exec, y * y, Value(exec, values_by_cell<double>(y.coords(), y.channels(), 99)));
      };
      const Inputs first = gradients(exec, weighed(test.network(exec, x)), x, Tape::extend);
      Value sum = weighed(first.front());
      for (std::size_t i = 1; i < first.size(); ++i) sum = sum + weighed(first[i]);
      return gradients(exec, sum, x);
    };
    Scene scene = scenes(50).front();
    scene.rows = 120;
    const SharedFrame frame = share_frame(test, scene, ScalarType::f64);
    const Inputs whole = curvatures(frame.whole, {});
    const Inputs part = curvatures(frame.own, world());
    for (std::size_t i = 0; i < whole.size(); ++i) {
      CAPTURE(i);
      check_close(field_of(gather_to_all(Instance(), part[i].tensor())),
                  field_of(whole[i].tensor()), 1e-12);
    }
  });
}

TEST_CASE("every case runs in an engine on ranks in every scalar", "[engines]") {
  for_each_case([](const Case& test) {
    const detail::Graph& graph = graph_of(test);
    const Model model = reopened(model_of(test));
    EngineOptions options;
    options.communicator = world();
    std::vector<Scene> all = scenes(40);
    for (std::size_t i = 0; i < all_scalars.size(); ++i) {
      const ScalarType scalar = all_scalars.at(i);
      INFO(name_of(scalar));
      all[i].rows = 101;
      const SharedFrame frame = share_frame(test, all[i], scalar);
      const AnyValues inputs = upload_frame(test, frame.own, scalar, world());
      AnyEngine::Output y = AnyEngine(test, model, scalar, options).run(inputs);
      const AnyValue replayed = run_case(test, graph, inputs);
      // A sum over all rows is whole on every rank.
      if (replayed.set().communicator().is_distributed()) {
        y = {gather_by_mpi(y.cells), gather_by_mpi(y.values)};
      }
      check_close(y.field(), test.reference(frame.whole), tolerance_of(graph, scalar));
    }
  });
}

}  // namespace lacuna::test

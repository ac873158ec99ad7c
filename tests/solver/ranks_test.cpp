// The cases of walls, stencils and refinement on any number of ranks, held directly to their dense
// references and to finite differences.

#include "distributed/ranks.hpp"
#include "operations/harness.hpp"

namespace lacuna::test {
namespace {

/// Cells go to the ranks by a pattern in which most neighbours have different owners.
Frame own_part(const Case& test, Frame frame) {
  const auto is_foreign = [](const Cell& cell) {
    return std::abs(cell[1] + cell[2] / 2 + 2 * cell[3]) % world().size() != world().rank();
  };
  for (std::size_t i = 0; i < frame.parts.size(); ++i) {
    if (test.inputs[i].kind == Input::Kind::parameter) continue;
    Cells& cells = frame.parts[i].order;
    cells.erase(std::remove_if(cells.begin(), cells.end(), is_foreign), cells.end());
  }
  return frame;
}

}  // namespace

TEST_CASE("walls, stencils and refinement match their references on all ranks", "[solver]") {
  int checked = 0;
  for (const Case& test : all_cases()) {
    if (test.family != "walls" && test.family != "stencils" && test.family != "refinement")
      continue;
    INFO(test.name());
    ++checked;
    const Instance exec;
    const Frame whole = draw_frame(test, 150);
    const Inputs x =
        as_doubles(upload_frame(test, own_part(test, whole), ScalarType::f64, world()));
    check_close(field_of(gather_to_all(exec, test.network(exec, x).tensor())),
                test.reference(whole), 1e-14);
    std::vector<Tensor> tensors;
    for (const Value& input : x) tensors.push_back(input.tensor());
    check_twice(tensors, [&](const Inputs& given) { return test.network(exec, given); });
  }
  CHECK(checked > 0);
}

TEST_CASE("ranks that differ in their walls or taps are told so", "[solver]") {
  if (world().size() == 1) return;
  const Instance exec;
  Scene scene;
  scene.domain = Domain::bounded({8, 9, 7});
  const auto x = make_twins<double>(scene, 1).part;
  ConvOptions<double> options;
  options.walls = Wall::odd(unless_last(1.0, 2.0));
  CHECK_FAILS(
      InvalidArgument, "convolve",
      TOGETHER(convolve(exec, x, unit_weights<double>(3), Geometry::submanifold(3), options)));
  const Geometry shift = Geometry::stencil({{unless_last(1, -1), 0, 0}});
  CHECK_FAILS(InvalidArgument, "convolve",
              TOGETHER(convolve(exec, x, unit_weights<double>(1), shift)));
}

}  // namespace lacuna::test

#include "nn/input_forms.hpp"

#include <lacuna/coords/row_list.hpp>
#include <lacuna/ops/elementwise.hpp>
#include <lacuna/ops/random.hpp>

#include "coords/set_state.hpp"
#include "core/instantiate.hpp"
#include "graph/graph.hpp"
#include "graph/markers.hpp"
#include "ops/support.hpp"

#include <algorithm>

namespace lacuna::detail {
namespace {

constexpr std::int32_t most_rows = 24;
constexpr std::int32_t box_extent = 4;

/// A grid's cells lie in a small box at the origin, so that they have neighbours.
template <class Device>
CoordinateSet<Device> made_up_set(const Exec<Device>& exec, const InputForm& form, Example example,
                                  std::uint64_t seed) {
  const auto at_most = [example](std::int32_t rows) {
    const std::int32_t first = std::clamp(rows, 1, most_rows);
    return example == Example::first ? first : first - (first + 1) / 3;
  };
  SetOptions options = form.options;
  if (form.is_list) {
    return options.batch_size == 1 ? row_list<Device>(exec, at_most(form.rows))
                                   : sample_list<Device>(exec, options.batch_size);
  }
  if (example == Example::second) options.batch_size += options.batch_size == 1 ? 1 : -1;
  SetOptions box{options.domain, std::min(options.batch_size, 2)};
  std::int32_t cells = 1;
  for (int axis = 0; axis < box.domain.axes(); ++axis) {
    Axis& own = box.domain[axis];
    own = Axis::bounded(own.boundary == Boundary::unbounded ? box_extent
                                                            : std::min(own.extent, box_extent));
    cells *= own.extent;
  }
  const std::int32_t per_sample = std::max(at_most(cells * box.batch_size) / box.batch_size, 1);
  const auto scattered = random_tensor<float, Device>(exec, per_sample, 1, box, seed);
  return CoordinateSet<Device>(exec, scattered.coords().coordinates(exec), options);
}

}  // namespace

InputForms input_forms_of(const Graph& graph) {
  InputForms forms;
  for (int index = 0, count = graph.input_count(); index < count; ++index) {
    const InputOp& input = *graph.nodes[index].op.as<InputOp>();
    if (input.channels == 0) return {};
    SetOptions options{input.domain.value_or(Domain())};
    options.stride = input.stride.first_three();
    options.refinement = input.refinement.first_three();
    options.fourth_stride = input.stride[3];
    options.fourth_refinement = input.refinement[3];
    forms.push_back({input.channels, options, input.is_list, most_rows,
                     static_cast<std::size_t>(graph.forms[index].set.node)});
  }
  return forms;
}

template <class T, class Device>
void describe_inputs(const Variable<T, Device>* inputs, std::size_t count, InputForms& forms) {
  forms.resize(count);
  for (std::size_t i = 0; i < count; ++i) {
    const SetState<Device>& set = *Access::state(inputs[i].coords());
    InputForm& form = forms[i];
    form.channels = inputs[i].channels();
    form.options.domain = set.options.domain;
    form.options.batch_size = set.options.batch_size;
    form.options.stride = set.options.stride;
    form.options.refinement = set.options.refinement;
    form.options.fourth_stride = set.options.fourth_stride;
    form.options.fourth_refinement = set.options.fourth_refinement;
    form.is_list = set.is_list;
    form.rows = set.capacity();
    form.cells_of = 0;
    while (!same_coords(inputs[form.cells_of].coords(), inputs[i].coords())) ++form.cells_of;
  }
}

template <class T, class Device>
std::vector<SparseTensor<T, Device>> made_up_inputs(const Exec<Device>& exec,
                                                    const InputForms& forms, Example example) {
  std::vector<SparseTensor<T, Device>> inputs;
  for (const InputForm& form : forms) {
    const std::uint64_t seed = 2 * inputs.size() + static_cast<int>(example);
    const CoordinateSet<Device> set = form.cells_of < inputs.size()
                                          ? inputs[form.cells_of].coords()
                                          : made_up_set<Device>(exec, form, example, seed);
    const auto x = new_tensor<T>(exec, "make_checkpoint", set, form.channels);
    fill_random(exec, x.features(), seed);
    // Values between 0 and 1 also suit a logarithm, a root and a position.
    inputs.push_back(scale(exec, x, 0.4, 0.5));
  }
  return inputs;
}

#define INSTANTIATE(T, Device)               \
  LACUNA_COMPILE(describe_inputs<T, Device>) \
  LACUNA_COMPILE(made_up_inputs<T, Device>)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)

}  // namespace lacuna::detail

#include "graph/markers.hpp"

#include "coords/describe.hpp"
#include "graph/define.hpp"

#include <algorithm>
#include <numeric>

namespace lacuna::detail {
namespace {

template <class O>
OpType marker_type(const std::vector<Slot>& inputs) {
  OpType type = basic_type<O>();
  type.inputs = inputs;
  return type;
}

}  // namespace

#define DEFINE_MARKER(O, ...)                               \
  const OpType& row_of(const O* /*op*/) {                   \
    static const OpType type = marker_type<O>(__VA_ARGS__); \
    return type;                                            \
  }
DEFINE_MARKER(InputOp, {})
DEFINE_MARKER(ConstantOp, {})
DEFINE_MARKER(ForeignOp, {})
DEFINE_MARKER(ScatterDenseOp, {Slot{ValueKind::tensor}})
DEFINE_MARKER(RearrangeDenseOp, {Slot{ValueKind::dense}})

void InputOp::fields(Fields& field) {
  field("channels", channels);
  field(domain);
  field("is_list", is_list);
  field("cells_of", cells_of);
  field("stride", stride, 4);
  field("refinement", refinement, 4);
}

Form InputOp::infer(const Forms& /*inputs*/) const {
  return Form::tensor(is_list ? SetForm::list() : SetForm::grid(domain), channels);
}

void ConstantOp::fields(Fields& field) {
  field("rows", rows);
  field("channels", channels);
  field("scalar", scalar);
  field("values", values);
  field("name", name);
  field("is_trained", is_trained);
}

Form ConstantOp::infer(const Forms& /*inputs*/) const {
  const bool is_elsewhere = values.empty() && !name.empty();
  const auto count = static_cast<std::int64_t>(values.size());
  if (rows < 0 || channels < 1 || (!is_elsewhere && count != std::int64_t{rows} * channels)) {
    misfit("has ", count, " values for ", rows, " rows of ", channels, " channels");
  }
  Form form = Form::tensor(SetForm::list(rows), channels);
  form.scalar = scalar;
  return form;
}

void ForeignOp::refuse(const std::string& layer) const {
  fail("trace", "the module ", reason, layer.empty() ? "" : " (in layer '" + layer + "')",
       ", which a model cannot hold");
}

void ScatterDenseOp::fields(Fields& field) {
  bool has_extents = extents.has_value();
  field("has_extents", has_extents);
  Index3 given = extents.value_or(0);
  field("extents", given);
  if (has_extents) extents = given;
}

Form ScatterDenseOp::infer(const Forms& inputs) const {
  Form form = inputs[0];
  form.kind = ValueKind::dense;
  if (form.set.is_list) misfit("reads a list of rows, expected a tensor on a grid");
  if (extents && form.set.domain && *extents != form.set.domain->extents()) {
    misfit("expects the grid ", describe(*extents), ", but the input's has become ",
           describe(form.set.domain->extents()), " here; check the grid size");
  }
  return form;
}

void RearrangeDenseOp::fields(Fields& field) {
  field("is_transpose", is_transpose);
  field("dims", dims);
}

Form RearrangeDenseOp::infer(const Forms& inputs) const {
  if (dims.empty() || dims.size() > most_rank) {
    misfit("has ", dims.size(), " values in dims, expected 1 to ", +most_rank);
  }
  std::vector<std::int64_t> axes(dims.size());
  std::iota(axes.begin(), axes.end(), 0);
  if (is_transpose && !std::is_permutation(dims.begin(), dims.end(), axes.begin())) {
    misfit("has the dims ", describe(dims), ", expected each axis once");
  }
  const auto unknown = std::count_if(dims.begin(), dims.end(), [](auto e) { return e < 1; });
  if (!is_transpose && (unknown > 1 || unknown != std::count(dims.begin(), dims.end(), -1))) {
    misfit("has the dims ", describe(dims), ", expected positive ones and at most one -1");
  }
  return inputs[0];
}

std::string describe(const std::vector<std::int64_t>& shape) {
  std::string text;
  for (const std::int64_t extent : shape)
    text += (text.empty() ? "" : ", ") + std::to_string(extent);
  return "[" + text + "]";
}

}  // namespace lacuna::detail

#include "capi/inputs.hpp"

#include <lacuna/coords/row_list.hpp>

#include "deploy/model_data.hpp"
#include "distributed/collectives.hpp"
#include "runtime/input_set.hpp"

namespace lacuna::detail {

Inputs::Inputs(const Model& model, ScalarType scalar)
    : model_(model), scalar_(scalar), kept_(model.inputs().size()) {}

void Inputs::reset(const Communicator& ranks) {
  kept_ = std::vector<Kept>(kept_.size());
  ranks_ = ranks;
}

std::int32_t Inputs::columns(int input) const {
  return model_.inputs()[input].is_list ? 0 : 1 + own_domain(input).axes();
}

Domain Inputs::own_domain(int input) const {
  return model_.inputs()[cells_of(input)].domain.value_or(Domain());
}

int Inputs::cells_of(int input) const { return model_.inputs()[input].cells_of.value_or(input); }

void Inputs::forget_cells(int input) {
  for (int other = 0; other < count(); ++other) {
    if (cells_of(other) == cells_of(input)) kept_[other] = {};
  }
}

const CoordinateSet<>& Inputs::cells(const char* operation, int input) const {
  const auto& set = kept_[cells_of(input)].cells;
  if (set) return *set;
  if (count() == 1) fail(operation, "the model has no cells; call lacuna_set_cells first");
  fail(operation, "input ", input, " has no cells; call lacuna_set_input_cells first");
}

void Inputs::check_grids(const char* operation) {
  std::vector<Domain> grids;
  grids.reserve(kept_.size());
  for (int input = 0; input < count(); ++input) {
    grids.push_back(columns(input) == 0 ? Domain() : cells(operation, input).domain());
  }
  with_inputs(ModelAccess::data(model_).graph, {}, grids);
  are_grids_checked_ = true;
}

void Inputs::set_cells(const char* operation, const Exec<DefaultDevice>& exec, int input,
                       const std::int32_t* cells, std::int64_t rows, const Domain& domain,
                       std::int32_t batch_size) {
  const int owner = cells_of(input);
  const std::int64_t values = rows * columns(input);
  Buffer<std::int32_t> uploaded;
  if (rows == 0 || !is_on_device(cells)) {
    uploaded = allocate_buffer<std::int32_t, DefaultDevice>(exec, operation, values);
    upload_bytes<DefaultDevice>(exec, cells, uploaded.data, values * sizeof *cells);
    cells = uploaded.data;
  }
  std::optional<CoordinateSet<>> set = kept_[owner].cells;
  forget_cells(input);
  const bool is_same = set && set->capacity() == rows && set->domain() == domain &&
                       set->batch_size() == batch_size &&
                       are_equal(exec, cells, set->coordinates(exec).data(), values);
  if (on_any_rank(ranks_, operation, !is_same)) {
    set.reset();  // its maps can serve the new set as memory
    const InputOp& op = *ModelAccess::data(model_).graph.nodes[owner].op.as<InputOp>();
    set.emplace(exec, Matrix<const std::int32_t>(cells, rows, columns(input)),
                set_options(op, domain, batch_size, ranks_));
    are_grids_checked_ = false;
  }
  kept_[owner].cells = set;
  // Several grids change one at a time, and need not fit each other until the next run.
  for (int other = 0; other < count(); ++other) {
    if (columns(other) != 0 && cells_of(other) != owner) return;
  }
  if (!are_grids_checked_) check_grids(operation);
}

CoordinateSet<> Inputs::set_for(const char* operation, const Exec<DefaultDevice>& exec, int input,
                                const ArrayRef& features) const {
  if (features.channels != channels(input)) {
    fail(operation, "got ", features.channels, " channels, expected ", channels(input),
         " for input ", input);
  }
  if (columns(input) == 0) return row_list(exec, features.rows, ranks_);
  const CoordinateSet<>& set = cells(operation, input);
  if (features.rows != set.capacity()) {
    fail(operation, "got ", features.rows, " rows of features, expected ", set.capacity(),
         ", one for each cell of input ", input);
  }
  return set;
}

void Inputs::set_features(const char* operation, const Exec<DefaultDevice>& exec, int input,
                          const ArrayRef& features) {
  forget_features(input);
  const CoordinateSet<> set = set_for(operation, exec, input, features);
  const Buffer<char> copy = packed_copy(exec, features, scalar_);
  kept_[input].features = {{set, {copy.data, scalar_, features.rows, features.channels}},
                           copy.owner};
}

std::vector<ArrayOnSet> Inputs::frame(const char* operation, const Exec<DefaultDevice>& exec,
                                      const ArrayRefs& arrays) {
  if (!are_grids_checked_) check_grids(operation);
  std::vector<ArrayOnSet> all;
  for (int input = 0; input < count(); ++input) {
    const auto& array = arrays[input];
    const auto& kept = kept_[input].features;
    if (!array && !kept) {
      fail(operation, "input ", input, " has no features; call lacuna_set_input_features, and ",
           "again whenever its cells change");
    }
    all.push_back(array ? ArrayOnSet{set_for(operation, exec, input, *array), *array} : kept->rows);
  }
  return all;
}

}  // namespace lacuna::detail

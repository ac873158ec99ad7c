// The C calls that set a model's inputs, run it, and read its outputs.

#include "capi/model.hpp"

namespace lacuna::detail {
namespace {

/// `domain` is the model's own.
Domain domain_of(const char* operation, Domain domain, const std::int32_t* boundaries,
                 const std::int32_t* extents) {
  if (boundaries == nullptr && extents == nullptr) return domain;
  given(operation, "boundaries beside the extents", boundaries);
  given(operation, "extents beside the boundaries", extents);
  for (int axis = 0; axis < domain.axes(); ++axis) {
    if (boundaries[axis] < LACUNA_UNBOUNDED || boundaries[axis] > LACUNA_PERIODIC) {
      fail(operation, "got boundary ", boundaries[axis], " on axis ", axis, ", expected 0, 1 or 2");
    }
    domain[axis] = {static_cast<Boundary>(boundaries[axis]), extents[axis]};
  }
  return domain;
}

void check_array(const char* operation, std::int64_t values, const void* array) {
  if (values > 0 && array == nullptr)
    fail(operation, "got NULL, expected an array of ", values, " values");
}

void check_room(const char* operation, std::int64_t room, std::int64_t values, const void* array) {
  if (room < values) fail(operation, "got room for ", room, " values, expected at least ", values);
  check_array(operation, values, array);
}

/// Runs `change` on all ranks. If it fails on any, none keeps the old value or the new one.
template <class Forget, class Change>
void change_input(const char* operation, CModel& model, int input, const Forget& forget,
                  const Change& change) {
  bool has_input = false;
  try {
    model.collectively([&] {
      model.check_input(operation, input);
      has_input = true;
      change();
    });
  } catch (...) {
    if (has_input) forget();
    throw;
  }
}

int set_cells(const char* operation, lacuna_model* handle, int input, std::int64_t rows,
              std::int32_t columns, const std::int32_t* cells, std::int32_t batch_size,
              const std::int32_t* boundaries, const std::int32_t* extents) {
  return status_of([&] {
    CModel& model = CModel::of(operation, handle);
    Inputs& inputs = model.inputs;
    const auto forget = [&] {
      if (inputs.columns(input) != 0) inputs.forget_cells(input);
    };
    change_input(operation, model, input, forget, [&] {
      if (inputs.columns(input) == 0) {
        fail(operation, "input ", input, " is a list of rows, which takes features but no cells");
      }
      if (rows < 0 || rows > CoordinateSet<>::max_rows) {
        fail(operation, "got ", rows, " rows, expected 0 to ", CoordinateSet<>::max_rows);
      }
      if (columns != inputs.columns(input)) {
        fail(operation, "got ", rows, " rows of ", columns, " columns, expected rows of ",
             inputs.columns(input));
      }
      check_array(operation, rows * columns, cells);
      inputs.set_cells(operation, model.exec(), input, cells, rows,
                       domain_of(operation, inputs.own_domain(input), boundaries, extents),
                       batch_size);
    });
  });
}

void set_features(const char* operation, CModel& model, int input, const lacuna_array& features) {
  const auto forget = [&] { model.inputs.forget_features(input); };
  change_input(operation, model, input, forget, [&] {
    model.inputs.set_features(operation, model.exec(), input,
                              checked_array(operation, "the features", features));
  });
}

void run_on_kept_features(const char* operation, CModel& model) {
  model.run(operation, model.inputs.frame(operation, model.exec(), ArrayRefs(model.inputs.count())),
            ArrayRefs(model.network.output_count()));
}

/// `body` takes the CModel. If it fails on any rank, none has outputs.
template <class Body>
int run_status(const char* operation, lacuna_model* handle, const Body& body) {
  return status_of([&] {
    CModel& model = CModel::of(operation, handle);
    model.outputs.clear();
    try {
      model.collectively([&] { body(model); });
    } catch (...) {
      model.outputs.clear();
      throw;
    }
  });
}

const RunOutput& output_of(const char* operation, const CModel& model, int index) {
  if (index < 0 || index >= static_cast<int>(model.outputs.size())) {
    fail(operation, "got output ", index, ", but the latest run gave ", model.outputs.size());
  }
  return model.outputs[index];
}

}  // namespace
}  // namespace lacuna::detail

using namespace lacuna;
using namespace lacuna::detail;

int lacuna_set_cells(lacuna_model* model, std::int64_t rows, std::int32_t columns,
                     const std::int32_t* cells, std::int32_t batch_size,
                     const std::int32_t* boundaries, const std::int32_t* extents) {
  return set_cells("set_cells", model, 0, rows, columns, cells, batch_size, boundaries, extents);
}

int lacuna_set_input_cells(lacuna_model* model, int input, std::int64_t rows, std::int32_t columns,
                           const std::int32_t* cells, std::int32_t batch_size,
                           const std::int32_t* boundaries, const std::int32_t* extents) {
  return set_cells("set_input_cells", model, input, rows, columns, cells, batch_size, boundaries,
                   extents);
}

int lacuna_set_input_features(lacuna_model* model, int input, int scalar, std::int64_t rows,
                              std::int32_t channels, const void* features) {
  constexpr const char* name = "set_input_features";
  return status_of([&] {
    set_features(name, CModel::of(name, model), input,
                 lacuna_array_of(features, scalar, rows, channels));
  });
}

int lacuna_run(lacuna_model* model, int scalar, std::int64_t rows, std::int32_t channels,
               const void* features) {
  constexpr const char* name = "run";
  return run_status(name, model, [&](CModel& own) {
    if (own.inputs.count() != 1) {
      fail(name, "the model has ", own.inputs.count(), " inputs; call ",
           "lacuna_set_input_features for each, and then lacuna_run_inputs");
    }
    set_features(name, own, 0, lacuna_array_of(features, scalar, rows, channels));
    run_on_kept_features(name, own);
  });
}

int lacuna_run_inputs(lacuna_model* model) {
  constexpr const char* name = "run_inputs";
  return run_status(name, model, [&](CModel& own) { run_on_kept_features(name, own); });
}

int lacuna_infer(lacuna_model* model, int input_count, const lacuna_array* inputs, int output_count,
                 const lacuna_array* outputs) {
  constexpr const char* name = "infer";
  return run_status(name, model, [&](CModel& own) {
    const int count = own.network.output_count();
    const ArrayRefs targets = output_count == 0
                                  ? ArrayRefs(count)
                                  : checked_arrays(name, "output", output_count, outputs, count);
    own.run(name, own.frame(name, input_count, inputs), targets);
  });
}

int lacuna_calibrate(lacuna_model* model, int input_count, const lacuna_array* inputs) {
  constexpr const char* name = "calibrate";
  return collective_status(name, model, [&](CModel& own) {
    std::vector<SparseTensor<float>> frame;
    for (const ArrayOnSet& x : own.frame(name, input_count, inputs))
      frame.push_back(as_tensor<float>(own.exec(), x));
    own.network.calibrate(own.exec(), frame);
  });
}

int lacuna_input_count(const lacuna_model* model, int* count) {
  constexpr const char* name = "input_count";
  return status_of([&] {
    given(name, "a place for the count", count) = CModel::of(name, model).inputs.count();
  });
}

int lacuna_describe_input(const lacuna_model* model, int input, std::int32_t* channels,
                          std::int32_t* columns, int* cells_of) {
  constexpr const char* name = "describe_input";
  return status_of([&] {
    const CModel& own = CModel::of(name, model);
    own.check_input(name, input);
    if (channels != nullptr) *channels = own.inputs.channels(input);
    if (columns != nullptr) *columns = own.inputs.columns(input);
    if (cells_of != nullptr) *cells_of = own.inputs.cells_of(input);
  });
}

int lacuna_output_count(const lacuna_model* model, int* count) {
  constexpr const char* name = "output_count";
  return status_of([&] {
    given(name, "a place for the count", count) = CModel::of(name, model).network.output_count();
  });
}

int lacuna_describe_output(const lacuna_model* model, int output, std::int32_t* channels,
                           int* cells_of) {
  constexpr const char* name = "describe_output";
  return status_of([&] {
    const CModel& own = CModel::of(name, model);
    own.check_output(name, output);
    const Plan& plan = own.network.plan();
    const Storage& storage = plan.storage[plan.outputs[output].value];
    const bool has_own_rows = plan.outputs[output].dense || storage.set >= own.inputs.count();
    if (channels != nullptr) *channels = storage.channels;
    if (cells_of != nullptr) *cells_of = has_own_rows ? -1 : storage.set;
  });
}

int lacuna_output_shape(const lacuna_model* model, int output, int* axes, std::int64_t extents[5]) {
  constexpr const char* name = "output_shape";
  return status_of([&] {
    nn::Shape shape = output_of(name, CModel::of(name, model), output).shape;
    given(name, "a place for the extents", extents);
    for (; shape.size() > 5; shape.pop_back()) shape[shape.size() - 2] *= shape.back();
    given(name, "a place for the number of axes", axes) = static_cast<int>(shape.size());
    shape.resize(5, 1);
    std::copy(shape.begin(), shape.end(), extents);
  });
}

int lacuna_output_columns(const lacuna_model* model, int output, std::int32_t* columns) {
  constexpr const char* name = "output_columns";
  return status_of([&] {
    const auto& cells = output_of(name, CModel::of(name, model), output).cells;
    given(name, "a place for the columns", columns) = cells ? 1 + cells->axes() : 0;
  });
}

int lacuna_read_output(const lacuna_model* model, int output, int scalar, std::int64_t room,
                       void* values) {
  constexpr const char* name = "read_output";
  return status_of([&] {
    const CModel& own = CModel::of(name, model);
    const RunOutput& from = output_of(name, own, output);
    if (!from.values)
      fail(name, "output ", output, " went to an array of lacuna_infer, and was not kept");
    check_room(name, room, from.size(), values);
    copy_array(own.exec(), {from.values->data, from.type, from.size(), 1},
               checked_array(name, "the output", lacuna_array_of(values, scalar, from.size(), 1)));
    own.finish_call();
  });
}

int lacuna_read_output_cells(const lacuna_model* model, int output, std::int64_t room,
                             std::int32_t* cells) {
  constexpr const char* name = "read_output_cells";
  return status_of([&] {
    const CModel& own = CModel::of(name, model);
    const RunOutput& from = output_of(name, own, output);
    if (!from.cells) fail(name, "output ", output, " is dense, and so has no list of cells");
    const std::int64_t count = from.shape.front() * (1 + from.cells->axes());
    check_room(name, room, count, cells);
    copy_indices(own.exec(), from.cells->coordinates(own.exec()).data(), cells, count);
    own.finish_call();
  });
}

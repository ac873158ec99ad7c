#include <lacuna/capi/lacuna.h>

#include "capi/model.hpp"
#include "core/start_kokkos.hpp"
#include "distributed/native.hpp"

#include <array>
#include <atomic>
#include <cstdio>

struct lacuna_model {
  lacuna::detail::HostModel network;
  std::vector<lacuna::detail::HostOutput> outputs;
};

namespace lacuna::detail {
namespace {

thread_local char last_error[4096] = {};
std::atomic<int> live_models{0};
/// Kokkos aborts if it is started twice, or stopped under a View.
std::atomic<bool> was_started_here{false};

int note(lacuna_status status, const char* cause) {
  std::snprintf(last_error, sizeof last_error, "%s", cause);
  return status;
}

/// No exception may pass into C.
template <class Body>
int status_of(const Body& body) {
  try {
    body();
    return LACUNA_OK;
  } catch (const InvalidArgument& error) {
    return note(LACUNA_INVALID_ARGUMENT, error.what());
  } catch (const FileError& error) {
    return note(LACUNA_FILE_ERROR, error.what());
  } catch (const OutOfMemory& error) {
    return note(LACUNA_OUT_OF_MEMORY, error.what());
  } catch (const std::bad_alloc&) {
    return note(LACUNA_OUT_OF_MEMORY, "lacuna: out of host memory");
  } catch (const std::exception& error) {
    return note(LACUNA_OTHER_ERROR, error.what());
  } catch (...) {
    return note(LACUNA_OTHER_ERROR, "lacuna: an exception of an unknown type");
  }
}

template <class Pointee>
Pointee& given(const char* operation, const char* what, Pointee* pointer) {
  if (pointer == nullptr) fail(operation, "got NULL, expected ", what);
  return *pointer;
}

void require_kokkos(const char* operation) {
  if (!Kokkos::is_initialized())
    fail(operation, "Kokkos is not running; call lacuna_start_kokkos first");
}

void check_array(const char* operation, std::int64_t values, const void* array) {
  if (values > 0 && array == nullptr)
    fail(operation, "got NULL, expected an array of ", values, " values");
}

/// Calls `visit` with a value of the type that an array holds.
template <class Visit>
void with_array_type(const char* operation, int scalar, const Visit& visit) {
  if (scalar == LACUNA_FLOAT64) return visit(double{});
  if (scalar == LACUNA_FLOAT32) return visit(float{});
  fail(operation, "got scalar ", scalar, ", expected LACUNA_FLOAT64 or LACUNA_FLOAT32");
}

Communicator from_handle(const char* operation, [[maybe_unused]] int handle) {
#if defined(LACUNA_ENABLE_MPI)
  if (is_mpi_running()) return make_communicator(MPI_Comm_f2c(handle));
  fail(operation, "MPI is not running; call MPI_Init_thread first");
#else
  fail(operation, "this build has no LACUNA_ENABLE_MPI");
#endif
}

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

LoadSettings settings_of(const char* operation, int scalar, int flags) {
  constexpr int both_int8 = LACUNA_INT8 | LACUNA_INT8_WEIGHTS;
  constexpr int both_pointwise = LACUNA_POINTWISE_SPCONV | LACUNA_POINTWISE_AS_SHAPED;
  if (scalar < LACUNA_FLOAT64 || scalar > LACUNA_BFLOAT16)
    fail(operation, "got scalar ", scalar, ", expected 0 to 3");
  if ((flags & ~(both_int8 | both_pointwise)) != 0 || (flags & both_int8) == both_int8 ||
      (flags & both_pointwise) == both_pointwise) {
    fail(operation, "got flags ", flags,
         ", expected at most one LACUNA_INT8 flag and one LACUNA_POINTWISE flag");
  }
  if ((flags & LACUNA_INT8) != 0 && scalar != LACUNA_FLOAT16)
    fail(operation, "got LACUNA_INT8 beside scalar ", scalar, ", expected LACUNA_FLOAT16");
  constexpr std::array<ScalarType, 4> scalars = {ScalarType::f64, ScalarType::f32, ScalarType::f16,
                                                 ScalarType::bf16};
  LoadSettings settings{scalars.at(scalar)};
  if ((flags & LACUNA_INT8) != 0) settings.quantization = Quantization::int8;
  if ((flags & LACUNA_INT8_WEIGHTS) != 0) settings.quantization = Quantization::weights;
  if ((flags & LACUNA_POINTWISE_SPCONV) != 0) settings.file.pointwise = PointwiseWeights::spconv;
  if ((flags & LACUNA_POINTWISE_AS_SHAPED) != 0)
    settings.file.pointwise = PointwiseWeights::as_shaped;
  return settings;
}

void check_input(const char* operation, const HostModel& network, int input) {
  if (input < 0 || input >= network.input_count()) {
    fail(operation, "got input ", input, ", but the model has ", network.input_count());
  }
}

void check_rows(const char* operation, std::int64_t rows) {
  if (rows < 0 || rows > CoordinateSet<>::max_rows) {
    fail(operation, "got ", rows, " rows, expected 0 to ", CoordinateSet<>::max_rows);
  }
}

/// Runs `change` on all ranks. If it fails on any, none keeps the old value or the new one.
template <class Forget, class Change>
void change_input(const char* operation, HostModel& network, int input, const Forget& forget,
                  const Change& change) {
  bool has_input = false;
  try {
    network.ranks().together([&] {
      require_kokkos(operation);
      check_input(operation, network, input);
      has_input = true;
      forget();
      change();
    });
  } catch (...) {
    if (has_input) forget();
    throw;
  }
}

void set_cells(const char* operation, lacuna_model* model, int input, std::int64_t rows,
               std::int32_t columns, const std::int32_t* cells, std::int32_t batch_size,
               const std::int32_t* boundaries, const std::int32_t* extents) {
  HostModel& network = given(operation, "a model", model).network;
  const auto forget = [&] {
    if (network.columns(input) != 0) network.forget_cells(input);
  };
  change_input(operation, network, input, forget, [&] {
    if (network.columns(input) == 0) {
      fail(operation, "input ", input, " is a list of rows, which takes features but no cells");
    }
    check_rows(operation, rows);
    if (columns != network.columns(input)) {
      fail(operation, "got ", rows, " rows of ", columns, " columns, expected rows of ",
           network.columns(input));
    }
    check_array(operation, rows * columns, cells);
    network.set_cells(operation, input, cells, rows,
                      domain_of(operation, network.own_domain(input), boundaries, extents),
                      batch_size);
  });
}

void set_features(const char* operation, HostModel& network, int input, int scalar,
                  std::int64_t rows, std::int32_t channels, const void* features) {
  const auto forget = [&] { network.forget_features(input); };
  change_input(operation, network, input, forget, [&] {
    check_rows(operation, rows);
    if (channels != network.channels(input)) {
      fail(operation, "got ", channels, " channels, expected ", network.channels(input));
    }
    with_array_type(operation, scalar, [&](auto value) {
      network.set_features(operation, input, static_cast<const decltype(value)*>(features), rows);
    });
  });
}

/// `prepare` takes the network.
template <class Prepare>
void run(const char* operation, lacuna_model* model, const Prepare& prepare) {
  given(operation, "a model", model).outputs.clear();
  model->outputs = model->network.ranks().together([&] {
    require_kokkos(operation);
    prepare(model->network);
    return model->network.run(operation);
  });
}

const HostOutput& output_of(const char* operation, const lacuna_model* model, int index) {
  const auto& outputs = given(operation, "a model", model).outputs;
  if (index < 0 || index >= static_cast<int>(outputs.size())) {
    fail(operation, "got output ", index, ", but the latest run gave ", outputs.size());
  }
  return outputs[index];
}

template <class Value>
void copy_out(const char* operation, const nn::Array& array, std::int64_t room, void* to) {
  const auto count = static_cast<std::int64_t>(array.size());
  if (room < count) fail(operation, "got room for ", room, " values, expected at least ", count);
  check_array(operation, count, to);
  const std::vector<Value> values = array.values<Value>();
  std::copy(values.begin(), values.end(), static_cast<Value*>(to));
}

}  // namespace
}  // namespace lacuna::detail

using namespace lacuna;
using namespace lacuna::detail;

const char* lacuna_last_error() { return last_error; }

int lacuna_start_kokkos(int device) {
  return status_of([&] {
    bool has_run = Kokkos::is_initialized() || was_started_here;
#if KOKKOS_VERSION >= 30700
    has_run = has_run || Kokkos::is_finalized();
#endif
    if (has_run) fail("start_kokkos", "Kokkos has been started already, and can start only once");
    start_kokkos(device, 0);
    was_started_here = true;
  });
}

int lacuna_stop_kokkos() {
  constexpr const char* name = "stop_kokkos";
  return status_of([&] {
    if (!was_started_here || !Kokkos::is_initialized())
      fail(name, "Kokkos is not running by lacuna_start_kokkos");
    if (live_models > 0) fail(name, live_models.load(), " models have not been freed");
    Kokkos::finalize();
  });
}

int lacuna_choose_device(int communicator, int* device) {
  constexpr const char* name = "choose_device";
  return status_of([&] {
    const int chosen = choose_device(from_handle(name, communicator));
    given(name, "a place for the device", device) = chosen;
  });
}

int lacuna_load_model(const char* path, int scalar, lacuna_model** model) {
  return lacuna_load_model_with(path, scalar, 0, model);
}

int lacuna_load_model_with(const char* path, int scalar, int flags, lacuna_model** model) {
  constexpr const char* name = "load_model";
  return status_of([&] {
    given(name, "a place for the model", model) = nullptr;
    given(name, "a path", path);
    const LoadSettings settings = settings_of(name, scalar, flags);
    require_kokkos(name);
    *model = new lacuna_model{HostModel(load_model(path, settings), settings), {}};
    ++live_models;
  });
}

void lacuna_free_model(lacuna_model* model) {
  if (model == nullptr) return;
  --live_models;
  if (Kokkos::is_initialized()) delete model;  // after Kokkos has gone, its Views cannot be freed
}

int lacuna_set_communicator(lacuna_model* model, int communicator) {
  constexpr const char* name = "set_communicator";
  return status_of([&] {
    const Communicator ranks = from_handle(name, communicator);
    ranks.together([&] { given(name, "a model", model); });
    model->network.set_ranks(ranks);
    model->outputs.clear();
  });
}

int lacuna_set_cells(lacuna_model* model, std::int64_t rows, std::int32_t columns,
                     const std::int32_t* cells, std::int32_t batch_size,
                     const std::int32_t* boundaries, const std::int32_t* extents) {
  return status_of([&] {
    set_cells("set_cells", model, 0, rows, columns, cells, batch_size, boundaries, extents);
  });
}

int lacuna_run(lacuna_model* model, int scalar, std::int64_t rows, std::int32_t channels,
               const void* features) {
  constexpr const char* name = "run";
  return status_of([&] {
    run(name, model, [&](HostModel& network) {
      if (network.input_count() != 1) {
        fail(name, "the model has ", network.input_count(), " inputs; call ",
             "lacuna_set_input_features for each, and then lacuna_run_inputs");
      }
      set_features(name, network, 0, scalar, rows, channels, features);
    });
  });
}

int lacuna_input_count(const lacuna_model* model, int* count) {
  constexpr const char* name = "input_count";
  return status_of([&] {
    given(name, "a place for the count", count) =
        given(name, "a model", model).network.input_count();
  });
}

int lacuna_describe_input(const lacuna_model* model, int input, std::int32_t* channels,
                          std::int32_t* columns, int* cells_of) {
  constexpr const char* name = "describe_input";
  return status_of([&] {
    const HostModel& network = given(name, "a model", model).network;
    check_input(name, network, input);
    if (channels != nullptr) *channels = network.channels(input);
    if (columns != nullptr) *columns = network.columns(input);
    if (cells_of != nullptr) *cells_of = network.cells_of(input);
  });
}

int lacuna_set_input_cells(lacuna_model* model, int input, std::int64_t rows, std::int32_t columns,
                           const std::int32_t* cells, std::int32_t batch_size,
                           const std::int32_t* boundaries, const std::int32_t* extents) {
  return status_of([&] {
    set_cells("set_input_cells", model, input, rows, columns, cells, batch_size, boundaries,
              extents);
  });
}

int lacuna_set_input_features(lacuna_model* model, int input, int scalar, std::int64_t rows,
                              std::int32_t channels, const void* features) {
  constexpr const char* name = "set_input_features";
  return status_of([&] {
    set_features(name, given(name, "a model", model).network, input, scalar, rows, channels,
                 features);
  });
}

int lacuna_run_inputs(lacuna_model* model) {
  return status_of([&] { run("run_inputs", model, [](const HostModel& /*network*/) {}); });
}

int lacuna_output_count(const lacuna_model* model, int* count) {
  constexpr const char* name = "output_count";
  return status_of([&] {
    given(name, "a place for the count", count) =
        static_cast<int>(given(name, "a model", model).outputs.size());
  });
}

int lacuna_output_shape(const lacuna_model* model, int output, int* axes, std::int64_t extents[5]) {
  constexpr const char* name = "output_shape";
  return status_of([&] {
    nn::Shape shape = output_of(name, model, output).values.shape();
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
    const auto& cells = output_of(name, model, output).cells;
    given(name, "a place for the columns", columns) =
        cells ? static_cast<std::int32_t>(cells->shape().back()) : 0;
  });
}

int lacuna_read_output(const lacuna_model* model, int output, int scalar, std::int64_t room,
                       void* values) {
  constexpr const char* name = "read_output";
  return status_of([&] {
    const nn::Array& array = output_of(name, model, output).values;
    with_array_type(name, scalar,
                    [&](auto value) { copy_out<decltype(value)>(name, array, room, values); });
  });
}

int lacuna_read_output_cells(const lacuna_model* model, int output, std::int64_t room,
                             std::int32_t* cells) {
  constexpr const char* name = "read_output_cells";
  return status_of([&] {
    const auto& array = output_of(name, model, output).cells;
    if (!array) fail(name, "output ", output, " is dense, and so has no list of cells");
    copy_out<std::int32_t>(name, *array, room, cells);
  });
}

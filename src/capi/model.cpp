#include "capi/model.hpp"

#include "core/execution.hpp"
#include "core/instantiate.hpp"
#include "graph/markers.hpp"
#include "runtime/port_kernels.hpp"

#include <array>
#include <numeric>

namespace lacuna::detail {
namespace {

/// The arrays that the last kernels may write to directly. Those must not be in use by an input,
/// which is still being read, or by another output.
std::vector<Buffer<char>> direct_places(const Plan& plan, const std::vector<ArrayOnSet>& frame,
                                        const ArrayRefs& targets) {
  std::vector<Buffer<char>> places(targets.size());
  for (std::size_t i = 0; i < targets.size(); ++i) {
    const auto& target = targets[i];
    const ScalarType type = plan.storage[plan.outputs[i].value].type;
    if (!target || !target->is_usable_as(type)) continue;
    bool is_free = true;
    for (const ArrayOnSet& x : frame) is_free = is_free && !target->overlaps(x.array);
    for (const auto& other : targets) {
      is_free = is_free && !(other && &other != &target && target->overlaps(*other));
    }
    if (is_free)
      places[i] = {static_cast<char*>(target->data), target->size() * size_of(type), nullptr};
  }
  return places;
}

RunOutput dense_output(const Instance& exec, const Held& tensor, const Storage& storage,
                       const DenseForm& form) {
  const auto dense =
      allocate_bytes<DefaultDevice>(exec, "run", form.layout.size * size_of(storage.type));
  const auto port = upload<DefaultDevice>(exec, "run", std::vector<Port>{{dense.data}});
  write_dense_of_ranks(exec, tensor, storage, form.layout, port.data);
  if (storage.type != ScalarType::i8) return {form.shape, std::nullopt, storage.type, dense};
  return {form.shape, std::nullopt, ScalarType::f32, dequantized(exec, dense, storage.step)};
}

/// An output may be an input, and so lie in memory that the caller or another output overwrites.
RunOutput sparse_output(const Instance& exec, const Held& tensor, const Storage& storage,
                        const std::vector<ArrayOnSet>& frame) {
  const CoordinateSet<> set = tensor.set();
  const ArrayRef rows{tensor.features.data, storage.type, set.rows(exec), storage.channels};
  const auto holds_it = [&](const ArrayOnSet& x) { return rows.overlaps(x.array); };
  return {{rows.rows, rows.channels},
          set,
          storage.type,
          std::any_of(frame.begin(), frame.end(), holds_it) ? packed_copy(exec, rows, storage.type)
                                                            : tensor.features};
}

}  // namespace

std::int64_t RunOutput::size() const {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies<>());
}

void require_kokkos(const char* operation) {
  if (!Kokkos::is_initialized())
    fail(operation, "Kokkos is not running; call lacuna_start_kokkos first");
}

ScalarType model_scalar(const char* operation, int scalar) {
  constexpr std::array<ScalarType, 4> scalars = {ScalarType::f64, ScalarType::f32, ScalarType::f16,
                                                 ScalarType::bf16};
  if (scalar < LACUNA_FLOAT64 || scalar > LACUNA_BFLOAT16) {
    fail(operation, "got scalar ", scalar, ", expected 0 to 3");
  }
  return scalars.at(scalar);
}

CModel::CModel(Network its_network)
    : network(std::move(its_network)), inputs(network.original(), network.scalar()) {}

CModel& CModel::of(const char* operation, const lacuna_model* handle) {
  void* const object = object_of(operation, HandleKind::model, handle);
  require_kokkos(operation);
  return *static_cast<CModel*>(object);
}

lacuna_model* CModel::make(Network network) {
  return static_cast<lacuna_model*>(
      new_handle(HandleKind::model, std::make_unique<CModel>(std::move(network))));
}

void CModel::wait() const { wait_for(exec_); }

void CModel::finish_call() const {
  if (!stream_) wait();
}

void CModel::set_stream([[maybe_unused]] const char* operation, void* stream) {
  if (stream_ == stream) return;
#if !LACUNA_HAS_GPU
  if (stream != nullptr) fail(operation, "got a stream, expected NULL in a build without a GPU");
#endif
  // The pool would give their memory back to the old stream while the new one reads it.
  wait();
  inputs.reset(inputs.ranks());
  outputs.clear();
  network.drop_engine();
  const FenceLock lock;
#if defined(KOKKOS_ENABLE_CUDA)
  exec_ = Instance(static_cast<cudaStream_t>(stream));
#elif defined(KOKKOS_ENABLE_HIP)
  exec_ = Instance(static_cast<hipStream_t>(stream));
#endif
  stream_ = stream;
}

void CModel::collectively(const std::function<void()>& body) {
  try {
    inputs.ranks().together(body);
  } catch (...) {
    wait();
    throw;
  }
  finish_call();
}

void CModel::check_input(const char* operation, int input) const {
  if (input >= 0 && input < inputs.count()) return;
  fail(operation, "got input ", input, ", but the model has ", inputs.count());
}

void CModel::check_output(const char* operation, int output) const {
  if (output >= 0 && output < network.output_count()) return;
  fail(operation, "got output ", output, ", but the model has ", network.output_count());
}

std::vector<ArrayOnSet> CModel::frame(const char* operation, int count,
                                      const lacuna_array* arrays) {
  return inputs.frame(operation, exec_,
                      checked_arrays(operation, "input", count, arrays, inputs.count()));
}

void CModel::run(const char* operation, const std::vector<ArrayOnSet>& frame,
                 const ArrayRefs& targets) {
  const Executor& executor = network.executor(exec_);
  const Plan& plan = executor.plan();
  FrameValues given;
  given.reserve(frame.size());
  for (const ArrayOnSet& x : frame)
    given.push_back({x.set, packed(exec_, x.array, network.scalar())});
  const FrameValues values =
      executor.run(exec_, std::move(given), {}, direct_places(plan, frame, targets));

  std::vector<RunOutput> made;
  for (const Plan::Output& output : plan.outputs) {
    const Storage& storage = plan.storage[output.value];
    const Held& y = values[output.value];
    made.push_back(output.dense ? dense_output(exec_, y, storage, executor.form_of(output, y.set()))
                                : sparse_output(exec_, y, storage, frame));
  }
  for (std::size_t i = 0; i < made.size(); ++i) {
    RunOutput& output = made[i];
    const auto& target = targets[i];
    const Buffer<char> own = output.values.value();
    if (!target) {
      // Two outputs may be one value, which then lies in the array of the other.
      const ArrayRef all{own.data, output.type, output.size(), 1};
      const auto holds_it = [&](const auto& other) { return other && all.overlaps(*other); };
      if (std::any_of(targets.begin(), targets.end(), holds_it))
        output.values = packed_copy(exec_, all, output.type);
      continue;
    }
    if (output.cells) check_size(operation, "output", i, *target, output.shape[0], output.shape[1]);
    if (target->size() != output.size()) {
      fail(operation, "got ", target->size(), " values for output ", i, ", expected ",
           output.size(), " for ", describe(output.shape));
    }
    if (own.data != target->data) {
      copy_array(exec_, {own.data, output.type, target->rows, target->channels}, *target);
    }
    output.values.reset();
  }
  outputs = std::move(made);
}

}  // namespace lacuna::detail

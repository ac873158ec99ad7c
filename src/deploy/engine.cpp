#include <lacuna/core/detail/call_name.hpp>
#include <lacuna/deploy/engine.hpp>

#include "core/device_locks.hpp"
#include "core/fail.hpp"
#include "core/instantiate.hpp"
#include "deploy/classify.hpp"
#include "deploy/model_data.hpp"

namespace lacuna {
namespace {

using namespace detail;
constexpr const char* name = "Engine";

template <class View>
void check_contiguous(const View& view) {
  if (view.size() > 0 && !view.span_is_contiguous()) {
    fail(name, "got a View with gaps, expected a contiguous one");
  }
}

template <class T>
std::vector<RawInput> raw_inputs(const std::vector<EngineInput<T>>& inputs) {
  std::vector<RawInput> raw;
  for (const EngineInput<T>& input : inputs) {
    check_contiguous(input.coordinates);
    check_contiguous(input.features);
    if (input.coordinates.extent(1) > 0 &&
        input.coordinates.extent(0) != input.features.extent(0)) {
      fail(name, "got ", input.coordinates.extent(0), " rows of coordinates and ",
           input.features.extent(0), " of features, expected equal counts");
    }
    if (input.rows && input.rows->data() == nullptr) {
      fail(name, "got an unallocated View of rows, expected one that holds a count");
    }
    if (input.set && (input.rows || input.coordinates.size() > 0)) {
      fail(name, "got coordinates or a count of rows beside a set, expected one or the other");
    }
    raw.push_back({input.coordinates.data(), input.features.data(),
                   static_cast<std::int64_t>(input.features.extent(0)),
                   input.coordinates.extent_int(1), input.features.extent_int(1),
                   input.rows ? input.rows->data() : nullptr, input.set});
  }
  return raw;
}

template <class T>
RawBuffer raw_buffer(const EngineBuffer<T>& buffer, bool is_int8) {
  check_contiguous(buffer.coordinates);
  const bool has_values =
      is_int8 ? buffer.int8_values.data() != nullptr : buffer.values.data() != nullptr;
  if (!has_values &&
      buffer.values.size() + buffer.int8_values.size() + buffer.coordinates.size() > 0) {
    fail(name, "got a buffer without ", is_int8 ? "int8_values" : "values",
         ", which its output has");
  }
  return {is_int8 ? static_cast<void*>(buffer.int8_values.data()) : buffer.values.data(),
          static_cast<std::int64_t>(is_int8 ? buffer.int8_values.size() : buffer.values.size()),
          buffer.coordinates.data(), static_cast<std::int64_t>(buffer.coordinates.extent(0)),
          buffer.coordinates.extent_int(1)};
}

template <class T>
EngineOutput<T> typed_output(const RawOutput& raw) {
  EngineOutput<T> output;
  output.shape = raw.shape;
  output.is_dense = raw.is_dense;
  if (raw.form.type == ScalarType::i8) {
    output.int8_values =
        Vector<const std::int8_t>(static_cast<const std::int8_t*>(raw.values), raw.value_count);
    output.int8_step = raw.form.step;
  } else {
    output.values = Vector<const T>(static_cast<const T*>(raw.values), raw.value_count);
  }
  if (raw.coordinates == nullptr) return output;
  output.cells = Matrix<const std::int32_t>(raw.coordinates, raw.shape.front(), raw.columns);
  if (raw.columns == 4) output.coordinates = CoordinateView<>(raw.coordinates, raw.shape.front());
  return output;
}

}  // namespace

template <class T>
Engine<T>::Engine(const Exec<DefaultDevice>& exec, const Model& model, const EngineOptions& options)
    : preprocessing_(model.preprocessing()), allows_unlike_(options.allows_unlike) {
  options.communicator.together([&] {
    const FenceLock lock;
    core_ = std::make_unique<EngineCore>(exec, model, scalar_type_of<T>, options);
  });
}

template <class T>
Engine<T>::Engine(Engine&& other) noexcept = default;

template <class T>
Engine<T>& Engine<T>::operator=(Engine&& other) noexcept {
  const FenceLock lock;
  core_ = std::move(other.core_);
  outputs_ = std::move(other.outputs_);
  preprocessing_ = std::move(other.preprocessing_);
  allows_unlike_ = other.allows_unlike_;
  return *this;
}

template <class T>
Engine<T>::~Engine() {
  if (!core_) return;
  const FenceLock lock;
  core_.reset();
}

template <class T>
EngineCore& Engine<T>::core() const {
  if (!core_) fail(name, "this engine was moved from");
  return *core_;
}

template <class T>
const std::vector<EngineOutput<T>>& Engine<T>::run(const Exec<DefaultDevice>& exec,
                                                   const std::vector<EngineInput<T>>& inputs,
                                                   const std::vector<EngineBuffer<T>>& buffers) {
  const std::vector<RawOutput>& known = core().outputs();
  core_->ranks().together([&] {
    std::vector<RawBuffer> raw_buffers;
    for (std::size_t i = 0; i < buffers.size(); ++i) {
      raw_buffers.push_back(
          raw_buffer(buffers[i], i < known.size() && known[i].form.type == ScalarType::i8));
    }
    outputs_.clear();
    for (const RawOutput& raw : core_->run(exec, raw_inputs(inputs), raw_buffers)) {
      outputs_.push_back(typed_output<T>(raw));
    }
  });
  return outputs_;
}

template <class T>
Vector<std::int32_t> Engine<T>::classify_any(const Exec<DefaultDevice>& exec,
                                             const AnyPositions<DefaultDevice>& points) {
  const CallName call("Engine::classify");
  return core().ranks().together([&] {
    if (!preprocessing_) refuse_raw_points(name);
    const PointFrame frame(exec, *preprocessing_, points, scalar_type_of<T>,
                           {allows_unlike_, core_->ranks()});
    outputs_.clear();
    return frame.classes(exec, *core_);
  });
}

template <class T>
std::vector<LayerReport> Engine<T>::profile(const Exec<DefaultDevice>& exec,
                                            const std::vector<EngineInput<T>>& inputs) {
  return core().ranks().together([&] { return core_->profile(exec, raw_inputs(inputs)); });
}

template <class T>
std::int64_t Engine<T>::repeated_rows() const {
  return core().repeated_rows();
}

template <class T>
std::int64_t Engine<T>::warm_ups() const {
  return core().warm_ups();
}

template <class T>
bool Engine<T>::has_graph() const {
  return core().has_graph();
}

template <class T>
std::size_t Engine<T>::memory_bytes() const {
  return core().memory_bytes();
}

#define INSTANTIATE(T, Device) template class Engine<T>;
LACUNA_EACH_SCALAR(INSTANTIATE, DefaultDevice)

}  // namespace lacuna

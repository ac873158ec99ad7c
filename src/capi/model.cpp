#include "capi/model.hpp"

#include <lacuna/config.hpp>
#include <lacuna/coords/row_list.hpp>
#include <lacuna/io/checkpoint.hpp>

#include "core/allocate.hpp"
#include "core/buffer.hpp"
#include "deploy/checkpoint_model.hpp"
#include "deploy/model_data.hpp"
#include "io/files.hpp"
#include "io/read_network.hpp"
#include "ops/support.hpp"
#include "runtime/input_set.hpp"
#include "runtime/port_kernels.hpp"

#include <algorithm>

namespace lacuna::detail {
namespace {

Model read_model(const std::string& path, [[maybe_unused]] const OnnxOptions& options) {
  constexpr const char* name = "load_model";
  std::string start(4, '\0');
  open_input(name, path).stream.read(start.data(), 4);
  if (start == "\x89HDF") {
#if defined(LACUNA_ENABLE_HDF5)
    return checkpoint_model(Instance(), read_network(path));
#else
    fail<FileError>(name, path, " is an HDF5 file, but this build has no LACUNA_ENABLE_HDF5");
#endif
  }
#if defined(LACUNA_ENABLE_ONNX)
  return load_onnx(path, options);
#else
  fail<FileError>(name, path, " is no checkpoint, and this build has no LACUNA_ENABLE_ONNX");
#endif
}

HostOutput sparse_output(const Held& tensor, const Storage& storage) {
  nn::State state = with_scalar(storage.type, [&](auto zero) {
    return tensor_state(Instance(), borrowed_tensor<decltype(zero)>(tensor, storage.channels));
  });
  return {std::move(state.at("features")), std::move(state.at("coordinates"))};
}

HostOutput dense_output(const Held& tensor, const Storage& storage, const DenseForm& form) {
  const Instance exec;
  const std::int64_t count = form.layout.size;
  const auto dense = allocate_bytes<DefaultDevice>(exec, "run", count * size_of(storage.type));
  const auto port = upload<DefaultDevice>(exec, "run", std::vector<Port>{{dense.data}});
  write_dense_of_ranks(exec, tensor, storage, form.layout, port.data);
  const auto values_like = [&](auto zero) {
    return download<DefaultDevice>(exec, reinterpret_cast<const decltype(zero)*>(dense.data),
                                   count);
  };
  if (storage.type != ScalarType::i8) {
    return with_scalar(storage.type, [&](auto zero) {
      return HostOutput{{values_like(zero), form.shape}, std::nullopt};
    });
  }
  const auto steps = values_like(std::int8_t{});
  std::vector<float> values(steps.begin(), steps.end());
  for (float& value : values) value *= storage.step;
  return {{values, form.shape}, std::nullopt};
}

}  // namespace

Model load_model(const std::string& path, const LoadSettings& settings) {
  Model model = read_model(path, settings.file);
  if (settings.quantization == Quantization::int8 && !model.has_ranges()) {
    fail("load_model", path,
         " has no int8 ranges for LACUNA_INT8; lacuna calibrate adds them to an ONNX model");
  }
  return model;
}

HostModel::HostModel(const Model& model, const LoadSettings& settings)
    : executor_(
          Instance(), ModelAccess::data(model).graph,
          {{settings.scalar, settings.quantization}, false, Kernel::automatic, model.axes()}) {
  for (const ModelInput& input : model.inputs()) {
    domains_.push_back(input.domain.value_or(Domain()));
    inputs_.push_back({input.is_list ? 0 : 1 + domains_.back().axes()});
  }
}

void HostModel::set_ranks(const Communicator& ranks) {
  ranks_ = ranks;
  for (int input = 0; input < input_count(); ++input) forget_cells(input);
}

std::int32_t HostModel::channels(int input) const {
  return executor_.plan().storage[input].channels;
}

std::int32_t HostModel::columns(int input) const { return inputs_[input].columns; }

int HostModel::cells_of(int input) const { return executor_.plan().storage[input].set; }

void HostModel::forget_cells(int input) {
  for (int other = 0; other < input_count(); ++other) {
    if (cells_of(other) == cells_of(input)) inputs_[other] = {columns(other)};
  }
}

const CoordinateSet<>& HostModel::cells(const char* operation, int input) const {
  const auto& set = inputs_[cells_of(input)].cells;
  if (set) return *set;
  if (input_count() == 1) fail(operation, "the model has no cells; call lacuna_set_cells first");
  fail(operation, "input ", input, " has no cells; call lacuna_set_input_cells first");
}

void HostModel::check_grids(const char* operation) {
  std::vector<Domain> grids;
  grids.reserve(inputs_.size());
  for (int input = 0; input < input_count(); ++input) {
    grids.push_back(columns(input) == 0 ? Domain() : cells(operation, input).domain());
  }
  with_inputs(executor_.graph(), {}, grids);
  are_grids_checked_ = true;
}

void HostModel::set_cells(const char* operation, int input, const std::int32_t* cells,
                          std::int64_t rows, const Domain& domain, std::int32_t batch_size) {
  const Instance exec;
  const int owner = cells_of(input);
  const auto copy =
      allocate_matrix<std::int32_t, DefaultDevice>(exec, operation, rows, columns(input));
  upload_bytes<DefaultDevice>(exec, cells, copy.data(), rows * columns(input) * sizeof *cells);
  const InputOp& op = *executor_.graph().nodes[owner].op.as<InputOp>();
  inputs_[owner].cells = CoordinateSet<>(exec, copy, set_options(op, domain, batch_size, ranks_));
  // Several grids change one at a time, and need not fit each other until the next run.
  are_grids_checked_ = false;
  for (int other = 0; other < input_count(); ++other) {
    if (columns(other) != 0 && cells_of(other) != owner) return;
  }
  check_grids(operation);
}

template <class T>
void HostModel::set_features(const char* operation, int input, const T* features,
                             std::int64_t rows) {
  const Instance exec;
  const CoordinateSet<> set =
      columns(input) == 0 ? row_list(exec, rows, ranks_) : cells(operation, input);
  if (rows != set.capacity()) {
    fail(operation, "got ", rows, " rows of features, expected ", set.capacity(),
         ", one for each cell");
  }
  if (rows > 0 && features == nullptr) {
    fail(operation, "got NULL, expected an array of ", rows * channels(input), " values");
  }
  const auto x = new_tensor<T>(exec, operation, set, channels(input));
  upload_bytes<DefaultDevice>(exec, features, x.features().data(),
                              rows * x.channels() * sizeof *features);
  inputs_[input].tensor = with_scalar(executor_.graph().scalar, [&](auto zero) {
    return held_tensor(convert<decltype(zero)>(exec, x));
  });
}

template void HostModel::set_features(const char*, int, const float*, std::int64_t);
template void HostModel::set_features(const char*, int, const double*, std::int64_t);

std::vector<HostOutput> HostModel::run(const char* operation) {
  if (!are_grids_checked_) check_grids(operation);
  FrameValues frame;
  for (int input = 0; input < input_count(); ++input) {
    const auto& tensor = inputs_[input].tensor;
    if (!tensor) {
      fail(operation, "input ", input, " has no features; call lacuna_set_input_features, and ",
           "again whenever its cells change");
    }
    frame.push_back(*tensor);
  }
  const FrameValues values = executor_.run(Instance(), std::move(frame));
  std::vector<HostOutput> outputs;
  for (const Plan::Output& output : executor_.plan().outputs) {
    const Storage& storage = executor_.plan().storage[output.value];
    const Held& y = values[output.value];
    outputs.push_back(output.dense ? dense_output(y, storage, executor_.form_of(output, y.set()))
                                   : sparse_output(y, storage));
  }
  return outputs;
}

}  // namespace lacuna::detail

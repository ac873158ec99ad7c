// The extension lacuna._native. Its types are declared in lacuna/_native.pyi.

#include <lacuna/config.hpp>
#include <lacuna/io/onnx.hpp>

#include "dense.hpp"
#include "dlpack.hpp"
#include "interpreter_lock.hpp"
#include "layer.hpp"
#include "matrices.hpp"
#include "models.hpp"
#include "modules.hpp"
#include "operations.hpp"
#include "shim.hpp"
#include "voxels.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>
#include <pthread.h>

#include <atomic>
#include <functional>

namespace lacuna::python {
namespace {

using detail::Graph;
using detail::Op;
using namespace nb::literals;

/// No call holds the interpreter's lock, since another thread may need it to free memory.
const nb::call_guard<Unlocked> unlocked;

/// Set by atexit. After that the framework may be gone, and its memory goes with the process.
std::atomic<bool> is_exiting{false};

/// A Python function that any thread may call. It is never released.
template <class Result, class... Arguments>
std::function<Result(Arguments...)> callback(nb::handle function) {
  if (function.is_none()) return {};
  return [function = function.inc_ref()](Arguments... arguments) {
    const Locked lock;
    return nb::cast<Result>(function(arguments...));
  };
}

void attach(nb::handle threads, nb::handle device, nb::handle stream, nb::handle allocate,
            nb::handle deallocate, const std::optional<ShimAddresses>& shim) {
  const auto give_back = [function = deallocate.inc_ref()](std::uintptr_t data) {
    const Locked lock;
    const nb::error_scope pending;  // a tensor may be dropped while an exception passes
    try {
      function(data);
    } catch (nb::python_error& error) {
      error.discard_as_unraisable(function);
    }
  };
  Framework framework{callback<int>(threads), callback<int>(device),
                      callback<std::uintptr_t, int>(stream),
                      callback<std::uintptr_t, std::size_t, std::uintptr_t>(allocate), give_back};
  if (shim) framework = through_shim(framework, *shim);
  framework.deallocate = [release = framework.deallocate](std::uintptr_t data) {
    if (!is_exiting) release(data);
  };
  attach_framework(framework);
}

void bind_runtime(nb::module_& module) {
  module.attr("version") = LACUNA_VERSION;
  module.attr("backend") = backend();
  module.def("attach", &attach, "threads"_a, "device"_a, "stream"_a.none(), "allocate"_a.none(),
             "deallocate"_a.none(), "shim"_a.none());

  // Later translators are tried first.
  const nb::exception<Error> error(module, "Error", PyExc_RuntimeError);
  const auto also = [&](PyObject* builtin) { return nb::make_tuple(error, nb::handle(builtin)); };
  const nb::exception<InvalidArgument> invalid(module, "InvalidArgument", also(PyExc_ValueError));
  const nb::exception<FileError> file(module, "FileError", also(PyExc_OSError));
  const nb::exception<OutOfMemory> memory(module, "OutOfMemory", also(PyExc_MemoryError));

  nb::set_leak_warnings(false);  // tensors may outlive the interpreter's last collection
  nb::module_::import_("atexit").attr("register")(nb::cpp_function([] { is_exiting = true; }));
  Py_AtExit(shut_down);
  pthread_atfork(nullptr, nullptr, note_fork);
}

void bind_operations(nb::module_& module) {
  nb::class_<Handle>(module, "Handle")
      .def_ro("identity", &Handle::identity)
      .def_ro("rows", &Handle::rows)
      .def_ro("batch_size", &Handle::batch_size)
      .def_ro("is_list", &Handle::is_list)
      .def_ro("axes", &Handle::axes)
      .def_ro("stride", &Handle::stride)
      .def_ro("refinement", &Handle::refinement);
  using Integers = std::vector<std::int32_t>;
  nb::class_<Grid>(module, "Grid").def(nb::init<Axes, std::int32_t, Integers, Integers>());
  module.def("make_set", &make_set, unlocked);
  module.def("group_rows", &group_rows, unlocked);
  module.def("make_list", &make_list, unlocked);
  module.def("coordinates_of", &coordinates_of, unlocked);
  module.def("make_cloud", &make_cloud, "points"_a, "batches"_a.none(), "grid"_a, "voxel_size"_a,
             "origin"_a, unlocked);

  nb::class_<Op>(module, "Op")
      .def(nb::init<const std::string&, detail::Attributes>())
      .def("derive", &derive, unlocked)
      .def("compute", &compute, unlocked)
      .def("differentiate", &differentiate, unlocked);

  using Reals = std::vector<double>;
  nb::class_<VoxelSettings>(module, "VoxelSettings")
      .def(nb::init<Reals, Reals, Reals, std::int32_t, std::int32_t>());
  module.def("make_voxels", &make_voxels, unlocked);
}

/// These take PyTorch's tensors as they are.
void bind_tensor_calls(nb::module_& module) {
  module.def("attach_tensors", [](nb::handle torch, nb::handle share, nb::handle new_empty) {
    tensors() = Tensors(torch, share, new_empty);
  });
  nb::class_<Convolution>(module, "Convolution").def(nb::init<Op, int, bool>());
  nb::class_<BatchNorm>(module, "BatchNorm")
      .def_ro("epsilon", &BatchNorm::epsilon)
      .def_ro("is_rectified", &BatchNorm::is_rectified)
      .def_prop_ro("is_training", [](const BatchNorm& norm) { return norm.batches.has_value(); });
  module.def("block_length", &block_length);
  module.def("norm_of", &norm_of);
  nb::class_<Layer>(module, "Layer")
      .def(nb::init<nb::object, nb::object, nb::object>())
      .def("output", &Layer::output, "x"_a, "weights"_a, "bias"_a.none(), "norm"_a.none())
      .def("forward", &Layer::forward, "x"_a, "weights"_a, "bias"_a.none(), "norm"_a, "wants_x"_a)
      .def("backward", &Layer::backward, "upstream"_a, "x"_a, "weights"_a, "kept"_a.none(),
           "norm"_a.none(), "wants_x"_a, "wants_weights"_a, "wants_inner"_a)
      .def("input_gradient", &Layer::input_gradient)
      .def("weight_gradient", &Layer::weight_gradient);

  module.def("write_dense",
             [](nb::handle x, const Handle& set, bool has_channels_first, nb::handle dense) {
               const Array features = tensors().read(x);
               const Array values = tensors().read_own(dense);
               const Unlocked released;
               write_dense(features, set, has_channels_first, values);
             });
  const auto allocate_on_host = [](const Shape& shape, int element) {
    return allocate(shape, static_cast<Element>(std::clamp<int>(element, 0, dtypes.size() - 1)),
                    host);
  };
  module.def("allocate_on_host", allocate_on_host, unlocked);
}

void bind_graph(nb::module_& module) {
  nb::class_<Graph>(module, "Graph")
      .def("__init__",
           [](Graph* graph, int scalar) {
             new (graph) Graph();
             graph->scalar = static_cast<detail::ScalarType>(std::clamp(scalar, 0, 3));
           })
      .def("add",
           [](Graph& graph, const Op& op, const std::vector<int>& inputs, const std::string& name) {
             for (const int input : inputs) {
               if (input < -1 || input >= graph.size()) throw nb::index_error();
             }
             return graph.add({op, inputs, name, inputs.empty() ? name : ""});
           })
      .def("add_constant", &add_constant)
      .def("set_of", [](const Graph& graph, int value) { return graph.forms.at(value).set.node; })
      .def("is_list",
           [](const Graph& graph, int value) { return graph.forms.at(value).set.is_list; })
      .def("finish", &make_model, unlocked);
}

/// A path comes as bytes, since it need not be UTF-8.
std::string path_of(const nb::bytes& path) { return {path.c_str(), path.size()}; }

void bind_models(nb::module_& module) {
  nb::class_<ModelInput>(module, "ModelInput")
      .def_ro("name", &ModelInput::name)
      .def_ro("channels", &ModelInput::channels)
      .def_ro("is_list", &ModelInput::is_list);
  nb::class_<Model>(module, "Model")
      .def("inputs", &Model::inputs, nb::rv_policy::copy)
      .def("output_names", &Model::output_names)
      .def("has_ranges", &Model::has_ranges)
      .def("summary", &Model::summary)
      .def("save",
           [](const Model& model, const nb::bytes& path) { save_onnx(path_of(path), model); });
  const auto load = [](const nb::bytes& path, std::optional<bool> is_as_shaped) {
    OnnxOptions options;
    if (is_as_shaped) {
      options.pointwise = *is_as_shaped ? PointwiseWeights::as_shaped : PointwiseWeights::spconv;
    }
    return load_onnx(path_of(path), options);
  };
  module.def("load_model", load, "path"_a, "is_as_shaped"_a.none());

  const auto construct = [](AnyEngine* engine, const Model& model, int element,
                            const std::vector<Axes>& grids,
                            const std::vector<std::int32_t>& channels, std::int32_t batch_size,
                            bool is_int8, bool allow_tf32) {
    new (engine) AnyEngine(model, {static_cast<Element>(std::clamp(element, 0, 3)), grids, channels,
                                   batch_size, is_int8, allow_tf32});
  };
  nb::class_<AnyEngine>(module, "Engine")
      .def("__init__", construct, unlocked)
      .def("run", &AnyEngine::run, unlocked);
}

void bind_matrices(nb::module_& module) {
  nb::class_<Pattern>(module, "Pattern")
      .def_ro("shape", &Pattern::shape)
      .def_ro("block", &Pattern::block);
  nb::class_<BatchShape>(module, "BatchShape")
      .def(nb::init<std::array<std::int64_t, 3>, std::array<std::int32_t, 2>, bool>());
  module.def("matrices_from_dense", &matrices_from_dense, unlocked);
  module.def("matrices_from_triplets", &matrices_from_triplets, unlocked);
  module.def("matrices_to_dense", &matrices_to_dense, unlocked);
  module.def("transpose_matrices", &transpose_matrices, unlocked);
  module.def("add_matrices", &add_matrices, unlocked);
  module.def("with_pattern", &with_pattern, unlocked);
  module.def("multiply_matrices", &multiply_matrices, "a"_a, "b"_a, "target"_a.none(), unlocked);
  module.def("multiply_dense", &multiply_dense, unlocked);
  module.def("outer_product", &outer_product, unlocked);
  module.def("choose_mask_tiles", &choose_mask_tiles, unlocked);
}

}  // namespace
}  // namespace lacuna::python

NB_MODULE(_native, module) {
  using namespace lacuna::python;
  bind_runtime(module);
  bind_operations(module);
  bind_tensor_calls(module);
  bind_graph(module);
  bind_models(module);
  bind_matrices(module);
}

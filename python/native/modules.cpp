#include "modules.hpp"

namespace lacuna::python {
namespace {

/// A string that Python has hashed once, and that is never released.
struct Name : nb::handle {
  explicit Name(const char* text) : nb::handle(PyUnicode_InternFromString(text)) {}
};

/// None if it is not there.
nb::handle entry(nb::handle dict, nb::handle key) {
  PyObject* const found = PyDict_GetItemWithError(dict.ptr(), key.ptr());
  if (found == nullptr && PyErr_Occurred() != nullptr) throw nb::python_error();
  return found != nullptr ? found : Py_None;
}

nb::object attributes_of(nb::handle module) {
  static const Name name("__dict__");
  return nb::getattr(module, name);
}

bool plays(nb::handle module, nb::handle part) {
  static const Name forward("forward");
  static const Name compiled("_compiled_call_impl");
  static const Name hooks[] = {Name("_forward_hooks"), Name("_forward_pre_hooks"),
                               Name("_backward_hooks"), Name("_backward_pre_hooks")};
  const nb::handle written = entry(part, module.type());
  if (written.is_none() || !written.is(nb::getattr(module.type(), forward))) return false;
  const nb::object own = attributes_of(module);
  return entry(own, forward).is_none() && entry(own, compiled).is_none() &&
         std::all_of(std::begin(hooks), std::end(hooks),
                     [&](const Name& kind) { return nb::len(entry(own, kind)) == 0; });
}

}  // namespace

int block_length(const nb::list& layers, std::size_t first, const nb::tuple& parts) {
  std::size_t length = 0;
  while (length < parts.size() && first + length < layers.size() &&
         plays(layers[first + length], parts[length])) {
    ++length;
  }
  return length < 2 ? 0 : static_cast<int>(length);
}

std::optional<BatchNorm> norm_of(nb::handle module, nb::handle x, bool is_rectified) {
  static const Name parameters_name("_parameters");
  static const Name buffers_name("_buffers");
  static const Name vector_names[] = {Name("weight"), Name("bias"), Name("running_mean"),
                                      Name("running_var")};
  static const Name batches("num_batches_tracked");
  static const Name epsilon("eps");
  static const Name momentum("momentum");
  static const Name is_training("training");
  static const Name is_tracking("track_running_stats");

  const Tensors& all = tensors();
  const nb::object own = attributes_of(module);
  BatchNorm norm;
  norm.is_rectified = is_rectified;
  if (!all.is_plain(x) || !nb::try_cast(entry(own, epsilon), norm.epsilon) || !(norm.epsilon > 0))
    return std::nullopt;
  const Array features = all.read_own(x);
  const nb::handle parameters = entry(own, parameters_name);
  const nb::handle buffers = entry(own, buffers_name);
  Array* const vectors[] = {&norm.weight, &norm.bias, &norm.running_mean, &norm.running_variance};
  for (int i = 0; i < 4; ++i) {
    // A copy would take the update.
    std::optional<Array> array =
        all.read_in_place(entry(i < 2 ? parameters : buffers, vector_names[i]));
    if (!array || array->place != features.place) return std::nullopt;
    *vectors[i] = std::move(*array);
    if (vectors[i]->element != norm.weight.element) return std::nullopt;
  }
  const Element element = norm.weight.element;
  if (element != features.element && element != sum_type(features.element)) return std::nullopt;
  if (entry(own, is_training).is(Py_False)) return norm;

  norm.batches = all.read_in_place(entry(buffers, batches));
  const bool is_usual =
      entry(own, is_training).is(Py_True) && entry(own, is_tracking).is(Py_True) &&
      nb::try_cast(entry(own, momentum), norm.momentum) && norm.batches &&
      norm.batches->element == Element::int64 && norm.batches->place == features.place;
  if (!is_usual) return std::nullopt;
  return norm;
}

}  // namespace lacuna::python

#include "tensors.hpp"

namespace lacuna::python {
namespace {

nb::object tuple_of(const Shape& values) {
  nb::object tuple = nb::steal(PyTuple_New(static_cast<Py_ssize_t>(values.size())));
  if (!tuple.is_valid()) throw nb::python_error();
  for (std::size_t i = 0; i < values.size(); ++i)
    PyTuple_SetItem(tuple.ptr(), static_cast<Py_ssize_t>(i), nb::int_(values[i]).release().ptr());
  return tuple;
}

}  // namespace

Tensors& tensors() {
  static Tensors instance;
  return instance;
}

Tensors::Tensors(nb::handle torch, nb::handle share, nb::handle new_empty)
    : share_(share.inc_ref()),
      pooled_empty_(new_empty.inc_ref()),
      tensor_(nb::getattr(torch, "Tensor").release()),
      parameter_(nb::getattr(torch.attr("nn"), "Parameter").release()),
      is_negated_(nb::getattr(tensor_, "is_neg").release()),
      empty_on_gpu_(nb::getattr(torch.attr("_C").attr("_dynamo").attr("guards"),
                                "_empty_strided_cuda", nb::none())
                        .release()) {
  for (std::size_t i = 0; i < dtypes_.size(); ++i)
    dtypes_[i] = nb::getattr(torch, python::describe(static_cast<Element>(i)).c_str()).release();

  // The start of DLPackExchangeAPI.
  struct Table {
    std::uint32_t major;
    std::uint32_t minor;
    void* unused[4];
    Describe describe;
  };
  const nb::object capsule = nb::getattr(tensor_, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") == 0) return;
  const auto* const table =
      static_cast<const Table*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  if (table->major == 1) describe_ = table->describe;
}

std::optional<Array> Tensors::describe(nb::handle tensor) const {
  if (!share_.is_valid()) throw Error("lacuna::python: import lacuna.torch first");
  if (describe_ == nullptr || !is_plain(tensor)) return std::nullopt;
  nb::dlpack::dltensor given;
  if (describe_(tensor.ptr(), &given) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  static const bool has_gpu = backend() != "cpu";
  const int device = given.device.device_type;
  const bool is_on_host = device == nb::device::cpu::value;
  if (given.data == nullptr || !(is_on_host || (has_gpu && device == gpu_device_type()))) {
    return std::nullopt;
  }
  std::int64_t stride = 1;
  for (int axis = given.ndim - 1; axis >= 0 && given.strides != nullptr; --axis) {
    if (given.shape[axis] != 1 && given.strides[axis] != stride) return std::nullopt;
    stride *= given.shape[axis];
  }
  return Array{static_cast<char*>(given.data) + given.byte_offset,
               {given.shape, given.shape + given.ndim},
               element_for(given.dtype),
               is_on_host ? host : given.device.device_id};
}

Array Tensors::read(nb::handle tensor) const {
  std::optional<Array> array = describe(tensor);
  if (array && !is_negated(tensor)) return std::move(*array);
  return nb::cast<Array>(share_(tensor));
}

Array Tensors::read_own(nb::handle tensor) const {
  std::optional<Array> array = describe(tensor);
  return array ? std::move(*array) : nb::cast<Array>(share_(tensor));
}

std::optional<Array> Tensors::read_in_place(nb::handle tensor) const {
  std::optional<Array> array = describe(tensor);
  if (describe_ == nullptr && is_plain(tensor) && tensor.attr("is_contiguous")().is(Py_True))
    array = read_own(tensor);
  // PyTorch negates lazily only the imaginary part of a conjugate, which has gaps between values.
  if (array && array->size() == 1 && array->element <= Element::bfloat16 && is_negated(tensor))
    return std::nullopt;
  return array;
}

Made Tensors::with_array(nb::object tensor) const {
  Array array = read_own(tensor);
  return {std::move(tensor), std::move(array)};
}

nb::handle Tensors::dtype(Element element) const {
  if (element == Element::other) {
    throw InvalidArgument(
        "lacuna::convolve: got values of another type, expected float64, float32, float16 or "
        "bfloat16");
  }
  return dtypes_[static_cast<std::size_t>(element)];
}

Made Tensors::make(nb::handle like, const Array& array, const Shape& shape, Element element) const {
  // The call that torch.compile's code makes takes half the time, since it skips the dispatcher.
  if (empty_on_gpu_.is_none() || !is_plain(like) || !is_current_gpu(array.place))
    return with_array(like.attr("new_empty")(tuple_of(shape), nb::arg("dtype") = dtype(element)));
  Shape strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis > 1; --axis)
    strides[axis - 2] = strides[axis - 1] * std::max<std::int64_t>(shape[axis - 1], 1);
  return with_array(empty_on_gpu_(tuple_of(shape), tuple_of(strides), dtype(element)));
}

Made Tensors::make_features(nb::handle like, const Array& array, const Shape& shape,
                            std::optional<Element> element) const {
  const Element own = element.value_or(array.element);
  if (array.place != host) return make(like, array, shape, own);
  return with_array(pooled_empty_(like, tuple_of(shape), dtype(own)));
}

}  // namespace lacuna::python

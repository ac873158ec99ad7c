// Reads PyTorch's tensors for the calls that a network makes most often. Through DLPack's table of
// C functions, which PyTorch has from 2.10 on, that takes a tenth of the time of a capsule.

#pragma once

#include "dlpack.hpp"

#include <nanobind/nanobind.h>

#include <optional>

namespace lacuna::python {

class TensorReader {
 public:
  TensorReader() = default;

  /// `share` makes a capsule of any tensor, or says why it cannot. The table is used only for the
  /// two plain classes. None of the arguments is ever released.
  TensorReader(nb::handle share, nb::handle tensor, nb::handle parameter)
      : share_(share.inc_ref()),
        tensor_(tensor.inc_ref()),
        parameter_(parameter.inc_ref()),
        is_negated_(nb::getattr(tensor, "is_neg").release()) {
    const nb::object capsule = nb::getattr(tensor, "__dlpack_c_exchange_api__", nb::none());
    if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") == 0) return;
    const auto* const table =
        static_cast<const Table*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
    if (table->major == 1) describe_ = table->describe;
  }

  /// The array is valid as long as `tensor` is.
  Array operator()(nb::handle tensor) const { return read(tensor, true); }

  [[nodiscard]] std::optional<Array> unless_none(nb::handle tensor) const {
    return tensor.is_none() ? std::nullopt : std::optional((*this)(tensor));
  }

  /// For a tensor that the package has made. Those are never lazily negated, and asking whether one
  /// is takes longer than all the rest.
  [[nodiscard]] Array own(nb::handle tensor) const { return read(tensor, false); }

  [[nodiscard]] std::optional<Array> own_unless_none(nb::handle tensor) const {
    return tensor.is_none() ? std::nullopt : std::optional(own(tensor));
  }

 private:
  using Describe = int (*)(void* object, nb::dlpack::dltensor* description);

  /// The start of DLPackExchangeAPI.
  struct Table {
    std::uint32_t major;
    std::uint32_t minor;
    void* unused[4];
    Describe describe;
  };

  [[nodiscard]] Array read(nb::handle tensor, bool may_be_negated) const {
    if (!share_.is_valid()) throw Error("lacuna::python: import lacuna.torch first");
    std::optional<Array> array = in_place(tensor, may_be_negated);
    return array ? std::move(*array) : nb::cast<Array>(share_(tensor));
  }

  [[nodiscard]] std::optional<Array> in_place(nb::handle tensor, bool may_be_negated) const {
    const nb::handle type = tensor.type();
    if (describe_ == nullptr || !(type.is(tensor_) || type.is(parameter_))) return std::nullopt;
    if (may_be_negated && is_negated_(tensor).is(Py_True)) return std::nullopt;
    nb::dlpack::dltensor given;
    if (describe_(tensor.ptr(), &given) != 0) {
      PyErr_Clear();
      return std::nullopt;
    }
    const int device = given.device.device_type;
    const bool is_on_host = device == nb::device::cpu::value;
    if (given.data == nullptr || !(is_on_host || (has_gpu_ && device == gpu_device_type()))) {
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

  nb::handle share_;
  nb::handle tensor_;
  nb::handle parameter_;
  nb::handle is_negated_;
  Describe describe_ = nullptr;
  bool has_gpu_ = backend() != "cpu";
};

}  // namespace lacuna::python

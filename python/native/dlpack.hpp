// Lets nanobind pass an Array in either direction, with no copy. Any object that speaks DLPack may
// come in, and a DLPack capsule goes out.

#pragma once

#include <lacuna/core/error.hpp>

#include "array.hpp"
#include "runtime.hpp"

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <algorithm>
#include <array>

namespace lacuna::python {

namespace nb = nanobind;

constexpr nb::dlpack::dtype dtype_of(nb::dlpack::dtype_code code, std::uint8_t bits) {
  return {static_cast<std::uint8_t>(code), bits, 1};
}

/// In the order of Element.
constexpr std::array<nb::dlpack::dtype, 7> dtypes = {
    dtype_of(nb::dlpack::dtype_code::Float, 64), dtype_of(nb::dlpack::dtype_code::Float, 32),
    dtype_of(nb::dlpack::dtype_code::Float, 16), dtype_of(nb::dlpack::dtype_code::Bfloat, 16),
    dtype_of(nb::dlpack::dtype_code::Int, 32),   dtype_of(nb::dlpack::dtype_code::Int, 16),
    dtype_of(nb::dlpack::dtype_code::Int, 64)};

inline Element element_for(nb::dlpack::dtype dtype) {
  return static_cast<Element>(std::find(dtypes.begin(), dtypes.end(), dtype) - dtypes.begin());
}

inline int gpu_device_type() {
  static const int type = backend() == "hip" ? nb::device::rocm::value : nb::device::cuda::value;
  return type;
}

}  // namespace lacuna::python

template <>
struct nanobind::detail::type_caster<lacuna::python::Array> {
  using Array = lacuna::python::Array;
  using Given = ndarray<ro, c_contig>;
  NB_TYPE_CASTER(Array, const_name("object"))

  bool from_python(handle source, std::uint8_t /*flags*/, cleanup_list* cleanup) noexcept {
    using namespace lacuna::python;
    make_caster<Given> caster;
    if (source.is_none() || !caster.from_python(source, 0, cleanup)) return false;
    const auto given = std::make_shared<Given>(std::move(caster.value));
    const int type = given->device_type();
    const bool is_on_host = type == device::cpu::value || type == device::cuda_host::value ||
                            type == device::rocm_host::value;
    if (!is_on_host && type != gpu_device_type()) return false;
    value = {const_cast<void*>(given->data()),
             {given->shape_ptr(), given->shape_ptr() + given->ndim()},
             element_for(given->dtype()),
             is_on_host ? host : given->device_id(),
             given};
    return true;
  }

  static handle from_cpp(const Array& array, rv_policy /*policy*/, cleanup_list* cleanup) noexcept {
    using namespace lacuna::python;
    using Owner = std::shared_ptr<const void>;
    // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): nanobind lets no caster throw
    const capsule owner(new Owner(array.owner),
                        [](void* held) noexcept { delete static_cast<Owner*>(held); });
    const std::vector<std::size_t> shape(array.shape.begin(), array.shape.end());
    const bool is_on_host = array.place == host;
    const ndarray<> result(array.data, shape.size(), shape.data(), owner, nullptr,
                           dtypes[static_cast<std::size_t>(array.element)],
                           is_on_host ? device::cpu::value : gpu_device_type(),
                           is_on_host ? 0 : array.place);
    return make_caster<ndarray<>>::from_cpp(result, rv_policy::reference, cleanup);
  }
};

// From arrays and places to Views and instances, and back.

#pragma once

#include "array.hpp"
#include "core/allocate.hpp"
#include "core/copy_bytes.hpp"
#include "core/fail.hpp"
#include "core/instantiate.hpp"
#include "kernels/conv_problem.hpp"

#include <limits>

namespace lacuna::python {

using detail::DeviceOf;
using detail::fail;

/// Lives for the length of a call. It starts Kokkos if this is the first, and takes the framework's
/// threads and the GPU of `place`.
class Entry {
 public:
  explicit Entry(Place place);
  ~Entry();
  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;

  /// On the framework's current stream.
  [[nodiscard]] const Exec<DefaultDevice>& gpu_instance() const;

 private:
  Place place_;
#if LACUNA_HAS_GPU
  int outer_device_ = host;
#endif
};

/// Where engines run: on the GPU if this build has one.
Place default_place();

/// Returns `body(exec)`, for an instance that reaches `place`.
template <class Body>
auto on_device(Place place, const Body& body) {
  const Entry entry(place);
  LACUNA_ON_GPU(if (place != host) return body(entry.gpu_instance());)
  return body(Exec<HostDevice>());
}

/// The same for default_place().
template <class Body>
auto on_default_device(const Body& body) {
  const Entry entry(default_place());
  return body(entry.gpu_instance());
}

/// The device of the instance that such a body gets.
#define LACUNA_DEVICE_OF(exec) DeviceOf<std::decay_t<decltype(exec)>>

template <class T>
constexpr Element element_of() {
  using Plain = std::remove_const_t<T>;
  if constexpr (std::is_same_v<Plain, std::int32_t>) {
    return Element::int32;
  } else if constexpr (std::is_same_v<Plain, std::int64_t>) {
    return Element::int64;
  } else {
    return std::is_integral_v<Plain> ? Element::int16
                                     : static_cast<Element>(detail::scalar_type_of<Plain>);
  }
}

std::string describe_place(Place place);

/// Throws InvalidArgument unless `array` holds one of the four scalars.
detail::ScalarType scalar_in(const char* operation, const Array& array);

/// Throws InvalidArgument unless `array` is as expected. Any rank passes if `rank` is 0.
void check_array(const char* operation, const char* what, const Array& array, Element element,
                 Place place, std::size_t rank = 0);

/// The same for an array of any shape that has `count` values.
void check_values(const char* operation, const char* what, const Array& array, Element element,
                  Place place, std::int64_t count);

template <class T>
T* values_in(const char* operation, const char* what, const Array& array, Place place,
             std::int64_t count) {
  check_values(operation, what, array, element_of<T>(), place, count);
  return static_cast<T*>(array.data);
}

/// Calls `body(exec, zero)` for the device and the scalar type of `x`.
template <class Body>
void with_types_of(const char* operation, const Array& x, const Body& body) {
  on_device(x.place, [&](const auto& exec) {
    detail::with_scalar(scalar_in(operation, x), [&](auto zero) { body(exec, zero); });
  });
}

/// It owns nothing.
template <class T, class Device>
Matrix<T, Device> matrix_of(const char* operation, const char* what, const Array& array,
                            Place place) {
  check_array(operation, what, array, element_of<T>(), place, 2);
  return Matrix<T, Device>(static_cast<T*>(array.data), array.shape[0], array.shape[1]);
}

template <class T, class Device>
Vector<T, Device> vector_of(const char* operation, const char* what, const Array& array,
                            Place place) {
  check_array(operation, what, array, element_of<T>(), place, 1);
  return Vector<T, Device>(static_cast<T*>(array.data), array.shape[0]);
}

/// An array that keeps a View of the library alive, and is the only way to reach it.
template <class View>
Array take_view(const View& view, Place place) {
  using T = typename View::non_const_value_type;
  Array array{
      const_cast<T*>(view.data()), {}, element_of<T>(), place, std::make_shared<View>(view)};
  for (unsigned axis = 0; axis < View::traits::rank; ++axis) {
    array.shape.push_back(view.extent(axis));
  }
  return array;
}

/// For a View that the library or the caller will go on using.
template <class Space, class View>
Array copy_view(const Space& exec, const View& view, Place place) {
  using T = typename View::non_const_value_type;
  using Device = DeviceOf<Space>;
  const auto copy = detail::allocate_vector<T, Device>(exec, "copy", view.size());
  const detail::ByteCopy region{view.data(), copy.data(),
                                static_cast<std::int64_t>(view.size() * sizeof(T))};
  detail::copy_bytes<Device>(exec, &region, 1);
  Array array = take_view(copy, place);
  array.shape = take_view(view, place).shape;
  return array;
}

template <class Held>
const Held& held_in(const char* operation, const Opaque& opaque, Place place) {
  if (opaque.place != place) {
    fail(operation, "got arguments on ", describe_place(place), " and on ",
         describe_place(opaque.place), ", expected one device");
  }
  return *static_cast<const Held*>(opaque.held.get());
}

}  // namespace lacuna::python

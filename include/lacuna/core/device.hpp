#pragma once

#include <Kokkos_Core.hpp>

#include <cstdint>
#include <type_traits>

namespace lacuna {

/// The two devices for which the library is compiled. Without a GPU backend they are one type.
using DefaultDevice = Kokkos::DefaultExecutionSpace::device_type;
using HostDevice = Kokkos::Device<Kokkos::DefaultHostExecutionSpace, Kokkos::HostSpace>;

/// The execution-space instance that every operation takes first, and alone launches on.
template <class Device>
using Exec = typename Device::execution_space;

template <class T, class Device = DefaultDevice>
using Vector = Kokkos::View<T*, Kokkos::LayoutRight, Device>;

/// Row-major. Features are [rows, channels].
template <class T, class Device = DefaultDevice>
using Matrix = Kokkos::View<T**, Kokkos::LayoutRight, Device>;

/// Rows of (batch, a0, a1, a2).
template <class Device = DefaultDevice>
using CoordinateView = Kokkos::View<const std::int32_t* [4], Kokkos::LayoutRight, Device>;

/// One number that lives on the device.
template <class Device = DefaultDevice>
using DeviceCount = Kokkos::View<const std::int32_t, Kokkos::LayoutRight, Device>;

namespace detail {

template <class Device>
constexpr bool is_device =
    std::is_same_v<Device, DefaultDevice> || std::is_same_v<Device, HostDevice>;

/// The device whose instances have the type `Space`.
template <class Space>
using DeviceOf =
    std::conditional_t<std::is_same_v<Space, Exec<DefaultDevice>>, DefaultDevice, HostDevice>;

/// Keeps a parameter out of template deduction, so that any convertible View is accepted.
template <class T>
struct Identity {
  using type = T;
};
template <class T>
using NonDeduced = typename Identity<T>::type;

/// The library's way in to the private state of public handles.
struct Access;

}  // namespace detail
}  // namespace lacuna

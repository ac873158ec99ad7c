#pragma once

#include <lacuna/core/device.hpp>
#include <lacuna/core/scalar.hpp>

// The devices and scalars for which templates are compiled. Each macro calls the one it is given.

#if defined(KOKKOS_ENABLE_CUDA) || defined(KOKKOS_ENABLE_HIP)
#define LACUNA_HAS_GPU 1
#define LACUNA_ON_GPU(...) __VA_ARGS__
#else
#define LACUNA_HAS_GPU 0
#define LACUNA_ON_GPU(...)
static_assert(
    std::is_same_v<lacuna::DefaultDevice, lacuna::HostDevice>,
    "lacuna: this Kokkos runs on a device other than CUDA or HIP; use one for a CPU, CUDA or HIP");
#endif

#define LACUNA_EACH_DEVICE(X) X(HostDevice) LACUNA_ON_GPU(X(DefaultDevice))

#define LACUNA_EACH_SCALAR(X, Device) \
  X(double, Device) X(float, Device) X(half, Device) X(bfloat16, Device)

#define LACUNA_EACH_SCALAR_AND_DEVICE(X) \
  LACUNA_EACH_SCALAR(X, HostDevice) LACUNA_ON_GPU(LACUNA_EACH_SCALAR(X, DefaultDevice))

#define LACUNA_EACH_REAL_AND_DEVICE(X) \
  X(double, HostDevice)                \
  X(float, HostDevice) LACUNA_ON_GPU(X(double, DefaultDevice) X(float, DefaultDevice))

/// Instantiates a function template whose name is not overloaded.
#define LACUNA_COMPILE(...) template decltype(__VA_ARGS__) __VA_ARGS__;

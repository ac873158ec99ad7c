#pragma once

#include <Kokkos_Core.hpp>

#include <memory>
#include <new>
#include <utility>

#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#define LACUNA_ON_HOST_ONLY(...)
#else
#define LACUNA_ON_HOST_ONLY(...) __VA_ARGS__
#endif

namespace lacuna::detail {

/// A shared pointer that a kernel may capture. As with a View, copies on a GPU are not counted.
template <class State>
class HostShared {
  using Pointer = std::shared_ptr<const State>;

 public:
  explicit HostShared(Pointer pointer) { new (&pointer_) Pointer(std::move(pointer)); }
  KOKKOS_INLINE_FUNCTION HostShared([[maybe_unused]] const HostShared& other) {
    LACUNA_ON_HOST_ONLY(new (&pointer_) Pointer(other.pointer_);)
  }
  KOKKOS_INLINE_FUNCTION HostShared& operator=([[maybe_unused]] const HostShared& other) {
    LACUNA_ON_HOST_ONLY(if (this != &other) pointer_ = other.pointer_;)
    return *this;
  }
  KOKKOS_INLINE_FUNCTION ~HostShared() { LACUNA_ON_HOST_ONLY(pointer_.~Pointer();) }

  [[nodiscard]] const State* get() const { return pointer_.get(); }

 private:
  union {
    Pointer pointer_;
  };
};

}  // namespace lacuna::detail

#undef LACUNA_ON_HOST_ONLY

#pragma once

#include <cstdint>
#include <memory>
#include <vector>

/// What the Python package calls. These headers name neither Kokkos nor Python, so a GPU compiler
/// never sees nanobind. Every function may run without the interpreter's lock.
namespace lacuna::python {

enum class Element { float64, float32, float16, bfloat16, int32, int16, int64, other };

/// The number of a GPU, or `host`.
using Place = int;
constexpr Place host = -1;

using Shape = std::vector<std::int64_t>;

/// A row-major array, which DLPack brought or will take away.
struct Array {
  void* data = nullptr;
  Shape shape = {};
  Element element = Element::other;
  Place place = host;
  std::shared_ptr<const void> owner = {};

  [[nodiscard]] std::int64_t size() const {
    std::int64_t count = 1;
    for (const std::int64_t extent : shape) count *= extent;
    return count;
  }
};

/// An object of the library whose type depends on its device.
struct Opaque {
  std::shared_ptr<const void> held = {};
  Place place = host;
};

}  // namespace lacuna::python

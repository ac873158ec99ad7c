#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

/// What the Python package calls. These headers name neither Kokkos nor Python, so a GPU compiler
/// never sees nanobind. Every function may run without the interpreter's lock.
namespace lacuna::python {

enum class Element { float64, float32, float16, bfloat16, int32, int16, int64, other };

/// As PyTorch and NumPy name it.
std::string describe(Element element);

constexpr std::int64_t size_of(Element element) {
  if (element == Element::float64 || element == Element::int64) return 8;
  return element == Element::float32 || element == Element::int32 ? 4 : 2;
}

constexpr Element sum_type(Element element) {
  return element == Element::float64 ? element : Element::float32;
}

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

/// A result's memory, which may serve as scratch until that result is written. Asking the framework
/// for memory takes the host almost as long as a launch.
struct Spare {
  void* data = nullptr;
  std::int64_t bytes = 0;

  Spare() = default;
  explicit Spare(const Array& result)
      : data(result.data),
        bytes(result.data != nullptr ? result.size() * size_of(result.element) : 0) {}
};

}  // namespace lacuna::python

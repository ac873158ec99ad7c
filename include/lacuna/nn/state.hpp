#pragma once

#include <lacuna/core/scalar.hpp>

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

namespace lacuna::nn {

enum class ElementType { float64, float32, float16, bfloat16, int32, int64 };

std::size_t size_of(ElementType type);

template <class T>
constexpr ElementType element_type_of() {
  static_assert(lacuna::detail::is_scalar<T> || std::is_same_v<T, std::int32_t> ||
                    std::is_same_v<T, std::int64_t>,
                "lacuna: arrays hold the four scalars, std::int32_t or std::int64_t");
  if (std::is_integral_v<T>) return sizeof(T) == 4 ? ElementType::int32 : ElementType::int64;
  if (sizeof(T) > 2) return sizeof(T) == 4 ? ElementType::float32 : ElementType::float64;
  return std::is_same_v<T, half> ? ElementType::float16 : ElementType::bfloat16;
}

/// An empty shape is a single number.
using Shape = std::vector<std::int64_t>;

/// For example "(32, 3, 3, 3, 16)".
std::string to_string(const Shape& shape);

/// Row-major numbers in host memory.
class Array {
 public:
  /// Zeros. Throws InvalidArgument for a negative extent, or a size past 2^56 bytes.
  explicit Array(ElementType type = ElementType::float64, const Shape& shape = {0});

  /// Throws InvalidArgument unless `shape` has as many places as there are values.
  template <class T>
  Array(const std::vector<T>& values, const Shape& shape) : Array(element_type_of<T>(), shape) {
    assign(values.data(), values.size());
  }
  template <class T>
  explicit Array(const std::vector<T>& values)
      : Array(values, {static_cast<std::int64_t>(values.size())}) {}

  /// A copy has memory of its own.
  Array(const Array& other);
  Array& operator=(const Array& other) { return *this = Array(other); }
  Array(Array&& other) noexcept = default;
  Array& operator=(Array&& other) noexcept = default;
  ~Array() = default;

  /// A copy that shares this one's memory until either is asked for data() that it may change.
  [[nodiscard]] Array alias() const;

  [[nodiscard]] ElementType type() const { return type_; }
  [[nodiscard]] const Shape& shape() const { return shape_; }
  [[nodiscard]] std::size_t size() const { return byte_count() / size_of(type_); }
  [[nodiscard]] bool has_integers() const { return type_ >= ElementType::int32; }
  [[nodiscard]] std::size_t byte_count() const { return bytes_ ? bytes_->size() : 0; }
  [[nodiscard]] const void* data() const { return bytes_ ? bytes_->data() : nullptr; }
  [[nodiscard]] void* data();

  /// A copy, rounded to nearest. Asking for integers throws InvalidArgument unless the array holds
  /// integers that fit.
  template <class T>
  [[nodiscard]] std::vector<T> values() const;

  friend bool operator==(const Array& a, const Array& b) {
    return a.type_ == b.type_ && a.shape_ == b.shape_ &&
           (a.bytes_ == b.bytes_ || (a.bytes_ && b.bytes_ && *a.bytes_ == *b.bytes_));
  }
  friend bool operator!=(const Array& a, const Array& b) { return !(a == b); }

 private:
  void assign(const void* values, std::size_t count);

  ElementType type_;
  Shape shape_;
  std::shared_ptr<std::vector<char>> bytes_;  ///< null after a move
};

/// Arrays by name, like PyTorch's `state_dict`.
using State = std::map<std::string, Array>;

/// What loading does with the settings that were saved beside the numbers.
enum class SavedSettings {
  apply,   ///< restores modes and the learning rate, and refuses other layers or another config
  ignore,  ///< loads the numbers alone, to go on with other settings on purpose
};

/// All that is needed to build a ready-made network again. Other modules have no name.
struct Architecture {
  std::string name;
  State settings;
};

/// A network's layers and operations, from which rebuild() makes it again. The values of its
/// parameters are not part of this.
struct SavedGraph {
  std::string text;    ///< as docs/checkpoints.md describes it, or empty if there is no graph
  std::string reason;  ///< why there is none, if that is known
};

}  // namespace lacuna::nn

#pragma once

#include <lacuna/core/detail/row_major.hpp>
#include <lacuna/core/device.hpp>
#include <lacuna/matrix/batch_handle.hpp>
#include <lacuna/matrix/batch_pattern.hpp>

#include <cstdint>
#include <type_traits>

namespace lacuna::batched {

/// A pattern and its values. Copies share both. A kernel may capture it by value, as it would a
/// View, and call `batch(i)`, size() and shape().
template <class T, class Device = DefaultDevice>
class Matrices {
  static_assert(std::is_same_v<T, double> || std::is_same_v<T, float>,
                "lacuna: T is double or float");

 public:
  using value_type = T;
  using device_type = Device;

  /// Shares `values`, which is [pattern.stored_blocks(), scalars of a block]. The blocks go by
  /// matrix, row and column, and each is row-major.
  Matrices(const Pattern<Device>& pattern, const detail::RowMajor<Matrix<T, Device>>& values);
  /// With new values, all zero.
  Matrices(const Exec<Device>& exec, const Pattern<Device>& pattern);

  [[nodiscard]] const Pattern<Device>& pattern() const { return pattern_; }
  [[nodiscard]] const Matrix<T, Device>& values() const { return values_; }
  [[nodiscard]] KOKKOS_INLINE_FUNCTION const Shape& shape() const { return pattern_.shape(); }
  [[nodiscard]] KOKKOS_INLINE_FUNCTION std::int64_t size() const { return shape().matrices; }

  /// Matrix `index`, for code that can reach the device's memory.
  KOKKOS_INLINE_FUNCTION Handle<T> operator()(std::int64_t index) const {
    return {pattern_.layout_, values_.data(), static_cast<std::int32_t>(index)};
  }

 private:
  Pattern<Device> pattern_;
  Matrix<T, Device> values_;
};

}  // namespace lacuna::batched

#pragma once

#include <lacuna/coords/coordinate_set.hpp>
#include <lacuna/core/detail/any_matrix.hpp>
#include <lacuna/core/detail/row_major.hpp>
#include <lacuna/core/device.hpp>
#include <lacuna/core/scalar.hpp>

#include <cstdint>
#include <type_traits>

namespace lacuna {

namespace detail {
struct TensorAccess {
  /// A copy that shares the features, even while record() saves a rule's values.
  template <class Tensor>
  static Tensor alias(const Tensor& x) {
    return Tensor(x, TensorAccess());
  }
  template <class Tensor>
  static auto& features(Tensor& x) {
    return x.features_;
  }
};
}  // namespace detail

/// A coordinate set with one row of features for each of its rows. Copies share both. `T` is
/// double, float, half or bfloat16. Features past the set's active rows are neither read nor
/// defined.
template <class T, class Device = DefaultDevice>
class SparseTensor {
  static_assert(detail::is_scalar<T>, "lacuna: T is double, float, half or bfloat16");

 public:
  using value_type = T;
  using device_type = Device;

  /// Shares `features`, which is row-major [coords.capacity(), channels], with at least one
  /// channel. make_sparse_tensor() takes other layouts.
  SparseTensor(const CoordinateSet<Device>& coords,
               const detail::RowMajor<Matrix<T, Device>>& features);

  // Moving copies, so that no handle is ever empty.
  SparseTensor(const SparseTensor& other);
  SparseTensor& operator=(const SparseTensor& other) = default;
  ~SparseTensor() = default;

  [[nodiscard]] const CoordinateSet<Device>& coords() const { return coords_; }
  [[nodiscard]] const Matrix<T, Device>& features() const { return features_; }
  [[nodiscard]] std::int32_t channels() const {
    return static_cast<std::int32_t>(features_.extent(1));
  }
  [[nodiscard]] std::int32_t capacity() const { return coords_.capacity(); }
  /// See CoordinateSet::rows().
  [[nodiscard]] std::int32_t rows(const Exec<Device>& exec) const { return coords_.rows(exec); }

  /// Other features, of any width, on the same set.
  [[nodiscard]] SparseTensor with_features(
      const detail::RowMajor<Matrix<T, Device>>& features) const {
    return {coords_, features};
  }
  /// The same features, row for row, on another set of the same capacity and active rows. Waits for
  /// `exec` if rows() would on either set.
  [[nodiscard]] SparseTensor with_coords(const Exec<Device>& exec,
                                         const CoordinateSet<Device>& coords) const;

 private:
  friend struct detail::TensorAccess;
  friend struct detail::TraceAccess;
  SparseTensor(const SparseTensor& other, detail::TensorAccess /*key*/)
      : coords_(other.coords_), features_(other.features_), trace_id_(other.trace_id_) {}

  CoordinateSet<Device> coords_;
  Matrix<T, Device> features_;
  detail::TraceId trace_id_ = 0;
};

/// Whether two tensors share one coordinate set, so that their rows line up.
template <class T, class U, class Device>
bool same_coords(const SparseTensor<T, Device>& a, const SparseTensor<U, Device>& b) {
  return same_coords(a.coords(), b.coords());
}

/// What to do with rows that have the same coordinate. Merged rows take the place of the first,
/// and are summed in row order. That holds across ranks too.
enum class Repeats { error, first, sum, mean, max };

namespace detail {
template <class T, class Device>
SparseTensor<T, Device> make_tensor(const Exec<Device>& exec,
                                    const CoordinateView<Device>& coordinates,
                                    const Matrix<T, Device>& features, const SetOptions& options,
                                    Repeats repeats);

void check_arrays(const void* coordinates, const void* features, std::int64_t rows,
                  std::int64_t channels);
}  // namespace detail

/// A tensor from [N, 4] coordinates, or [N, 5] on a 4D domain, and [N, C] features.
/// See CoordinateSet for the checks; merging
/// repeats always waits for `exec`. The coordinates are copied. Features that are LayoutRight are
/// shared, as Views are, unless they need merging or are const; others are copied. Kokkos's default
/// layout is LayoutLeft on GPUs, so name LayoutRight, or use the SparseTensor constructor, where
/// you rely on sharing.
template <class Space, class Coordinates, class Features>
SparseTensor<typename Features::non_const_value_type, detail::DeviceOf<Space>> make_sparse_tensor(
    const Space& exec, const Coordinates& coordinates, const Features& features,
    const SetOptions& options = {}, Repeats repeats = Repeats::error) {
  using T = typename Features::non_const_value_type;
  using Device = detail::DeviceOf<Space>;
  return detail::collective_call(options.communicator, [&] {
    return detail::make_tensor<T, Device>(
        exec, detail::as_coordinates<Device>(exec, coordinates, options.domain, options.batch_size),
        detail::as_row_major<T, Device>(exec, features), options, repeats);
  });
}

/// The same from row-major arrays in the device's memory, [rows, 1 + axes] and [rows, channels].
/// Both are copied, unless `options.memory` says otherwise.
template <class Space, class Integer, class T>
SparseTensor<std::remove_const_t<T>, detail::DeviceOf<Space>> make_sparse_tensor(
    const Space& exec, const Integer* coordinates, T* features, std::int64_t rows,
    std::int64_t channels, const SetOptions& options = {}, Repeats repeats = Repeats::error) {
  using Device = detail::DeviceOf<Space>;
  return detail::collective_call(options.communicator, [&] {
    detail::check_arrays(coordinates, features, rows, channels);
    const Matrix<const Integer, Device> cells(coordinates, rows, 1 + options.domain.axes());
    if (options.memory == Memory::share) {
      return make_sparse_tensor(exec, cells, Matrix<T, Device>(features, rows, channels), options,
                                repeats);
    }
    return make_sparse_tensor(exec, cells, Matrix<const T, Device>(features, rows, channels),
                              options, repeats);
  });
}

/// The same on an existing set, whose identity and maps are kept.
template <class Device, class Features>
SparseTensor<typename Features::non_const_value_type, Device> make_sparse_tensor(
    const Exec<Device>& exec, const CoordinateSet<Device>& coords, const Features& features) {
  return {coords,
          detail::as_row_major<typename Features::non_const_value_type, Device>(exec, features)};
}

/// The active rows and no others, in host memory. They are copied unless `x` is just that already.
/// Waits for `exec`.
template <class T, class Device>
SparseTensor<T, HostDevice> to_host(const Exec<Device>& exec, const SparseTensor<T, Device>& x);

/// The reverse of to_host(). `exec` is the device's instance.
template <class T>
SparseTensor<T, DefaultDevice> to_device(const Exec<DefaultDevice>& exec,
                                         const SparseTensor<T, HostDevice>& x);

}  // namespace lacuna

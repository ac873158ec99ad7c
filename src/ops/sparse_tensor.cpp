#include <lacuna/ops/sparse_tensor.hpp>

#include "core/allocate.hpp"
#include "core/fail.hpp"
#include "core/fill.hpp"
#include "core/instantiate.hpp"
#include "core/saving.hpp"
#include "core/transfer.hpp"
#include "distributed/collectives.hpp"
#include "ops/limits.hpp"
#include "ops/merge_repeats.hpp"
#include "ops/support.hpp"

namespace lacuna {
namespace detail {
namespace {

void check_features(std::size_t rows, std::size_t channels, std::size_t coordinate_rows) {
  if (rows != coordinate_rows) {
    fail("SparseTensor", "got ", rows, " rows of features, expected ", coordinate_rows,
         ", one for each row of coordinates");
  }
  check_channels("SparseTensor", static_cast<std::int64_t>(channels));
}

}  // namespace

template <class T, class Device>
SparseTensor<T, Device> make_tensor(const Exec<Device>& exec,
                                    const CoordinateView<Device>& coordinates,
                                    const Matrix<T, Device>& features, const SetOptions& options,
                                    Repeats repeats) {
  return collective_call(options.communicator, [&]() -> SparseTensor<T, Device> {
    check_features(features.extent(0), features.extent(1), coordinates.extent(0));
    compare(options.communicator, "SparseTensor", "the channels, scalar type or rule for repeats",
            {features.extent_int(1), sizeof(T), static_cast<int>(repeats)});
    if (repeats != Repeats::error) {
      return merge_repeats<T, Device>(exec, coordinates, features, options, repeats);
    }
    return {checked_set<Device>(exec, coordinates, options), features};
  });
}

void check_arrays(const void* coordinates, const void* features, std::int64_t rows,
                  std::int64_t channels) {
  constexpr const char* name = "make_sparse_tensor";
  if (rows < 0) fail(name, "got ", rows, " rows, expected at least 0");
  check_channels(name, channels);
  if (rows > 0 && (coordinates == nullptr || features == nullptr)) {
    fail(name, "got a null pointer, expected arrays of ", rows, " rows");
  }
}

template <class T, class Device>
SparseTensor<T, Device> new_tensor(const Exec<Device>& exec, const char* operation,
                                   const CoordinateSet<Device>& coords, std::int64_t channels) {
  check_channels(operation, channels);
  return {coords, allocate_matrix<T, Device>(exec, operation, coords.capacity(), channels)};
}

template <class T, class Device>
SparseTensor<T, Device> zero_tensor(const Exec<Device>& exec, const char* operation,
                                    const CoordinateSet<Device>& coords, std::int64_t channels) {
  auto x = new_tensor<T>(exec, operation, coords, channels);
  fill<Device>(exec, {with_zeros(x.features())});
  return x;
}

#define INSTANTIATE_DETAIL(T, Device)   \
  LACUNA_COMPILE(new_tensor<T, Device>) \
  LACUNA_COMPILE(zero_tensor<T, Device>)
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE_DETAIL)

}  // namespace detail

template <class T, class Device>
SparseTensor<T, Device>::SparseTensor(const CoordinateSet<Device>& coords,
                                      const detail::RowMajor<Matrix<T, Device>>& features)
    : coords_(coords), features_(static_cast<const Matrix<T, Device>&>(features)) {
  using namespace detail;
  // Within an operation, the next exchange compares the widths.
  const bool compares_widths = !is_within_together(coords.communicator());
  together(coords, [&] {
    check_features(features.extent(0), features.extent(1), coords.capacity());
    if (features.extent(0) > 1 && features.stride(0) != features.extent(1)) {
      fail("SparseTensor", "got features whose rows are ", features.stride(0), " apart, expected ",
           features.extent(1), "; make_sparse_tensor copies such Views");
    }
    if (compares_widths)
      compare(coords.communicator(), "SparseTensor", "the channels or scalar type",
              {channels(), sizeof(T)});
  });
}

template <class T, class Device>
SparseTensor<T, Device>::SparseTensor(const SparseTensor& other)
    : coords_(other.coords_), features_(other.features_), trace_id_(other.trace_id_) {
  if (auto* const saving = detail::Saving<Device>::current())
    features_ = saving->copy_of(features_);
}

template <class T, class Device>
SparseTensor<T, HostDevice> to_host(const Exec<Device>& exec, const SparseTensor<T, Device>& x) {
  return detail::checked_call<Device>(
      exec, "to_host", {x}, {}, [&]() -> SparseTensor<T, HostDevice> {
        const CoordinateSet<HostDevice> coords = to_host(exec, x.coords());
        if constexpr (std::is_same_v<Device, HostDevice>) {
          if (same_coords(coords, x.coords())) return x;
        }
        return {coords, detail::transfer_rows<HostDevice>(exec, x.features(), coords.capacity())};
      });
}

template <class T>
SparseTensor<T, DefaultDevice> to_device(const Exec<DefaultDevice>& exec,
                                         const SparseTensor<T, HostDevice>& x) {
#if LACUNA_HAS_GPU
  return detail::together(x, [&]() -> SparseTensor<T, DefaultDevice> {
    const CoordinateSet<DefaultDevice> coords = to_device(exec, x.coords());
    return {coords, detail::transfer_rows<DefaultDevice>(exec, x.features(), coords.capacity())};
  });
#else
  return to_host(exec, x);
#endif
}

#define INSTANTIATE(T, Device)                                                      \
  template class SparseTensor<T, Device>;                                           \
  template SparseTensor<T, Device> detail::make_tensor<T, Device>(                  \
      const Exec<Device>&, const CoordinateView<Device>&, const Matrix<T, Device>&, \
      const SetOptions&, Repeats);                                                  \
  template SparseTensor<T, HostDevice> to_host(const Exec<Device>&, const SparseTensor<T, Device>&);
#define INSTANTIATE_UPLOAD(T, Device)                             \
  template SparseTensor<T, Device> to_device(const Exec<Device>&, \
                                             const SparseTensor<T, HostDevice>&);
LACUNA_EACH_SCALAR_AND_DEVICE(INSTANTIATE)
LACUNA_EACH_SCALAR(INSTANTIATE_UPLOAD, DefaultDevice)

}  // namespace lacuna

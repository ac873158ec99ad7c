#include "capi/arrays.hpp"

#include "capi/status.hpp"
#include "core/copy_bytes.hpp"
#include "core/execution.hpp"
#include "ops/support.hpp"

#include <cmath>

namespace lacuna::detail {
namespace {

constexpr const char* array_purpose = "lacuna_array";

template <class To, class From>
struct ConvertRows {
  const From* from;
  To* to;
  bool are_packed;  ///< and then an index names one value, and not a row
  std::int64_t channels;
  std::int64_t from_row;
  std::int64_t from_channel;
  std::int64_t to_row;
  std::int64_t to_channel;

  KOKKOS_INLINE_FUNCTION void operator()(std::int64_t i) const {
    if (are_packed) {
      to[i] = static_cast<To>(from[i]);
      return;
    }
    for (std::int64_t c = 0; c < channels; ++c) {
      to[i * to_row + c * to_channel] = static_cast<To>(from[i * from_row + c * from_channel]);
    }
  }
};

template <class To, class From>
void convert_rows(const Exec<DefaultDevice>& exec, const ArrayRef& from, const ArrayRef& to) {
  const bool are_packed = from.is_packed() && to.is_packed();
  for_each_index(
      exec, "lacuna::convert_array", are_packed ? from.size() : from.rows,
      ConvertRows<To, From>{static_cast<const From*>(from.data), static_cast<To*>(to.data),
                            are_packed, from.channels, from.row_stride, from.channel_stride,
                            to.row_stride, to.channel_stride});
}

void copy_on_device(const Exec<DefaultDevice>& exec, const ArrayRef& from, const ArrayRef& to) {
  if (from.is_packed() && to.is_usable_as(from.type)) {
    const ByteCopy region{from.data, to.data, from.size() * size_of(from.type)};
    return copy_bytes<DefaultDevice>(exec, &region, 1);
  }
  with_scalar(from.type, [&](auto source) {
    using From = decltype(source);
    with_scalar(to.type,
                [&](auto target) { convert_rows<decltype(target), From>(exec, from, to); });
  });
}

/// For arrays of one type.
void copy_on_host(const ArrayRef& from, const ArrayRef& to) {
  const std::int64_t bytes = size_of(from.type);
  const auto address = [bytes](const ArrayRef& array, std::int64_t row, std::int64_t channel) {
    return static_cast<char*>(array.data) +
           (row * array.row_stride + channel * array.channel_stride) * bytes;
  };
  for (std::int64_t row = 0; row < from.rows; ++row) {
    for (std::int64_t c = 0; c < from.channels; ++c) {
      std::memcpy(address(to, row, c), address(from, row, c), bytes);
    }
  }
}

ArrayRef packed_like(const ArrayRef& array, void* data) {
  return {data, array.type, array.rows, array.channels};
}

void upload_array(const Exec<DefaultDevice>& exec, const ArrayRef& from, void* to) {
  const std::int64_t bytes = from.size() * size_of(from.type);
  if (from.is_packed()) return upload_bytes<DefaultDevice>(exec, from.data, to, bytes);
  std::vector<char> gathered(bytes);
  copy_on_host(from, packed_like(from, gathered.data()));
  upload_bytes<DefaultDevice>(exec, gathered.data(), to, bytes);
}

void download_array(const Exec<DefaultDevice>& exec, const void* from, const ArrayRef& to) {
  const std::int64_t bytes = to.size() * size_of(to.type);
  if (to.is_packed()) return download_bytes<DefaultDevice>(exec, from, to.data, bytes);
  std::vector<char> gathered = download<DefaultDevice>(exec, static_cast<const char*>(from), bytes);
  copy_on_host(packed_like(to, gathered.data()), to);
}

/// The addresses of its first byte, and past its last.
std::pair<std::uintptr_t, std::uintptr_t> span_of(const ArrayRef& array) {
  const std::int64_t bytes = size_of(array.type);
  auto first = reinterpret_cast<std::uintptr_t>(array.data);
  auto end = first + bytes;
  for (const std::int64_t reach :
       {(array.rows - 1) * array.row_stride, (array.channels - 1) * array.channel_stride}) {
    (reach < 0 ? first : end) += reach * bytes;
  }
  return {first, end};
}

}  // namespace

bool ArrayRef::overlaps(const ArrayRef& other) const {
  if (size() == 0 || other.size() == 0) return false;
  const auto [first, end] = span_of(*this);
  const auto [other_first, other_end] = span_of(other);
  return first < other_end && other_first < end;
}

// Both runtimes may report an error for plain host memory, which must not reach the next launch.
bool is_on_device([[maybe_unused]] const void* address) {
#if defined(KOKKOS_ENABLE_CUDA)
  cudaPointerAttributes about{};
  if (cudaPointerGetAttributes(&about, address) == cudaSuccess) {
    return about.type == cudaMemoryTypeDevice || about.type == cudaMemoryTypeManaged;
  }
  static_cast<void>(cudaGetLastError());
  return false;
#elif defined(KOKKOS_ENABLE_HIP)
  hipPointerAttribute_t about{};
  if (hipPointerGetAttributes(&about, address) == hipSuccess) {
#if HIP_VERSION_MAJOR >= 6
    return about.type == hipMemoryTypeDevice || about.isManaged != 0;
#else
    return about.memoryType == hipMemoryTypeDevice || about.isManaged != 0;
#endif
  }
  static_cast<void>(hipGetLastError());
  return false;
#else
  return true;
#endif
}

ArrayRef checked_array(const char* operation, const std::string& what, const lacuna_array& array) {
  if (array.scalar != LACUNA_FLOAT64 && array.scalar != LACUNA_FLOAT32) {
    fail(operation, "got scalar ", array.scalar, " for ", what,
         ", expected LACUNA_FLOAT64 or LACUNA_FLOAT32");
  }
  if (array.rows < 0 || array.channels < 1) {
    fail(operation, "got ", array.rows, " rows of ", array.channels, " channels for ", what,
         ", expected at least 0 and 1");
  }
  ArrayRef checked{array.values, array.scalar == LACUNA_FLOAT64 ? ScalarType::f64 : ScalarType::f32,
                   array.rows, array.channels};
  if (array.row_stride != 0) checked.row_stride = array.row_stride;
  if (array.channel_stride != 0) checked.channel_stride = array.channel_stride;
  const double rows = std::abs(static_cast<double>(checked.row_stride)) * (1.0 * array.rows);
  const double channels = std::abs(static_cast<double>(checked.channel_stride)) * array.channels;
  if (std::max({rows, channels, 1.0 * array.rows * array.channels}) > 0x1p56) {
    fail(operation, "got ", array.rows, " rows with strides of ", checked.row_stride, " and ",
         checked.channel_stride, " for ", what, ", which no memory can hold");
  }
  if (array.rows == 0) return checked;
  if (array.values == nullptr) {
    fail(operation, "got NULL for ", what, ", expected an array of ", checked.size(), " values");
  }
  checked.is_on_device = is_on_device(array.values);
  return checked;
}

ArrayRefs checked_arrays(const char* operation, const char* what, int count,
                         const lacuna_array* arrays, int expected) {
  if (count != expected) fail(operation, "got ", count, " ", what, "s, expected ", expected);
  if (arrays == nullptr) fail(operation, "got NULL, expected a list of ", count, " ", what, "s");
  ArrayRefs checked(count);
  for (int i = 0; i < count; ++i) {
    const lacuna_array& array = arrays[i];
    if (array.values == nullptr && array.rows == 0 && array.channels == 0) continue;
    checked[i] = checked_array(operation, what + (" " + std::to_string(i)), array);
  }
  return checked;
}

void check_size(const char* operation, const char* what, std::size_t index, const ArrayRef& array,
                std::int64_t rows, std::int64_t channels) {
  if (array.rows == rows && array.channels == channels) return;
  fail(operation, "got ", array.rows, " rows of ", array.channels, " channels for ", what, " ",
       index, ", expected ", rows, " rows of ", channels);
}

void copy_array(const Exec<DefaultDevice>& exec, const ArrayRef& from, const ArrayRef& to) {
  if (from.size() == 0) return;
  if (!to.is_on_device) return download_array(exec, packed(exec, from, to.type).data, to);
  if (from.is_on_device) return copy_on_device(exec, from, to);
  if (to.is_usable_as(from.type)) return upload_array(exec, from, to.data);
  copy_on_device(exec, packed_like(from, packed_copy(exec, from, from.type).data), to);
}

Buffer<char> packed_copy(const Exec<DefaultDevice>& exec, const ArrayRef& array, ScalarType type) {
  auto copy = allocate_bytes<DefaultDevice>(exec, array_purpose, array.size() * size_of(type));
  copy_array(exec, array, {copy.data, type, array.rows, array.channels});
  return copy;
}

Buffer<char> packed(const Exec<DefaultDevice>& exec, const ArrayRef& array, ScalarType type) {
  if (!array.is_usable_as(type) || array.size() == 0) return packed_copy(exec, array, type);
  return {static_cast<char*>(array.data), array.size() * size_of(type), nullptr};
}

template <class Real>
SparseTensor<Real> as_tensor(const Exec<DefaultDevice>& exec, const ArrayOnSet& x) {
  const ArrayRef& array = x.array;
  if (array.is_usable_as(scalar_type_of<Real>) && array.size() > 0 &&
      array.rows == x.set.capacity()) {
    return {x.set, Matrix<Real>(static_cast<Real*>(array.data), array.rows, array.channels)};
  }
  auto copy = new_tensor<Real>(exec, array_purpose, x.set, array.channels);
  copy_array(exec, array,
             {copy.features().data(), scalar_type_of<Real>, array.rows, array.channels});
  return copy;
}

template SparseTensor<float> as_tensor(const Exec<DefaultDevice>&, const ArrayOnSet&);
template SparseTensor<double> as_tensor(const Exec<DefaultDevice>&, const ArrayOnSet&);

Buffer<char> dequantized(const Exec<DefaultDevice>& exec, const Buffer<char>& values, float step) {
  auto result = allocate_bytes<DefaultDevice>(exec, array_purpose, values.size * sizeof(float));
  const auto* const from = reinterpret_cast<const std::int8_t*>(values.data);
  auto* const to = reinterpret_cast<float*>(result.data);
  for_each_index(
      exec, "lacuna::dequantize_array", values.size,
      KOKKOS_LAMBDA(std::int64_t i) { to[i] = step * from[i]; });
  return result;
}

void copy_indices(const Exec<DefaultDevice>& exec, const std::int32_t* from, std::int32_t* to,
                  std::int64_t count) {
  if (count == 0) return;
  const ByteCopy region{from, to, count * std::int64_t{sizeof *to}};
  if (is_on_device(to)) return copy_bytes<DefaultDevice>(exec, &region, 1);
  download_bytes<DefaultDevice>(exec, from, to, region.bytes);
}

bool are_equal(const Exec<DefaultDevice>& exec, const std::int32_t* a, const std::int32_t* b,
               std::int64_t count) {
  const auto flag = upload<DefaultDevice>(exec, array_purpose, std::vector<std::int32_t>{0});
  std::int32_t* const differs = flag.data;
  for_each_index(
      exec, "lacuna::compare_arrays", count, KOKKOS_LAMBDA(std::int64_t i) {
        if (a[i] != b[i]) Kokkos::atomic_fetch_or(differs, 1);
      });
  return read_back(exec, differs) == 0;
}

}  // namespace lacuna::detail

lacuna_array lacuna_array_of(const void* values, int scalar, std::int64_t rows,
                             std::int32_t channels) {
  return {const_cast<void*>(values), scalar, channels, rows, 0, 0};
}

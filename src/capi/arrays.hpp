#pragma once

#include <lacuna/capi/lacuna.h>
#include <lacuna/ops/sparse_tensor.hpp>

#include "core/buffer.hpp"
#include "kernels/conv_problem.hpp"

#include <optional>
#include <string>
#include <vector>

/// Between a caller's arrays, in any memory and layout, and the rows that Lacuna computes on.
namespace lacuna::detail {

/// Values that somebody else owns.
struct ArrayRef {
  void* data;
  ScalarType type;
  std::int64_t rows;
  std::int64_t channels;
  std::int64_t row_stride = channels;  ///< in values
  std::int64_t channel_stride = 1;
  /// The default device can read it. Without a GPU that holds for all memory.
  bool is_on_device = true;

  [[nodiscard]] std::int64_t size() const { return rows * channels; }
  [[nodiscard]] bool is_packed() const {
    return (rows <= 1 || row_stride == channels) && (channels == 1 || channel_stride == 1);
  }
  /// Whether kernels on features of type `wanted` can use it where it lies.
  [[nodiscard]] bool is_usable_as(ScalarType wanted) const {
    return is_on_device && type == wanted && is_packed();
  }
  /// Whether the stretches of memory from their first to their last values meet.
  [[nodiscard]] bool overlaps(const ArrayRef& other) const;
};

/// One for each input or output of a model. Some may be left out.
using ArrayRefs = std::vector<std::optional<ArrayRef>>;

/// An array with a row for each of a set's.
struct ArrayOnSet {
  CoordinateSet<> set;
  ArrayRef array;
};

bool is_on_device(const void* address);

/// Throws InvalidArgument, naming `what`, unless it describes an array that Lacuna takes.
ArrayRef checked_array(const char* operation, const std::string& what, const lacuna_array& array);
/// The same for a list that must have `expected` entries, which errors call `what` 0, `what` 1 and
/// so on.
ArrayRefs checked_arrays(const char* operation, const char* what, int count,
                         const lacuna_array* arrays, int expected);
/// Throws InvalidArgument for another size.
void check_size(const char* operation, const char* what, std::size_t index, const ArrayRef& array,
                std::int64_t rows, std::int64_t channels);

/// Between arrays of one size that do not overlap. It waits only if either is not on the device.
void copy_array(const Exec<DefaultDevice>& exec, const ArrayRef& from, const ArrayRef& to);
/// Row-major and on the device, in memory from the pool.
Buffer<char> packed_copy(const Exec<DefaultDevice>& exec, const ArrayRef& array, ScalarType type);
/// The same, or the array's own memory if that will do.
Buffer<char> packed(const Exec<DefaultDevice>& exec, const ArrayRef& array, ScalarType type);
/// The same as a tensor of float or double.
template <class Real>
SparseTensor<Real> as_tensor(const Exec<DefaultDevice>& exec, const ArrayOnSet& x);

/// int8 values times `step`, as floats.
Buffer<char> dequantized(const Exec<DefaultDevice>& exec, const Buffer<char>& values, float step);
/// From the device to either memory. It waits only for the host's.
void copy_indices(const Exec<DefaultDevice>& exec, const std::int32_t* from, std::int32_t* to,
                  std::int64_t count);
/// For two arrays on the device. Waits for `exec`.
bool are_equal(const Exec<DefaultDevice>& exec, const std::int32_t* a, const std::int32_t* b,
               std::int64_t count);

}  // namespace lacuna::detail

#pragma once

#include <lacuna/core/detail/any_matrix.hpp>
#include <lacuna/core/detail/row_major.hpp>
#include <lacuna/core/device.hpp>
#include <lacuna/core/scalar.hpp>

#include <cstdint>

/// 2:4 structured sparsity: of each *quad*, four adjacent values that start at a multiple of four,
/// at most two are not zero. Dense arguments are rank-2 Views of any shape and layout, of one of
/// the four scalars or `std::int8_t`. A shape is filled up with zeros to whole 4x4 *tiles*.
namespace lacuna {

namespace detail {
struct MaskAccess;
}  // namespace detail

/// Which values to keep, such that a matrix and its transpose are both 2:4. Copies share the tiles.
template <class Device = DefaultDevice>
class StructuredMask {
 public:
  /// From stored tiles(), which it copies. Waits for `exec`, and throws InvalidArgument, naming a
  /// tile, unless each keeps two values of each of its rows and columns.
  StructuredMask(const Exec<Device>& exec, std::int64_t rows, std::int64_t columns,
                 const detail::RowMajor<Matrix<const std::uint16_t, Device>>& tiles);

  [[nodiscard]] std::int64_t rows() const { return rows_; }
  [[nodiscard]] std::int64_t columns() const { return columns_; }
  /// [ceil(rows / 4), ceil(columns / 4)]. Bit 4 r + c keeps row r and column c of a tile.
  [[nodiscard]] const Matrix<const std::uint16_t, Device>& tiles() const { return tiles_; }

 private:
  friend struct detail::MaskAccess;
  StructuredMask() = default;

  std::int64_t rows_ = 0;
  std::int64_t columns_ = 0;
  Matrix<const std::uint16_t, Device> tiles_;
  // They depend on no value, so all matrices under this mask share them.
  Matrix<const std::uint16_t, Device> metadata_;
  Matrix<const std::uint16_t, Device> transposed_metadata_;
};

/// A matrix whose rows are 2:4, without its zeros.
template <class T, class Device = DefaultDevice>
struct PackedMatrix {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  /// [rows, 2 * ceil(columns / 4)]: the two values of each quad, from left to right.
  Matrix<T, Device> values;
  /// [ceil(rows / 4), ceil(columns / 4)]. From bit 4 r on, two bits each give the columns of the
  /// two values in row r of a tile.
  Matrix<const std::uint16_t, Device> metadata;
};

template <class T, class Device = DefaultDevice>
struct StructuredMatrix {
  PackedMatrix<T, Device> packed;
  PackedMatrix<T, Device> transposed;
  StructuredMask<Device> mask;
};

namespace detail {
template <class T, class Device>
struct Structured {
  using Dense = AnyMatrix<T, Device>;
  static StructuredMask<Device> choose(const Exec<Device>& exec, const Dense& dense);
  static StructuredMatrix<T, Device> apply(const Exec<Device>& exec,
                                           const StructuredMask<Device>& mask, const Dense& dense);
  static Matrix<T, Device> masked(const Exec<Device>& exec, const StructuredMask<Device>& mask,
                                  const Dense& dense);
  static bool is_2_4(const Exec<Device>& exec, const Dense& dense, bool with_transpose);
  static PackedMatrix<T, Device> pack(const Exec<Device>& exec, const Dense& dense);
  static Matrix<T, Device> unpack(const Exec<Device>& exec, const PackedMatrix<T, Device>& packed);
};

template <class View, class Device>
using StructuredFor = Structured<typename View::non_const_value_type, Device>;
}  // namespace detail

/// For each tile, the one of all 90 patterns that drops the least sum of magnitudes. NaN counts as
/// infinite. Ties fall alike on every backend.
template <class Space, class View>
StructuredMask<detail::DeviceOf<Space>> choose_mask(const Space& exec, const View& dense) {
  using Device = detail::DeviceOf<Space>;
  return detail::StructuredFor<View, Device>::choose(exec, detail::any_matrix<Device>(dense));
}

/// Both packed forms of the values that the mask keeps, in one pass.
template <class Device, class View>
StructuredMatrix<typename View::non_const_value_type, Device> apply_mask(
    const Exec<Device>& exec, const StructuredMask<Device>& mask, const View& dense) {
  return detail::StructuredFor<View, Device>::apply(exec, mask, detail::any_matrix<Device>(dense));
}

template <class Space, class View>
StructuredMatrix<typename View::non_const_value_type, detail::DeviceOf<Space>> prune_2_4(
    const Space& exec, const View& dense) {
  return apply_mask(exec, choose_mask(exec, dense), dense);
}

/// A dense copy, with zeros in place of what the mask drops.
template <class Device, class View>
Matrix<typename View::non_const_value_type, Device> masked(const Exec<Device>& exec,
                                                           const StructuredMask<Device>& mask,
                                                           const View& dense) {
  return detail::StructuredFor<View, Device>::masked(exec, mask, detail::any_matrix<Device>(dense));
}

enum class Along { rows, rows_and_columns };

/// Waits for `exec`.
template <class Space, class View>
bool is_2_4(const Space& exec, const View& dense, Along along = Along::rows_and_columns) {
  using Device = detail::DeviceOf<Space>;
  return detail::StructuredFor<View, Device>::is_2_4(exec, detail::any_matrix<Device>(dense),
                                                     along == Along::rows_and_columns);
}

/// For a matrix that was pruned elsewhere, perhaps along its rows only. Waits for `exec`, and
/// throws InvalidArgument, naming a quad, unless its rows are 2:4.
template <class Space, class View>
PackedMatrix<typename View::non_const_value_type, detail::DeviceOf<Space>> pack(const Space& exec,
                                                                                const View& dense) {
  using Device = detail::DeviceOf<Space>;
  return detail::StructuredFor<View, Device>::pack(exec, detail::any_matrix<Device>(dense));
}

template <class T, class Device>
Matrix<T, Device> unpack(const Exec<Device>& exec, const PackedMatrix<T, Device>& packed) {
  return detail::Structured<T, Device>::unpack(exec, packed);
}

}  // namespace lacuna

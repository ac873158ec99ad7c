#pragma once

#include <lacuna/matrix/structured.hpp>

#include "core/arithmetic.hpp"
#include "core/fail.hpp"

namespace lacuna::detail {

template <class View>
bool has_shape(const View& view, std::int64_t rows, std::int64_t columns) {
  return static_cast<std::int64_t>(view.extent(0)) == rows &&
         static_cast<std::int64_t>(view.extent(1)) == columns &&
         (view.size() == 0 || view.span_is_contiguous());
}

/// Its members are the caller's to fill, so they may disagree.
template <class T, class Device>
void check_packed(const char* operation, const PackedMatrix<T, Device>& matrix) {
  const std::int64_t quads = ceil_divide(matrix.columns, 4);
  if (matrix.columns < 0 || !has_shape(matrix.values, matrix.rows, 2 * quads) ||
      !has_shape(matrix.metadata, ceil_divide(matrix.rows, 4), quads)) {
    fail(operation, "got a packed ", matrix.rows, " x ", matrix.columns, " matrix with ",
         matrix.values.extent(0), " x ", matrix.values.extent(1), " values and ",
         matrix.metadata.extent(0), " x ", matrix.metadata.extent(1),
         " metadata, expected contiguous ", matrix.rows, " x ", 2 * quads, " and ",
         ceil_divide(matrix.rows, 4), " x ", quads);
  }
}

}  // namespace lacuna::detail

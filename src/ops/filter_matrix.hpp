#pragma once

#include <lacuna/matrix/structured.hpp>

#include "core/copy_rows.hpp"

namespace lacuna::detail {

/// Contiguous weights of any rank as the matrix that a mask is for. It owns nothing.
template <class View>
auto filter_matrix(const View& weights, std::int64_t outputs) {
  return Matrix<typename View::const_value_type, typename View::device_type>(
      weights.data(), outputs, outputs > 0 ? weights.size() / outputs : 0);
}

template <class Device, class View>
void mask_in_place(const Exec<Device>& exec, const StructuredMask<Device>& mask,
                   const View& weights) {
  const auto kept = masked(exec, mask, filter_matrix(weights, mask.rows()));
  copy_rows<Device>(exec, {kept.data()}, {weights.data()}, mask.rows(),
                    mask.columns() * sizeof(typename View::value_type));
}

}  // namespace lacuna::detail

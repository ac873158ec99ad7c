#pragma once

#include <lacuna/coords/coordinate_set.hpp>

#include "coords/fold.hpp"

#include <string>

/// Between the rows that a 4D set stores and those that its user sees.
namespace lacuna::detail {

inline Fold fold_of(const SetOptions& options) { return {options.domain, options.batch_size}; }

/// From row-major [N, 5] coordinates. A row with a bad batch index or a bad position on the fourth
/// axis is marked as Fold says, for the set's own checks to find. Does not wait.
template <class Device>
CoordinateView<Device> fold_rows(const Exec<Device>& exec,
                                 const Matrix<const std::int32_t, Device>& rows,
                                 const Domain& domain, std::int32_t batch_size);

/// The reverse, for the active rows of a 4D set.
template <class Device>
Matrix<const std::int32_t, Device> unfold_rows(const Exec<Device>& exec,
                                               const CoordinateSet<Device>& set);

/// A stored row, as the user gave it.
std::string describe(const Coordinate& cell, const SetOptions& options);

/// Such as "[-8, 8), the range of the fourth axis at batch size 2".
std::string describe_fourth_range(const SetOptions& options);

}  // namespace lacuna::detail

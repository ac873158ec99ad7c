// Any row of the table of operations, by its name and attributes.

#pragma once

#include "graph/op.hpp"
#include "sets.hpp"

namespace lacuna::python {

/// A tensor has both members, a set or a map only the handle, and an input that is left out
/// neither. Values without a handle lie on a row_list().
using Operand = std::pair<std::optional<Array>, std::optional<Handle>>;

/// For an operation that makes a set or a map.
Handle derive(const detail::Op& op, const std::vector<Operand>& inputs);

/// For one that makes a tensor.
Array compute(const detail::Op& op, const std::vector<Operand>& inputs);

/// The gradient of each tensor among the inputs, which are all float32 or all float64. It runs the
/// operation again, so that only the caller's tape holds values.
///
/// With `directions`, one for each of those gradients, it differentiates their inner product once
/// more, and the last result is for `upstream`.
std::vector<Array> differentiate(const detail::Op& op, const std::vector<Operand>& inputs,
                                 const Array& upstream, const std::vector<Array>& directions);

}  // namespace lacuna::python

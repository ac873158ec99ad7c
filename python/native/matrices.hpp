// Arrays of small sparse matrices, and 2:4 masks.

#pragma once

#include "array.hpp"

#include <array>
#include <optional>
#include <utility>

namespace lacuna::python {

/// A batched::Pattern.
struct Pattern : Opaque {
  std::array<std::int64_t, 3> shape = {};  ///< matrices, rows and columns
  std::array<std::int32_t, 2> block = {};
};

/// A pattern and its values, which are [stored blocks, scalars of a block].
using Matrices = std::pair<Pattern, Array>;

struct BatchShape {
  std::array<std::int64_t, 3> shape = {};
  std::array<std::int32_t, 2> block = {};
  bool is_shared = false;
};

Matrices matrices_from_dense(const BatchShape& shape, const Array& dense);
Matrices matrices_from_triplets(const BatchShape& shape, const Array& indices, const Array& values);
Array matrices_to_dense(const Matrices& a);
Matrices transpose_matrices(const Matrices& a);
/// The sum, on the union of the patterns.
Matrices add_matrices(const Matrices& a, const Matrices& b);
Matrices with_pattern(const Matrices& a, const Pattern& pattern);
/// The product, or just what `target` stores of it.
Matrices multiply_matrices(const Matrices& a, const Matrices& b,
                           const std::optional<Pattern>& target);
/// Dense operands are stacked, as [matrices * rows, width].
Array multiply_dense(const Matrices& a, const Array& x);
Matrices outer_product(const Array& left, const Array& right, const Pattern& pattern);

/// The tiles of choose_mask(), with their bits in int16.
Array choose_mask_tiles(const Array& matrix);

}  // namespace lacuna::python

#include "matrix/shapes.hpp"

#include <lacuna/matrix/detail/block_diagonal.hpp>

#include "core/arithmetic.hpp"
#include "core/fail.hpp"

#include <limits>

namespace lacuna::detail {
namespace {

using batched::Patterns;
using batched::Shape;

// One below the limit, since there is an offset after the last row.
constexpr std::int64_t most_stacked = std::numeric_limits<std::int32_t>::max() - 1;

void check_same_count(const char* operation, const char* name, const Shape& got,
                      const Shape& expected) {
  if (got.matrices == expected.matrices) return;
  fail(operation, "matrix ", smaller(got.matrices, expected.matrices), " has no partner: ", name,
       " has ", got.matrices, " matrices, expected ", expected.matrices);
}

Patterns patterns_of_result(const Shape& a, const Shape& b) {
  return a.patterns == b.patterns ? a.patterns : Patterns::separate;
}

}  // namespace

std::string describe(const Shape& shape) {
  using std::to_string;
  std::string text = to_string(shape.matrices) + (shape.matrices == 1 ? " matrix" : " matrices") +
                     " of " + to_string(shape.rows) + "x" + to_string(shape.columns);
  if (shape.block.rows != 1 || shape.block.columns != 1) {
    text += " in blocks of " + to_string(shape.block.rows) + "x" + to_string(shape.block.columns);
  }
  return text;
}

std::string name_matrix(const BatchLayout& layout, std::int64_t matrix) {
  return layout.is_shared ? "the pattern that all matrices share"
                          : "matrix " + std::to_string(matrix);
}

BatchLayout empty_layout(const char* operation, const Shape& shape) {
  const batched::Block block = shape.block;
  if (shape.matrices < 0 || shape.rows < 0 || shape.columns < 0) {
    fail(operation, "got ", describe(shape), ", expected no negative size");
  }
  if (block.rows < 1 || block.columns < 1 || shape.rows % block.rows != 0 ||
      shape.columns % block.columns != 0 || !fits_int32(std::int64_t{block.rows} * block.columns)) {
    fail(operation, "got ", describe(shape), ", expected blocks that tile a matrix");
  }
  const std::int64_t longest = larger(1, larger(shape.rows, shape.columns));
  if (larger<std::int64_t>(shape.matrices, 1) > most_stacked / longest) {
    fail(operation, "got ", describe(shape), ", expected at most ", most_stacked,
         " rows and as many columns in all");
  }
  BatchLayout layout;
  layout.matrices = static_cast<std::int32_t>(shape.matrices);
  layout.rows = shape.rows / block.rows;
  layout.columns = shape.columns / block.columns;
  layout.block_height = block.rows;
  layout.block_width = block.columns;
  layout.is_shared = shape.patterns == Patterns::shared;
  return layout;
}

void check_stacked(const char* operation, const char* name, std::int64_t rows, const Shape& shape,
                   std::int32_t each) {
  const std::int64_t expected = shape.matrices * each;
  if (rows == expected) return;
  const std::string fault =
      rows < expected ? ", too few for matrix " + std::to_string(rows / each) : "";
  fail(operation, name, " has ", rows, " rows", fault, "; expected ", expected, " for ",
       describe(shape));
}

void check_same_size(const char* operation, const char* name, const Shape& got,
                     const Shape& expected) {
  check_same_count(operation, name, got, expected);
  if (got.rows != expected.rows || got.columns != expected.columns ||
      got.block.rows != expected.block.rows || got.block.columns != expected.block.columns) {
    fail(operation, name, " has ", describe(got), ", expected ", describe(expected));
  }
}

Shape sum_shape(const char* operation, const Shape& a, const Shape& b) {
  check_same_size(operation, "B", b, a);
  return {a.matrices, a.rows, a.columns, a.block, patterns_of_result(a, b)};
}

Shape product_shape(const char* operation, const Shape& a, const Shape& b) {
  check_same_count(operation, "B", b, a);
  if (b.rows != a.columns || b.block.rows != a.block.columns) {
    fail(operation, "B has ", describe(b), ", expected ", a.columns, " rows in blocks of ",
         a.block.columns, ", since A has ", describe(a));
  }
  return {a.matrices, a.rows, b.columns, {a.block.rows, b.block.columns}, patterns_of_result(a, b)};
}

std::int64_t block_diagonal_size(const Shape& shape, std::int64_t stored_blocks,
                                 std::uint64_t most) {
  const std::int64_t stored = stored_blocks * shape.block.rows * shape.block.columns;
  if (static_cast<std::uint64_t>(stored) > most) {
    fail("batched::to_crs", "got ", stored, " stored scalars, expected at most ", most,
         "; name a CrsMatrix with 64-bit offsets in to_crs_as()");
  }
  return stored;
}

}  // namespace lacuna::detail

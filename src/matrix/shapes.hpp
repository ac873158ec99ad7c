#pragma once

#include <lacuna/matrix/batch_pattern.hpp>

#include <cstdint>
#include <string>

/// Checks of sizes, which need no device. They throw InvalidArgument.
namespace lacuna::detail {

/// "5 matrices of 4x6 in blocks of 2x3"
std::string describe(const batched::Shape& shape);

/// "matrix 3", or "the pattern that all matrices share".
std::string name_matrix(const BatchLayout& layout, std::int64_t matrix);

/// Checks `shape`, and gives its layout without any arrays.
BatchLayout empty_layout(const char* operation, const batched::Shape& shape);

/// A dense operand called `name` must have `each` rows for every matrix.
void check_stacked(const char* operation, const char* name, std::int64_t rows,
                   const batched::Shape& shape, std::int32_t each);

/// The batch called `name` must have the matrices, size and block of `expected`.
void check_same_size(const char* operation, const char* name, const batched::Shape& got,
                     const batched::Shape& expected);

batched::Shape sum_shape(const char* operation, const batched::Shape& a, const batched::Shape& b);
batched::Shape product_shape(const char* operation, const batched::Shape& a,
                             const batched::Shape& b);

template <class T>
bool overlap(const T* a, std::int64_t a_count, const T* b, std::int64_t b_count) {
  const auto address = [](const T* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); };
  return a_count > 0 && b_count > 0 && address(a) < address(b + b_count) &&
         address(b) < address(a + a_count);
}

template <class View>
bool overlap(const View& a, const View& b) {
  return overlap(a.data(), a.size(), b.data(), b.size());
}

}  // namespace lacuna::detail

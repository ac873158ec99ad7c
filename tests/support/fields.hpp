#pragma once

#include "support/catch.hpp"
#include "support/tensors.hpp"

#include <functional>
#include <map>

/// Sparse tensors as plain maps of doubles, for references that share nothing with the library.
namespace lacuna::test {

using Field = std::map<Cell, Values>;

#define FOR_EACH_TYPE(name) TEMPLATE_TEST_CASE(name, "", double, float, half, bfloat16)

/// Random values within 1 of `centre`, on random cells in a random order. The tensor has spare rows
/// full of NaN and of bad coordinates, and only the device knows how many are active. An unbounded
/// axis has cells from -4 to 3.
template <class T>
SparseTensor<T> padded_tensor(std::uint32_t seed, int rows, int channels,
                              const SetOptions& options = {}, double centre = 0);

/// Other random values on the same set.
template <class T>
SparseTensor<T> padded_like(std::uint32_t seed, const CoordinateSet<>& set, int channels,
                            double centre = 0);

template <class T>
Field field_of(const SparseTensor<T>& x);

/// Allows one rounding to `T`, and `slack` times the spacing of the sums' type.
template <class T>
void check_field(const SparseTensor<T>& got, const Field& expected, double slack = 4);

/// Applies a function to each value.
Field mapped(Field field, const std::function<double(double)>& function);

}  // namespace lacuna::test

#pragma once

#include <lacuna/io/import.hpp>

namespace lacuna::detail {

/// The convolution that takes the weights.
struct KernelForm {
  nn::Shape shape;  ///< [out, k0, k1, k2, in / groups]
  Geometry geometry;
  std::int32_t groups;
};

/// Whether two shapes are equal or, if their ranks differ, equal but for axes of size 1.
bool is_shaped_like(const nn::Shape& a, const nn::Shape& b);

/// Another library's weights in Lacuna's order. Throws InvalidArgument, naming the entry, unless
/// their shape has just one reading in that layout.
nn::Array as_weights(const std::string& name, const nn::Array& array, const KernelForm& form,
                     WeightLayout layout, const ImportOptions& options);

}  // namespace lacuna::detail

#pragma once

#include <lacuna/coords/coordinate.hpp>
#include <lacuna/coords/domain.hpp>

#include <string>

/// How coordinates and domains are spelled in error messages.
namespace lacuna::detail {

inline std::string comma_list(const Index3& index) {
  return std::to_string(index[0]) + ", " + std::to_string(index[1]) + ", " +
         std::to_string(index[2]);
}

inline std::string describe(const Index3& index) { return "(" + comma_list(index) + ")"; }

inline std::string describe(const Index4& index, int axes) {
  return "(" + comma_list(index.first_three()) +
         (axes == 4 ? ", " + std::to_string(index[3]) : "") + ")";
}

inline std::string describe(const Coordinate& coordinate) {
  return "(" + std::to_string(coordinate.batch) + ", " + comma_list(coordinate.position) + ")";
}

inline std::string describe(const Axis& axis) {
  if (axis.boundary == Boundary::unbounded) return "unbounded";
  return (axis.boundary == Boundary::periodic ? "periodic [0, " : "[0, ") +
         std::to_string(axis.extent) + ")";
}

inline std::string describe(const Domain& domain) {
  return describe(domain[0]) + " x " + describe(domain[1]) + " x " + describe(domain[2]) +
         (domain.axes() == 4 ? " x " + describe(domain[3]) : "");
}

}  // namespace lacuna::detail

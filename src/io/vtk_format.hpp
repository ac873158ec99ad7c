#pragma once

#include "io/hdf5.hpp"

#include <cstring>

/// What the files of one step and of a series share.
namespace lacuna::detail {

/// Makes the groups `VTKHDF` and `VTKHDF/CellData` of an unstructured grid.
void write_vtk_groups(hid_t file, std::int64_t major_version);

/// For comparing a number between ranks.
inline std::int64_t bits_of(double value) {
  std::int64_t bits = 0;
  value += 0.0;  // -0 becomes 0
  std::memcpy(&bits, &value, sizeof bits);
  return bits;
}

}  // namespace lacuna::detail

#pragma once

#include <hdf5.h>

#include <algorithm>
#include <string>
#include <vector>

namespace lacuna::test {

/// Read with HDF5 alone. Empty if it is missing.
inline std::vector<double> dataset(const std::string& path, const std::string& name) {
  const hid_t file = H5Fopen(path.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT);
  const hid_t data = H5Dopen2(file, name.c_str(), H5P_DEFAULT);
  const hid_t space = H5Dget_space(data);
  std::vector<double> values(std::max<hssize_t>(H5Sget_simple_extent_npoints(space), 0));
  H5Dread(data, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data());
  for (const hid_t id : {space, data, file}) H5Idec_ref(id);
  return values;
}

}  // namespace lacuna::test

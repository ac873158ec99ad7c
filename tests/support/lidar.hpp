#pragma once

#include "io/voxel_files.hpp"
#include "support/tensors.hpp"

#include <cstring>

namespace lacuna::test {

/// A pair of tensor files from the public data, such as `centerpoint` in the order `zyx`.
inline SparseTensor<float> read_lidar(const std::string& stem, const std::string& order,
                                      Index3 grid) {
  const auto voxels =
      detail::read_voxels(stem + ".features.tensor", stem + ".indices_" + order + ".tensor", 3,
                          detail::ScalarType::f64, {});
  Cells cells(voxels.rows);
  Values values(cells.size() * voxels.channels);
  std::memcpy(cells.data(), voxels.cells.data(), cells.size() * sizeof(Cell));
  std::memcpy(values.data(), voxels.features.data(), voxels.features.size());
  return make_tensor(cells, values, {Domain::bounded(grid)}, voxels.channels);
}

}  // namespace lacuna::test

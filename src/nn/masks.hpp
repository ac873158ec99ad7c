#pragma once

#include <lacuna/matrix/structured.hpp>
#include <lacuna/nn/state.hpp>

#include "core/allocate.hpp"
#include "core/buffer.hpp"
#include "core/fail.hpp"
#include "matrix/quads.hpp"

/// A State holds a 2:4 mask as its tiles, in int32.
namespace lacuna::detail {

inline nn::Shape mask_shape(const nn::Shape& weights) {
  std::int64_t columns = 1;
  for (std::size_t axis = 1; axis < weights.size(); ++axis) columns *= weights[axis];
  return {weights.front() / 4, columns / 4};
}

inline std::vector<std::uint16_t> mask_tiles(const std::string& name, const nn::Array& entry) {
  std::vector<std::uint16_t> tiles;
  for (const std::int32_t tile : entry.values<std::int32_t>()) {
    if (!is_full_pattern(tile)) {
      fail("Module::load_state", "entry '", name, "' has ", tile, " at place ", tiles.size(),
           ", expected a 2:4 pattern");
    }
    tiles.push_back(tile);
  }
  return tiles;
}

template <class Device>
nn::Array to_array(const Exec<Device>& exec, const StructuredMask<Device>& mask) {
  const auto tiles = download<Device>(exec, mask.tiles().data(), mask.tiles().size());
  return {std::vector<std::int32_t>(tiles.begin(), tiles.end()),
          {mask.rows() / 4, mask.columns() / 4}};
}

template <class Device>
StructuredMask<Device> to_mask(const Exec<Device>& exec, const std::string& name,
                               const nn::Array& entry) {
  const nn::Shape& shape = entry.shape();
  const auto tiles = allocate_matrix<std::uint16_t, Device>(exec, "Module", shape[0], shape[1]);
  upload_bytes<Device>(exec, mask_tiles(name, entry).data(), tiles.data(), 2 * tiles.size());
  return {exec, 4 * shape[0], 4 * shape[1], tiles};
}

}  // namespace lacuna::detail

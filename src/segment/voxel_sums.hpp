#pragma once

#include "segment/tiling.hpp"

#include <algorithm>

namespace lacuna::segment {

/// The number of points in each voxel, and the sums of their values. Voxels are numbered in the
/// order in which they first come.
class VoxelSums {
 public:
  VoxelSums(std::size_t width, std::size_t expected) : width_(width) {
    cells_.reserve(expected);
    counts_.reserve(expected);
    sums_.reserve(expected * width);
    rehash(2 * expected);
  }

  /// Adds `count` points whose values have these sums. Returns the voxel's number.
  std::uint32_t add(const Cell& cell, std::uint32_t count, const float* sums) {
    std::uint32_t& slot = slot_of(cell);
    if (slot == vacant) {
      slot = static_cast<std::uint32_t>(cells_.size());
      cells_.push_back(cell);
      counts_.push_back(0);
      sums_.resize(sums_.size() + width_);
    }
    const std::uint32_t voxel = slot;
    counts_[voxel] += count;
    for (std::size_t i = 0; i < width_; ++i) sums_[voxel * width_ + i] += sums[i];
    if (2 * cells_.size() > slots_.size()) rehash(2 * slots_.size());
    return voxel;
  }

  [[nodiscard]] const std::vector<Cell>& cells() const { return cells_; }
  [[nodiscard]] std::uint32_t count(std::size_t voxel) const { return counts_[voxel]; }
  [[nodiscard]] double sum(std::size_t voxel, std::size_t i) const {
    return sums_[voxel * width_ + i];
  }

 private:
  static constexpr std::uint32_t vacant = UINT32_MAX;

  std::uint32_t& slot_of(const Cell& cell) {
    for (std::size_t at = hash_of(cell);; ++at) {
      std::uint32_t& slot = slots_[at & (slots_.size() - 1)];
      if (slot == vacant) return slot;
      const Cell& held = cells_[slot];
      if (held[0] == cell[0] && held[1] == cell[1] && held[2] == cell[2]) return slot;
    }
  }

  void rehash(std::size_t least_slots) {
    std::size_t size = 16;
    while (size < least_slots) size *= 2;
    slots_.assign(size, vacant);
    for (std::uint32_t voxel = 0; voxel < cells_.size(); ++voxel) slot_of(cells_[voxel]) = voxel;
  }

  std::size_t width_;
  std::vector<std::uint32_t> slots_;  ///< a hash table with linear probing
  std::vector<Cell> cells_;
  std::vector<std::uint32_t> counts_;
  std::vector<double> sums_;
};

}  // namespace lacuna::segment

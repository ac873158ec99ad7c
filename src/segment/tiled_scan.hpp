#pragma once

#include <lacuna/deploy/preprocessing.hpp>
#include <lacuna/distributed/communicator.hpp>

#include "segment/scan.hpp"
#include "segment/spill.hpp"
#include "segment/tiling.hpp"

#include <functional>

namespace lacuna::segment {

/// The input of a network for one tile.
struct TileVoxels {
  Box core;
  std::vector<std::int32_t> coordinates = {};  ///< [voxels, 4], with a batch index of 0
  std::vector<float> features = {};            ///< [voxels, channels]
};

/// Takes a scan from its file to tiles, and their classes back to its rows, in bounded memory.
///
/// The file is read once, in blocks of rows. The points that one block has in one voxel are summed
/// into a *part*. Each part is copied to the tiles that read its voxel, and a tile adds up its
/// parts in the order of their blocks. So a voxel has the same features in every tile, and neither
/// the order of the file nor the number of points in a voxel affects the memory. Parts lie in a
/// Spill.
class TiledScan {
 public:
  /// What the pass over the file found.
  struct Census {
    std::size_t finite_points = 0;
    detail::Points sample;  ///< of the finite points
    CellSample voxels;
    CellSample bricks;                   ///< of 8 x 8 x 8 voxels
    std::int64_t digest = 0;             ///< of all that was read, if there are several ranks
    std::optional<std::size_t> far_row;  ///< the first whose cell overflows int32
  };

  /// Reads the scan. `workers` threads help with each step.
  TiledScan(const Scan& scan, const Preprocessing& preprocessing, const Communicator& ranks,
            const std::string& scratch_directory, int workers);

  [[nodiscard]] const Census& census() const { return census_; }

  /// Gives `classify` this rank's tiles, and takes the output channel of each voxel of their cores,
  /// in order. It is not called for an empty core. Meanwhile, `ahead` more tiles are made ready.
  void classify(const Tiling& tiling, int ahead,
                const std::function<std::vector<std::int32_t>(const TileVoxels&)>& classify,
                const std::function<void(std::int64_t, std::int64_t)>& after_tile);

  /// Collective. On rank 0, gives `take` each block of rows in turn: their output channels, or -1
  /// for those that are not finite, and their true labels if there are any.
  void collect(const std::function<void(const std::vector<std::int32_t>& channels,
                                        const detail::ClassIds& labels)>& take) const;

 private:
  struct Block {
    Spill::Extent parts;
    Spill::Extent part_of_row;                ///< on rank 0
    Spill::Extent labels;                     ///< likewise
    std::vector<Spill::Extent> answers = {};  ///< from this rank's tiles
  };
  /// What one block has for one tile.
  struct Share {
    std::size_t block;
    Spill::Extent extent;
  };
  struct Summed;
  struct Ready;

  void find_origin();
  [[nodiscard]] Summed sum_block(std::size_t block);
  [[nodiscard]] std::vector<std::vector<Share>> deal_parts(const Tiling& tiling);
  [[nodiscard]] Ready assemble(const Tiling::Tile& tile, const std::vector<Share>& shares);

  const Scan& scan_;
  const Preprocessing& preprocessing_;
  const Communicator& ranks_;
  std::string scratch_directory_;
  int workers_;
  std::size_t width_;                 ///< the channels but for the constant one
  detail::Position centre_ = {};      ///< is subtracted from positions
  detail::Position first_cell_ = {};  ///< is subtracted from cells
  Census census_;
  std::unique_ptr<Spill> parts_;
  Spill rows_;
  std::vector<Block> blocks_;
};

}  // namespace lacuna::segment

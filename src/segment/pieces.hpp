#pragma once

#include "segment/spill.hpp"
#include "segment/task.hpp"

/// Scans as training samples are cut from them. A sample is a wedge, of about the same number of
/// voxels whatever the scan and the voxel size. Wedges meet at the sensor if the network sees
/// places, and otherwise at the middle of a piece that is small enough for them to be wide.
namespace lacuna::segment {

struct Piece {
  /// x, y, z, the features and the class id of each point, by its angle around the origin.
  std::vector<float> records;
  std::size_t wedge_points = 0;
};

/// Of the finite points. Throws InvalidArgument, naming the scan, if they do not fit a grid.
std::vector<Piece> cut_into_pieces(const Task& task, LabelledScan scan, double sample_voxels);

/// Keeps pieces on disk, where a wedge is at most two runs of bytes.
class PieceStore {
 public:
  explicit PieceStore(const std::string& scratch_directory) : file_(scratch_directory, 0) {}

  void add(const Piece& piece, std::size_t record_size);
  [[nodiscard]] std::size_t size() const { return entries_.size(); }
  /// The records of the wedge that starts at point `first`, modulo the piece's size. Several
  /// threads may ask at once.
  [[nodiscard]] std::vector<float> wedge(std::size_t piece, std::uint64_t first) const;

 private:
  struct Entry {
    std::uint64_t offset;
    std::size_t points;
    std::size_t wedge_points;
  };

  Spill file_;
  std::vector<Entry> entries_;
  std::size_t record_size_ = 0;
};

}  // namespace lacuna::segment

#pragma once

#include "io/points/las_header.hpp"

/// The compressed points of LAZ files, to and from the records of LAS. LASzip does the coding.
namespace lacuna::detail::points {

/// False in a build without LASzip, where the other functions throw FileError.
bool has_laszip();

std::shared_ptr<const Body> open_laz(Source& source, const LasHeader& header);

/// The points of a LAZ file are the offset of a table, chunks that are coded independently, and
/// that table of their sizes. So any number of threads may compress chunks at once.
class LazEncoder {
 public:
  static constexpr std::size_t chunk_rows = 50000;

  explicit LazEncoder(const LasHeader& header)
      : format_(header.format), point_bytes_(header.point_bytes) {}

  /// The variable length record that describes the compression, with its own header.
  [[nodiscard]] std::string description() const;
  /// From `chunk_rows` records, or fewer at the end of a file.
  [[nodiscard]] std::string chunk(std::string_view records) const;
  [[nodiscard]] std::string chunk_table(const std::vector<std::uint64_t>& chunk_bytes) const;

 private:
  std::size_t format_;
  std::size_t point_bytes_;
};

}  // namespace lacuna::detail::points

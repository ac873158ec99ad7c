#pragma once

#include "io/points/source.hpp"

/// The header and the variable length records of LAS and LAZ files.
namespace lacuna::detail::points {

/// Where a point format keeps what not all of them have; 0 for nowhere.
struct LasFormat {
  std::size_t bytes;
  std::size_t time;
  std::size_t colour;
  std::size_t infrared;
};

constexpr std::array<LasFormat, 11> las_formats = {{{20, 0, 0, 0},
                                                    {28, 20, 0, 0},
                                                    {26, 0, 20, 0},
                                                    {34, 20, 28, 0},
                                                    {57, 20, 0, 0},
                                                    {63, 20, 28, 0},
                                                    {30, 22, 0, 0},
                                                    {36, 22, 30, 0},
                                                    {38, 22, 30, 36},
                                                    {59, 22, 0, 0},
                                                    {67, 22, 30, 36}}};

/// Formats from this one on have a whole byte for the class, and those before it five bits.
constexpr std::size_t first_wide_format = 6;

/// Where the header keeps what changes when the points are compressed.
namespace las_offset {
constexpr std::size_t first_point = 96;
constexpr std::size_t records = 100;
constexpr std::size_t format = 104;
constexpr std::size_t waveforms = 227;
constexpr std::size_t first_extended_record = 235;
constexpr std::size_t extended_records = 243;
}  // namespace las_offset

/// A variable length record, or an extended one.
struct LasRecord {
  std::string user;
  std::uint16_t id;
  std::uint64_t start;  ///< of its own header
  std::uint64_t data;
  std::uint64_t bytes;  ///< of its data, as that header has it

  [[nodiscard]] bool is_laszip() const { return user == "laszip encoded" && id == 22204; }
};

struct LasHeader {
  std::size_t bytes;
  std::uint64_t first_point;
  std::size_t format;
  std::size_t point_bytes;
  std::uint64_t points;
  std::array<double, 3> scale;
  std::array<double, 3> shift;
  bool is_compressed = false;
  std::uint64_t waveforms = 0;  ///< where they start, if they follow the points
  /// As many as are there, which in a damaged file are fewer than it counts.
  std::vector<LasRecord> records = {};
  std::vector<LasRecord> extended_records = {};
  bool has_all_records = true;
};

/// Refuses a header that does not fit the file.
LasHeader read_las_header(Source& source);

}  // namespace lacuna::detail::points

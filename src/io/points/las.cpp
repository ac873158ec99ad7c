// ASPRS LAS 1.0 to 1.5, point formats 0 to 10. Columns have laspy's names.

#include "io/points/las_extra_bytes.hpp"
#include "io/points/readers.hpp"

#include <algorithm>
#include <cmath>

namespace lacuna::detail::points {
namespace {

/// Where a point format keeps what not all of them have; 0 for nowhere.
struct PointFormat {
  std::size_t bytes;
  std::size_t time;
  std::size_t colour;
  std::size_t infrared;
};

constexpr std::array<PointFormat, 11> point_formats = {{{20, 0, 0, 0},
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

struct Header {
  std::size_t bytes;
  std::uint64_t first_point;
  std::uint32_t records;  ///< of variable length, between the header and the points
  std::size_t format;
  std::size_t point_bytes;
  std::uint64_t points;
  std::array<double, 3> scale;
  std::array<double, 3> shift;
  LasRecords extended_records = {};
  bool has_trailer = false;  ///< waveforms or records after the points
};

Header read_header(Source& source) {
  constexpr std::size_t oldest_bytes = 227;
  constexpr std::size_t long_bytes = 375;  // from 1.4 on, which is all that is read of 1.5's
  const std::string text = source.read(0, long_bytes);
  if (!starts_with(text, "LASF"))
    source.refuse("is not a LAS file: expected it to start with LASF");
  if (text.size() < oldest_bytes) source.refuse("is cut short inside its header");
  const char* const at = text.data();
  Header header{load<std::uint16_t>(at + 94),          load<std::uint32_t>(at + 96),
                load<std::uint32_t>(at + 100),         load<std::uint8_t>(at + 104),
                load<std::uint16_t>(at + 105),         load<std::uint32_t>(at + 107),
                load<std::array<double, 3>>(at + 131), load<std::array<double, 3>>(at + 155)};
  if ((header.format & 0xc0) != 0) {
    source.refuse(
        "is compressed as LAZ, which is not read; convert it with `laszip -i in.laz -o out.las` or "
        "`pdal translate in.laz out.las`");
  }
  const int major = load<std::uint8_t>(at + 24);
  const int minor = load<std::uint8_t>(at + 25);
  if (major != 1 || minor > 5) source.refuse("is LAS ", major, ".", minor, ", expected 1.0 to 1.5");
  if (header.bytes < (minor >= 4 ? long_bytes : oldest_bytes) ||
      header.first_point < header.bytes) {
    source.refuse("has a header of ", header.bytes, " bytes and points from byte ",
                  header.first_point, ", which LAS 1.", minor, " cannot");
  }
  if (header.first_point > source.size()) source.refuse("is cut short before its points");
  header.has_trailer = minor >= 3 && header.bytes >= 235 && load<std::uint64_t>(at + 227) != 0;
  if (minor >= 4) {
    header.extended_records = {load<std::uint64_t>(at + 235), source.size(),
                               load<std::uint32_t>(at + 243), true};
    header.has_trailer = header.has_trailer || header.extended_records.count != 0;
    const auto points = load<std::uint64_t>(at + 247);
    if (header.points != 0 && points != 0 && points != header.points)
      source.refuse("counts both ", header.points, " and ", points, " points in its header");
    header.points = std::max(header.points, points);
  }
  return header;
}

void check_header(const Source& source, const Header& header) {
  if (header.format >= point_formats.size())
    source.refuse("has the point format ", header.format, ", expected 0 to 10");
  if (header.point_bytes < point_formats[header.format].bytes) {
    source.refuse("has points of ", header.point_bytes, " bytes, but their format needs ",
                  point_formats[header.format].bytes);
  }
  for (int axis = 0; axis < 3; ++axis) {
    if (header.scale[axis] == 0 || !std::isfinite(header.scale[axis] + header.shift[axis])) {
      source.refuse("has the scale ", header.scale[axis], " and the offset ", header.shift[axis],
                    " for ", "xyz"[axis], ", expected finite numbers, and a scale other than 0");
    }
  }
  source.check_room(header.first_point, header.points, header.point_bytes);
  source.check_rows(header.points);
  // A writer that was stopped early has not yet put the count in the header.
  const std::uint64_t room = (source.size() - header.first_point) / header.point_bytes;
  if (!header.has_trailer && room > header.points)
    source.refuse("counts ", header.points, " points in its header, but holds ", room);
}

std::vector<Column> standard_columns(const Header& header) {
  std::vector<Column> columns;
  const auto add = [&](const char* name, NumberType type, std::size_t offset) -> Column& {
    return columns.emplace_back(Column{name, type, {}, offset});
  };
  const auto add_bits = [&](const char* name, std::size_t offset, int first, int count) {
    add(name, {'u', 1}, offset).first_bit = first;
    columns.back().bits = count;
  };
  for (const char* const name : {"x", "y", "z"}) {
    const std::size_t axis = columns.size();
    add(name, {'i', 4}, 4 * axis).scale = header.scale[axis];
    columns.back().shift = header.shift[axis];
  }
  add("intensity", {'u', 2}, 12);
  const bool is_wide = header.format >= 6;
  const int return_bits = is_wide ? 4 : 3;
  add_bits("return_number", 14, 0, return_bits);
  add_bits("number_of_returns", 14, return_bits, return_bits);
  add_bits("classification", is_wide ? 16 : 15, 0, is_wide ? 8 : 5);
  add_bits("withheld", 15, is_wide ? 2 : 7, 1);
  if (is_wide) {
    add("scan_angle", {'i', 2}, 18);
  } else {
    add("scan_angle_rank", {'i', 1}, 16);
  }
  add("user_data", {'u', 1}, 17);
  add("point_source_id", {'u', 2}, is_wide ? 20 : 18);
  const PointFormat& format = point_formats[header.format];
  if (format.time != 0) add("gps_time", {'f', 8}, format.time);
  if (format.colour != 0) {
    add("red", {'u', 2}, format.colour);
    add("green", {'u', 2}, format.colour + 2);
    add("blue", {'u', 2}, format.colour + 4);
  }
  if (format.infrared != 0) add("nir", {'u', 2}, format.infrared);
  return columns;
}

}  // namespace

Table read_las(Source& source) {
  const Header header = read_header(source);
  check_header(source, header);
  Table table;
  table.rows = header.points;
  table.columns = standard_columns(header);
  const LasRecords records{header.bytes, header.first_point, header.records};
  for (Column& column : extra_columns(source, {records, header.extended_records},
                                      point_formats[header.format].bytes, header.point_bytes))
    table.columns.push_back(std::move(column));
  source.check_columns(table.columns.size());
  const Bytes bytes = keep(source.read(header.first_point, header.points * header.point_bytes));
  for (Column& column : table.columns) {
    column.bytes = bytes;
    column.stride = header.point_bytes;
  }
  return table;
}

}  // namespace lacuna::detail::points
